//! Waiting for another thread to finish with a unit.

use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use super::state::{State, UnitId};
use super::unit::Stage;
use crate::os::ThreadId;

pub struct Waiter {
    thread: ThreadId,
    unit: UnitId,
    /// Dropping it wakes the thread.
    _alarm: SyncSender<()>,
}

/// To be waited on after the lock is released.
pub struct Sleep(Receiver<()>);

impl Sleep {
    pub fn wait(self) {
        // Nothing is ever sent: it returns when the sender is dropped.
        let _ = self.0.recv();
    }
}

impl State {
    /// Whether the unit's worker is this thread, or is waiting for it through any number of others.
    ///
    /// Constructors make that possible, since they can look up anything while their own units are held.
    pub fn would_deadlock(&self, unit: UnitId) -> bool {
        let worker = |unit| self.units.get(unit).and_then(|unit| unit.stage.worker());
        let blocker = |thread: &ThreadId| worker(self.waiters.iter().find(|waiter| waiter.thread == *thread)?.unit);
        std::iter::successors(worker(unit), blocker).take(self.waiters.len() + 1).any(|it| it == ThreadId::current())
    }

    /// Signs up to be woken when the unit's worker moves it on.
    pub fn sleep_on(&mut self, unit: UnitId) -> Sleep {
        let (alarm, sleep) = sync_channel(0);
        self.waiters.push(Waiter { thread: ThreadId::current(), unit, _alarm: alarm });
        Sleep(sleep)
    }

    /// Ends a worker's stage, and wakes the threads that wait for it.
    pub fn set_stage(&mut self, unit: UnitId, stage: Stage) {
        let is_usable = stage.is_usable();
        self.units[unit].stage = stage;
        if is_usable {
            self.symbols.publish(&self.units, unit);
        }
        self.wake(unit);
    }

    pub fn wake(&mut self, unit: UnitId) {
        self.waiters.retain(|waiter| waiter.unit != unit);
    }
}
