//! Waiting for whoever has a unit to finish with it.
//!
//! A lookup may be waiting for many units. It *watches* each, and finds those that have moved on in its inbox. If it has
//! a thread, that sleeps meanwhile; if not, it lies in the inbox, and whoever moves a unit goes on with it.
//!
//! A constructor can look up anything while its own units are held, so threads can wait for each other in a circle.
//! Every sleeper is therefore listed here with what it waits for, and no thread sleeps if that would close one.

use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use slotmap::SlotMap;
use smallvec::SmallVec;

use super::dispatch::Tasks;
use super::walk::Walk;
use crate::error::{Result, error};
use crate::os::ThreadId;
use crate::session::IdMap;
use crate::session::state::State;
use crate::session::unit::{UnitId, Units};

slotmap::new_key_type! {
    pub struct InboxId;
}

#[derive(Default)]
pub struct Waiting {
    sleepers: Vec<Sleeper>,
    watchers: IdMap<UnitId, SmallVec<[InboxId; 2]>>,
    inboxes: SlotMap<InboxId, Inbox>,
    /// Lookups with no thread that can go on, once the lock is released.
    runnable: Vec<Walk>,
    pub tasks: Tasks,
}

#[derive(Default)]
struct Inbox {
    moved: Vec<UnitId>,
    walk: Option<Box<Walk>>,
}

/// What a thread cannot go on without.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Blocker {
    Unit(UnitId),
    /// Work of a layer above.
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
        _ = self.0.recv();
    }
}

/// Threads that sleep.
impl Waiting {
    /// Whether the unit's worker is this thread, or is waiting for it through any number of others.
    pub fn would_deadlock(&self, units: &Units, unit: UnitId) -> bool {
        self.chain_from(units, Blocker::Unit(unit)).any(|thread| thread == ThreadId::current())
    }

    /// Signs up to be woken when the unit moves on, or anything comes to the inbox.
    pub fn sleep_on_unit(&mut self, unit: UnitId, inbox: Option<InboxId>) -> Sleep {
        self.sleep(Blocker::Unit(unit), inbox)
    }

    /// Gives `None` if the worker is this thread, or is waiting for it in a circle that no lookup can break.
    pub(super) fn sleep_on_thread(&mut self, units: &Units, worker: ThreadId) -> Option<Sleep> {
        let chain: Vec<ThreadId> = self.chain_from(units, Blocker::Thread(worker)).collect();
        if let Some(length) = chain.iter().position(|&thread| thread == ThreadId::current()) {
            // A lookup can break the circle, by using a unit whose constructors are running. Woken, it sees the need.
            let is_lookup_in_circle =
                |it: &Sleeper| matches!(it.blocker, Blocker::Unit(_)) && chain[..length].contains(&it.thread);
            let position = self.sleepers.iter().position(is_lookup_in_circle)?;
            self.sleepers.swap_remove(position);
        }
        Some(self.sleep(Blocker::Thread(worker), None))
    }

    /// For a unit that has moved on.
    #[inline]
    pub fn wake(&mut self, unit: UnitId) {
        if !self.watchers.is_empty() {
            self.notify_watchers(unit);
        }
        self.wake_sleepers(unit);
    }

    /// For a unit whose worker has left it, though it has not moved on.
    pub(super) fn wake_sleepers(&mut self, unit: UnitId) {
        self.sleepers.retain(|sleeper| sleeper.blocker != Blocker::Unit(unit));
    }

    pub(super) fn wake_for_this_thread(&mut self) {
        self.sleepers.retain(|sleeper| sleeper.blocker != Blocker::Thread(ThreadId::current()));
    }

    fn sleep(&mut self, blocker: Blocker, inbox: Option<InboxId>) -> Sleep {
        let (alarm, sleep) = sync_channel(0);
        self.sleepers.push(Sleeper { thread: ThreadId::current(), blocker, inbox, _alarm: alarm });
        Sleep(sleep)
    }

    /// The thread that is behind a blocker, the one that this is waiting for, and so on.
    fn chain_from(&self, units: &Units, first: Blocker) -> impl Iterator<Item = ThreadId> {
        let worker = move |blocker| match blocker {
            Blocker::Unit(unit) => units.get(unit)?.state().worker(),
            Blocker::Thread(thread) => Some(thread),
        };
        let next = move |thread: &ThreadId| worker(self.sleepers.iter().find(|it| it.thread == *thread)?.blocker);
        std::iter::successors(worker(first), next).take(self.sleepers.len() + 1)
    }
}

/// Inboxes.
impl Waiting {
    pub(super) fn open_inbox(&mut self) -> InboxId {
        self.inboxes.insert(Inbox::default())
    }

    pub(super) fn close_inbox(&mut self, inbox: InboxId) {
        self.inboxes.remove(inbox);
    }

    pub(super) fn watch(&mut self, unit: UnitId, inbox: InboxId) {
        self.watchers.entry(unit).or_default().push(inbox);
    }

    pub(super) fn take_moved_units(&mut self, inbox: InboxId) -> Vec<UnitId> {
        std::mem::take(&mut self.inboxes[inbox].moved)
    }

    /// Puts a lookup that has no thread aside.
    pub(super) fn block(&mut self, inbox: InboxId, walk: Walk) {
        self.inboxes[inbox].walk = Some(Box::new(walk));
    }

    pub(super) fn take_blocked(&mut self) -> Vec<Walk> {
        self.inboxes.values_mut().filter_map(|inbox| inbox.walk.take()).map(|walk| *walk).collect()
    }

    pub fn has_runnable(&self) -> bool {
        !self.runnable.is_empty()
    }

    pub(super) fn take_runnable(&mut self) -> Vec<Walk> {
        std::mem::take(&mut self.runnable)
    }

    fn notify_watchers(&mut self, unit: UnitId) {
        for id in self.watchers.remove(&unit).into_iter().flatten() {
            let Some(inbox) = self.inboxes.get_mut(id) else { continue };
            inbox.moved.push(unit);
            if let Some(walk) = inbox.walk.take() {
                self.runnable.push(*walk);
            }
            self.sleepers.retain(|sleeper| sleeper.inbox != Some(id));
        }
    }
}

/// Fails if the unit's worker did not come along into this forked process, so that waiting would be for ever.
pub fn check_worker(state: &State, unit: UnitId) -> Result<()> {
    if state.units[unit].state().worker().is_some_and(ThreadId::is_left_behind) {
        return Err(error!(InUse, "another thread was working on {} when the process forked", state.describe(unit)));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::TryRecvError;

    use super::*;
    use crate::session::symbols::Scope;
    use crate::session::unit::{Unit, UnitState};

    fn new_thread() -> ThreadId {
        std::thread::spawn(ThreadId::current).join().unwrap()
    }

    fn unit_of(units: &mut Units, worker: ThreadId) -> UnitId {
        let (module, library, symbols) = Default::default();
        units.insert(Unit::new(module, library, Scope::Library(library), 1, symbols, UnitState::Initializing(worker)))
    }

    fn is_woken(sleep: &Sleep) -> bool {
        sleep.0.try_recv() == Err(TryRecvError::Disconnected)
    }

    #[test]
    fn a_circle_is_seen_through_units_and_threads() {
        let mut waiting = Waiting::default();
        let mut units = Units::default();
        let [first, second, third] = [new_thread(), new_thread(), new_thread()];
        let [firsts, thirds] = [unit_of(&mut units, first), unit_of(&mut units, third)];
        first.stand_in();
        let _first_sleeps = waiting.sleep_on_thread(&units, second).unwrap();
        third.stand_in();
        assert!(!waiting.would_deadlock(&units, firsts));
        second.stand_in();
        let second_sleeps = waiting.sleep_on_unit(thirds, None);
        third.stand_in();
        assert!(waiting.would_deadlock(&units, firsts));
        waiting.wake(thirds);
        assert!(is_woken(&second_sleeps) && !waiting.would_deadlock(&units, firsts));
    }

    #[test]
    fn only_a_lookup_is_woken_to_break_a_circle() {
        let mut waiting = Waiting::default();
        let mut units = Units::default();
        let [first, second] = [new_thread(), new_thread()];
        let seconds = unit_of(&mut units, second);
        first.stand_in();
        assert!(waiting.sleep_on_thread(&units, first).is_none());
        let lookup = waiting.sleep_on_unit(seconds, None);
        second.stand_in();
        let second_sleeps = waiting.sleep_on_thread(&units, first).unwrap();
        assert!(is_woken(&lookup) && !is_woken(&second_sleeps));
        first.stand_in();
        assert!(waiting.sleep_on_thread(&units, second).is_none());
        waiting.wake_for_this_thread();
        assert!(is_woken(&second_sleeps));
    }

    #[test]
    fn any_watched_unit_wakes_a_lookup() {
        let mut waiting = Waiting::default();
        let mut units = Units::default();
        let [watched, awaited, other] = [(); 3].map(|()| unit_of(&mut units, new_thread()));
        let inbox = waiting.open_inbox();
        waiting.watch(watched, inbox);
        let sleep = waiting.sleep_on_unit(awaited, Some(inbox));
        waiting.wake(other);
        assert!(!is_woken(&sleep));
        waiting.wake(watched);
        assert!(is_woken(&sleep));
        assert_eq!(waiting.take_moved_units(inbox), [watched]);
    }
}
