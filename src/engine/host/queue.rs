//! Tasks, and the threads that run them.
//!
//! Whoever awaits a task that has not begun runs it. So no number of threads is too few, not even none. It runs no
//! other, since that one might await something further down the same stack.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use hashbrown::HashMap;

use crate::os::{Forks, lock};

/// For tasks that nothing waits for.
pub const NO_GROUP: u64 = 0;

/// A thread ends after this long without work, so that it keeps no program from ending with its last thread.
const PATIENCE: Duration = Duration::from_millis(100);

type Work = Box<dyn FnOnce() + Send>;

pub struct Queue {
    most_threads: u32,
    state: Mutex<State>,
    arrived: Condvar,
    progressed: Condvar,
}

#[derive(Default)]
struct State {
    /// With their groups, by ids that only grow.
    waiting: BTreeMap<u64, (u64, Work)>,
    /// The group of each that has begun.
    running: HashMap<u64, u64>,
    last_id: u64,
    threads: u32,
    idle_threads: usize,
    forks: u32,
}

impl Queue {
    pub fn new(most_threads: u32) -> Queue {
        Queue { most_threads, state: Mutex::default(), arrived: Condvar::new(), progressed: Condvar::new() }
    }

    /// A forked child has none of the threads.
    fn state(&self) -> MutexGuard<'_, State> {
        let (mut state, forks) = (lock(&self.state), Forks::current().as_child);
        if std::mem::replace(&mut state.forks, forks) != forks {
            (state.threads, state.idle_threads, state.running) = Default::default();
        }
        state
    }

    pub fn new_group(&self) -> u64 {
        self.state().next_id()
    }

    pub fn submit(self: &Arc<Self>, group: u64, work: Work) -> u64 {
        let mut state = self.state();
        let id = state.next_id();
        state.waiting.insert(id, (group, work));
        if state.waiting.len() > state.idle_threads && state.threads < self.most_threads {
            let (queue, thread) = (self.clone(), std::thread::Builder::new().name("jitney-work".to_owned()));
            state.threads += u32::from(thread.stack_size(8 << 20).spawn(move || queue.work()).is_ok());
        }
        self.arrived.notify_one();
        id
    }

    /// Returns when the task has ended.
    pub fn wait_for(&self, id: u64) {
        let state = self.run(self.state(), id);
        drop(self.progressed.wait_while(state, |state| state.running.contains_key(&id)));
    }

    /// Returns when all tasks of a group have ended, also those that they enqueue.
    pub fn drain(&self, group: u64) {
        let mut state = self.state();
        loop {
            let next = state.waiting.range(group..).find(|(_, task)| task.0 == group).map(|(&id, _)| id);
            state = match next {
                Some(id) => self.run(state, id),
                None if !state.running.values().any(|&its| its == group) => return,
                None => self.progressed.wait(state).unwrap_or_else(PoisonError::into_inner),
            };
        }
    }

    /// Runs a task, if it is still waiting.
    fn run<'a>(&'a self, mut state: MutexGuard<'a, State>, id: u64) -> MutexGuard<'a, State> {
        let Some((group, work)) = state.waiting.remove(&id) else { return state };
        state.running.insert(id, group);
        drop(state);
        work();
        let mut state = self.state();
        state.running.remove(&id);
        self.progressed.notify_all();
        state
    }

    fn work(&self) {
        let mut state = self.state();
        loop {
            state.idle_threads += 1;
            let waited = self.arrived.wait_timeout_while(state, PATIENCE, |state| state.waiting.is_empty());
            (state, _) = waited.unwrap_or_else(PoisonError::into_inner);
            state.idle_threads -= 1;
            let Some(&id) = state.waiting.keys().next() else { break };
            state = self.run(state, id);
        }
        state.threads = state.threads.saturating_sub(1);
    }
}

impl State {
    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }
}
