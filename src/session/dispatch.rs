//! Compiles on the host's threads.
//!
//! A lookup offers each unit that it needs to the dispatcher and goes on to the next. When it would have to wait, it
//! first compiles what it needs and nobody has begun. So it ends even if the host's threads are all busy, or are waiting for it.

use std::sync::Arc;

use super::Session;
use super::materialization::{Materialization, Materializer};
use super::state::{State, UnitId};
use super::unit::{Stage, cut_short};
use crate::os::{ThreadId, on_escape};

/// Runs an errand, at once or later, on any thread.
pub type Dispatcher = dyn Fn(MaterializationTask) + Send + Sync;

/// The making of one unit. Whoever comes to it first does the work.
pub struct MaterializationTask(pub(super) UnitId);

impl MaterializationTask {
    /// `session` is the one that dispatched it.
    pub fn run(self, session: &Session) {
        let mut state = session.write();
        let Some((source, materialization)) = state.waiting.errands.remove(&self.0) else { return };
        // A source that looks up its own unit then gets an error, and does not wait for ever.
        let unit = state.units.get_mut(self.0).filter(|unit| unit.stage.is_promised());
        let is_wanted = unit.map(|unit| unit.stage = Stage::Compiling(ThreadId::current())).is_some();
        drop(state);
        if is_wanted {
            session.materialize(source, materialization);
        }
    }
}

impl State {
    pub(super) fn add_errand(
        &mut self,
        source: Box<dyn Materializer>,
        materialization: Materialization,
    ) -> MaterializationTask {
        let unit = materialization.unit;
        self.waiting.errands.insert(unit, (source, materialization));
        MaterializationTask(unit)
    }
}

impl Session {
    /// Offers an errand to the host. It is broken off if the dispatcher does not return.
    pub(super) fn dispatch(&self, dispatcher: &Dispatcher, errand: MaterializationTask) {
        let unit = errand.0;
        let break_off = || {
            let unbegun = self.write().waiting.errands.remove(&unit);
            unbegun.inspect(|(_, materialization)| self.deliver(*materialization, Err(cut_short("compilation"))));
        };
        on_escape(|| dispatcher(errand), break_off);
    }

    /// With `None`, a lookup compiles what it needs by itself.
    pub fn set_dispatcher(&self, dispatcher: Option<Arc<Dispatcher>>) {
        let _dropped_after_unlocking = std::mem::replace(&mut self.write().dispatcher, dispatcher);
    }
}
