//! Waiting for whoever has a unit to finish with it.
//!
//! A lookup may be waiting for many units. It *watches* each, and finds those that have moved on in its inbox. If it has
//! a thread, that sleeps meanwhile; if not, it lies in the inbox, and whoever moves a unit goes on with it.

use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use hashbrown::HashMap;
use slotmap::SlotMap;
use smallvec::SmallVec;

use super::Session;
use super::materialization::{Materialization, Materializer};
use super::state::{State, UnitId};
use super::unit::Stage;
use super::walk::Walk;
use crate::error::{Result, error};
use crate::os::ThreadId;

slotmap::new_key_type! {
    pub struct InboxId;
}

#[derive(Default)]
pub struct Waiting {
    sleepers: Vec<Sleeper>,
    watchers: HashMap<UnitId, SmallVec<[InboxId; 2]>>,
    pub inboxes: SlotMap<InboxId, Inbox>,
    /// What the dispatcher was told of, and nobody has begun.
    pub errands: HashMap<UnitId, (Box<dyn Materializer>, Materialization)>,
    /// Lookups with no thread that can go on, once the lock is released.
    #[allow(clippy::vec_box)]
    pub runnable: Vec<Box<Walk>>,
}

#[derive(Default)]
pub struct Inbox {
    pub moved: Vec<UnitId>,
    pub walk: Option<Box<Walk>>,
}

/// What a thread cannot go on without.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Blocker {
    Unit(UnitId),
    /// Work that the layer above keeps the books of.
    Thread(ThreadId),
}

struct Sleeper {
    thread: ThreadId,
    blocker: Blocker,
    inbox: Option<InboxId>,
    /// Dropping it wakes the thread.
    _alarm: SyncSender<()>,
}

/// To be waited on after the lock is released.
pub struct Sleep(Receiver<()>);

impl Sleep {
    /// Blocks until the thread is woken.
    pub fn wait(self) {
        // Nothing is ever sent: it returns when the sender is dropped.
        let _ = self.0.recv();
    }
}

impl Session {
    /// Signs up to be woken when a thread calls [`Session::wake_followers`], unless that thread is this one, or is
    /// itself following this one through any number of others.
    pub fn follow(&self, leader: ThreadId) -> Option<Sleep> {
        let (mut state, this_thread) = (self.write(), ThreadId::current());
        let chain = Vec::from_iter(state.chain_from(Blocker::Thread(leader)));
        if let Some(length) = chain.iter().position(|&thread| thread == this_thread) {
            // A lookup can break the circle, by using a unit whose constructors are running. Woken, it sees the need.
            let can_yield =
                |it: &Sleeper| matches!(it.blocker, Blocker::Unit(_)) && chain[..length].contains(&it.thread);
            let sleepers = &mut state.waiting.sleepers;
            sleepers.swap_remove(sleepers.iter().position(can_yield)?);
        }
        Some(state.sleep(Blocker::Thread(leader), None))
    }

    /// Wakes the threads that follow this one.
    pub fn wake_followers(&self) {
        self.write().waiting.sleepers.retain(|sleeper| sleeper.blocker != Blocker::Thread(ThreadId::current()));
    }
}

impl State {
    /// Whether the unit's worker is this thread, or is waiting for it through any number of others.
    ///
    /// Constructors make that possible, since they can look up anything while their own units are held.
    pub fn would_deadlock(&self, unit: UnitId) -> bool {
        self.chain_from(Blocker::Unit(unit)).any(|thread| thread == ThreadId::current())
    }

    /// The thread that is behind a blocker, the one that this is waiting for, and so on.
    fn chain_from(&self, first: Blocker) -> impl Iterator<Item = ThreadId> {
        let sleepers = &self.waiting.sleepers;
        let worker = |blocker| match blocker {
            Blocker::Unit(unit) => self.units.get(unit)?.stage.worker(),
            Blocker::Thread(thread) => Some(thread),
        };
        let next = move |thread: &ThreadId| worker(sleepers.iter().find(|sleeper| sleeper.thread == *thread)?.blocker);
        std::iter::successors(worker(first), next).take(sleepers.len() + 1)
    }

    /// Fails if the unit's worker did not come along into this forked process, so that waiting would be for ever.
    pub fn check_worker(&self, unit: UnitId) -> Result<()> {
        if self.units[unit].stage.worker().is_some_and(ThreadId::is_left_behind) {
            return Err(error!(InUse, "another thread was working on {} when the process forked", self.describe(unit)));
        }
        Ok(())
    }

    pub fn watch(&mut self, unit: UnitId, inbox: InboxId) {
        self.waiting.watchers.entry(unit).or_default().push(inbox);
    }

    /// Signs up to be woken when the unit moves on, or anything comes to the inbox.
    pub fn sleep_on(&mut self, unit: UnitId, inbox: Option<InboxId>) -> Sleep {
        self.sleep(Blocker::Unit(unit), inbox)
    }

    fn sleep(&mut self, blocker: Blocker, inbox: Option<InboxId>) -> Sleep {
        let (alarm, sleep) = sync_channel(0);
        self.waiting.sleepers.push(Sleeper { thread: ThreadId::current(), blocker, inbox, _alarm: alarm });
        Sleep(sleep)
    }

    /// Ends a worker's stage, and wakes those who wait for it.
    pub fn set_stage(&mut self, unit: UnitId, stage: Stage) {
        let is_usable = stage.is_usable();
        self.units[unit].stage = stage;
        if is_usable {
            self.symbols.publish(&self.units, unit);
        }
        self.wake(unit);
    }

    pub fn wake(&mut self, unit: UnitId) {
        let Waiting { sleepers, watchers, inboxes, runnable, .. } = &mut self.waiting;
        for id in watchers.remove(&unit).into_iter().flatten() {
            if let Some(inbox) = inboxes.get_mut(id) {
                inbox.moved.push(unit);
                runnable.extend(inbox.walk.take());
                sleepers.retain(|sleeper| sleeper.inbox != Some(id));
            }
        }
        self.wake_sleepers(unit);
    }

    /// For a unit whose worker has left it, though it has not moved on.
    pub fn wake_sleepers(&mut self, unit: UnitId) {
        self.waiting.sleepers.retain(|sleeper| sleeper.blocker != Blocker::Unit(unit));
    }
}
