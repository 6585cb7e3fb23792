//! Compiles on the host's threads.
//!
//! A lookup offers each unit that it needs to the dispatcher and goes on to the next. When it would have to wait, it
//! first compiles those that nobody has begun. So it ends even if the host's threads are all busy, or are waiting for it.

use std::sync::{Arc, Mutex};

use super::Session;
use super::promise::{Promise, Source};
use super::unit::Stage;
use crate::os::{ThreadId, lock};

/// Runs an errand, at once or later, on any thread.
pub type Dispatcher = dyn Fn(Errand) + Send + Sync;

/// The making of one unit. Of its clones, the first to be run does the work.
#[derive(Clone)]
pub struct Errand(Arc<Mutex<Option<Box<dyn Source>>>>, Promise);

impl Errand {
    pub(super) fn new(source: Box<dyn Source>, promise: Promise) -> Errand {
        Errand(Arc::new(Mutex::new(Some(source))), promise)
    }

    /// `session` is the one that dispatched it.
    pub fn run(self, session: &Session) {
        let Some(source) = lock(&self.0).take() else { return };
        let mut state = session.write();
        if let Some(unit) = state.units.get_mut(self.1.unit).filter(|unit| unit.stage.is_promised()) {
            // A source that looks up its own unit then gets an error, and does not wait for ever.
            unit.stage = Stage::Compiling(ThreadId::current());
            drop(state);
            source.materialize(session, self.1);
        }
    }
}

impl Session {
    /// With `None`, a lookup compiles what it needs by itself.
    pub fn set_dispatcher(&self, dispatcher: Option<Arc<Dispatcher>>) {
        let _dropped_after_unlocking = std::mem::replace(&mut self.write().dispatcher, dispatcher);
    }
}
