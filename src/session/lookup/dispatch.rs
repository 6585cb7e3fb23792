//! Compiles on the host's threads.
//!
//! A lookup offers each unit that it needs to the dispatcher and goes on to the next. When it would have to wait, it
//! first takes back the tasks that nobody has begun. So it ends even if all the host's threads are waiting for it.

use std::sync::Arc;

use crate::os::{ThreadId, on_escape};
use crate::session::unit::{UnitId, UnitState, cut_short};
use crate::session::{IdMap, Locked, Materialization, Materializer, Session};

/// Runs a task, at once or later, on any thread.
pub type Dispatcher = dyn Fn(MaterializationTask) + Send + Sync;

/// The making of one unit. Whoever comes to it first does the work.
pub struct MaterializationTask(UnitId);

#[derive(Default)]
pub struct Tasks {
    dispatcher: Option<Arc<Dispatcher>>,
    /// What the dispatcher was told of, and nobody has begun.
    unbegun: IdMap<UnitId, (Box<dyn Materializer>, Materialization)>,
}

impl Tasks {
    /// Returns the one before.
    pub(super) fn set_dispatcher(&mut self, dispatcher: Option<Arc<Dispatcher>>) -> Option<Arc<Dispatcher>> {
        std::mem::replace(&mut self.dispatcher, dispatcher)
    }

    pub(super) fn unbegun(&self, unit: UnitId) -> Option<MaterializationTask> {
        self.unbegun.contains_key(&unit).then_some(MaterializationTask(unit))
    }
}

impl MaterializationTask {
    /// `session` is the one that dispatched it.
    pub fn run(self, session: &Session) {
        let mut state = session.write();
        let Some((materializer, materialization)) = state.waiting.tasks.unbegun.remove(&self.0) else { return };
        let Some(unit) = state.units.get_mut(self.0).filter(|unit| unit.state().awaits_delivery()) else {
            // Before the materializer is dropped.
            drop(state);
            return;
        };
        // A materializer that looks up its own unit then gets an error, and does not wait for ever.
        unit.enter(UnitState::Materializing(ThreadId::current()));
        drop(state);
        materialization.run(session, materializer);
    }
}

/// Unlocks, and calls a materializer or offers that to the dispatcher. The unit fails if either does not return.
pub fn materialize(
    session: &Session,
    mut state: Locked,
    materializer: Box<dyn Materializer>,
    materialization: Materialization,
) {
    let Some(dispatcher) = state.waiting.tasks.dispatcher.clone() else {
        drop(state);
        return materialization.run(session, materializer);
    };
    let unit = materialization.unit;
    state.waiting.tasks.unbegun.insert(unit, (materializer, materialization));
    drop(state);
    let break_off = || {
        let unbegun = session.write().waiting.tasks.unbegun.remove(&unit);
        if unbegun.is_some() {
            materialization.deliver(session, Err(cut_short("compilation")));
        }
    };
    on_escape(|| dispatcher(MaterializationTask(unit)), break_off);
}
