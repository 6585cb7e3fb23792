//! Tasks, and the threads that run them.
//!
//! Whoever awaits a task that has not begun runs it. So no number of threads is too few, not even none. It runs no
//! other, since that one might await something further down the same stack.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use hashbrown::HashMap;

use crate::executor::program::as_jitney;
use crate::os::{Forks, lock};
use crate::tier::Work;

/// For tasks that nothing waits for.
pub const NO_GROUP: u64 = 0;

/// A thread ends after this long without work, so that it keeps no program from ending with its last thread.
const PATIENCE: Duration = Duration::from_millis(100);

pub struct Queue {
    most_threads: u32,
    /// [`Forks::as_child`] of the process that it is for.
    forks: u32,
    state: Mutex<State>,
    arrived: Condvar,
    progressed: Condvar,
    /// A forked child has none of the threads, and must not run the tasks again or wait for the lock.
    in_child: OnceLock<Arc<Queue>>,
}

#[derive(Default)]
struct State {
    /// With their groups, by id.
    waiting: BTreeMap<u64, (u64, Work)>,
    /// The group of each that has begun.
    running: HashMap<u64, u64>,
    threads: u32,
    idle_threads: usize,
}

/// For a task or a group. Ids only grow.
pub fn new_id() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(NO_GROUP);
    LAST.fetch_add(1, Ordering::Relaxed) + 1
}

impl Queue {
    pub fn new(most_threads: u32) -> Arc<Queue> {
        let (state, arrived, progressed, in_child) = Default::default();
        Arc::new(Queue { most_threads, forks: Forks::current().as_child, state, arrived, progressed, in_child })
    }

    /// That of this process.
    fn here(self: &Arc<Self>) -> &Arc<Queue> {
        let is_here = self.forks == Forks::current().as_child;
        if is_here { self } else { self.in_child.get_or_init(|| Queue::new(self.most_threads)).here() }
    }

    pub fn submit(self: &Arc<Self>, group: u64, work: Work) -> u64 {
        let queue = self.here();
        let id = new_id();
        let mut state = lock(&queue.state);
        state.waiting.insert(id, (group, work));
        if state.waiting.len() > state.idle_threads && state.threads < queue.most_threads {
            let queue = queue.clone();
            let thread = std::thread::Builder::new().name("jitney-work".to_owned());
            let start = || thread.stack_size(8 << 20).spawn(move || while queue.work() {});
            state.threads += u32::from(as_jitney(start).is_ok());
        }
        queue.arrived.notify_one();
        id
    }

    /// Returns when the task has ended.
    pub fn wait_for(self: &Arc<Self>, id: u64) {
        self.here().run(id);
        let queue = self.here();
        drop(queue.progressed.wait_while(lock(&queue.state), |state| state.running.contains_key(&id)));
    }

    /// Returns when all tasks of a group have ended, also those that they enqueue.
    pub fn drain(self: &Arc<Self>, group: u64) {
        loop {
            let queue = self.here();
            let state = lock(&queue.state);
            let next = state.waiting.range(group..).find(|(_, task)| task.0 == group).map(|(&id, _)| id);
            if let Some(id) = next {
                drop(state);
                queue.run(id);
            } else if state.running.values().any(|&its| its == group) {
                drop(queue.progressed.wait(state));
            } else {
                return;
            }
        }
    }

    /// Runs a task, if it is still waiting.
    fn run(self: &Arc<Self>, id: u64) {
        let mut state = lock(&self.state);
        let Some((group, work)) = state.waiting.remove(&id) else { return };
        state.running.insert(id, group);
        drop(state);
        work();
        let queue = self.here();
        lock(&queue.state).running.remove(&id);
        queue.progressed.notify_all();
    }

    /// Runs a task on one of the threads, and says whether that goes on.
    fn work(self: &Arc<Self>) -> bool {
        let mut state = lock(&self.state);
        state.idle_threads += 1;
        let waited = self.arrived.wait_timeout_while(state, PATIENCE, |state| state.waiting.is_empty());
        let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        let next = state.waiting.keys().next().copied();
        state.idle_threads -= 1;
        state.threads -= u32::from(next.is_none());
        drop(state);
        let Some(id) = next else { return false };
        self.run(id);
        Arc::ptr_eq(self, self.here())
    }
}
