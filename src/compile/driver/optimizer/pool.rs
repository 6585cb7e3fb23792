//! The workers of all a process's sessions. A host may have thousands of those, and each worker has an LLVM of its own.

use std::sync::mpsc::SyncSender;
use std::sync::{Mutex, Weak};

use super::Assignment;
use super::order::Settings;
use crate::os::{PerProcess, background, core_count, lock};

static POOL: PerProcess<Mutex<Pool>> = PerProcess::new();

/// So many more may be busy than there are cores, so that a few orders which take minutes do not hold up the rest.
const SPARE_SEATS: usize = 2;

#[derive(Default)]
struct Pool {
    /// The latest is last. Some may have ended.
    idle: Vec<Worker>,
    busy: usize,
}

/// The way to a worker's thread, which ends when this is dropped.
pub struct Worker {
    pub inbox: SyncSender<Assignment>,
    /// The thread holds it.
    pub life: Weak<()>,
    pub settings: Settings,
    pub needs_helper: bool,
    /// The number of the optimizer that had it last.
    pub user: u64,
}

/// The right to keep one worker busy.
pub struct Seat(&'static Mutex<Pool>);

impl Seat {
    /// `None` if all are taken. [`background::announce`] tells when one is free.
    pub fn take() -> Option<Seat> {
        let pool = &mut *lock(POOL.get());
        (pool.busy < core_count() + SPARE_SEATS).then(|| {
            pool.busy += 1;
            Seat(POOL.get())
        })
    }

    /// An idle worker that suits. One that the user has had may still have its module.
    pub fn hire(&self, user: u64, suits: impl Fn(&Worker) -> bool) -> Option<Worker> {
        let idle = &mut lock(self.0).idle;
        idle.retain(|worker| worker.life.strong_count() > 0);
        let position = idle.iter().rposition(|it| it.user == user).or_else(|| idle.iter().position(suits))?;
        Some(idle.remove(position))
    }

    /// Gives it up, with a worker that can take more orders.
    pub fn leave(self, worker: Worker) {
        lock(self.0).idle.push(worker);
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        lock(self.0).busy -= 1;
        background::announce();
    }
}

/// Takes out the idle workers that a user had last.
pub fn dismiss(user: u64) -> Vec<Worker> {
    lock(POOL.get()).idle.extract_if(.., |worker| worker.user == user).collect()
}
