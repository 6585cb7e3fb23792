//! A result that one thread works on and another waits for, until that one loses interest.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::error::{Error, Result, error};
use crate::os::{background, finally, lock};

pub struct Errand<T> {
    outcome: Mutex<Option<Result<T>>>,
    is_delivered: AtomicBool,
    is_abandoned: AtomicBool,
}

pub fn unwanted() -> Error {
    error!(InUse, "the optimizer's work is no longer wanted")
}

impl<T> Default for Errand<T> {
    fn default() -> Self {
        Errand { outcome: Mutex::new(None), is_delivered: AtomicBool::new(false), is_abandoned: AtomicBool::new(false) }
    }
}

impl<T> Errand<T> {
    /// Only the first call counts.
    pub fn deliver(&self, outcome: impl FnOnce() -> Result<T>) {
        if !self.is_delivered.swap(true, Ordering::SeqCst) {
            *lock(&self.outcome) = Some(outcome());
            background::announce();
        }
    }

    pub fn wait(&self, is_cancelled: &dyn Fn() -> bool) -> Result<T> {
        let cancellation = || is_cancelled().then(|| Err(unwanted()));
        let find = || {
            let delivered = lock(&self.outcome).take();
            delivered.or_else(cancellation)
        };
        finally(|| background::wait_for(find), || self.is_abandoned.store(true, Ordering::SeqCst))
    }

    pub fn is_abandoned(&self) -> bool {
        self.is_abandoned.load(Ordering::SeqCst)
    }
}
