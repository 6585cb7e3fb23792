//! Where tasks run: in the host's queue, on a thread of ours, or at once.
//!
//! Our thread lives only while there is work. A task holds off `fork`, but for the time in which it waits for the
//! optimizer or for the host.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak};

use super::module::StubbedModule;
use super::{Runtime, Tiers};
use crate::os::{Forks, background, bystanders, finally, holding, lock};
use crate::session::{MaterializationTask, Session};

/// To be done once, on any thread.
pub type Work = Box<dyn FnOnce() + Send>;

/// Does what has been requested of one module, until nothing is left.
pub struct Task {
    tiers: Arc<Tiers>,
    module: Weak<StubbedModule>,
    forks: u32,
}

#[derive(Default)]
pub(super) struct Queue {
    state: Mutex<State>,
    emptied: Condvar,
}

#[derive(Default)]
struct State {
    /// For our thread, by their urgency and their ids. The most urgent goes first.
    waiting: BTreeMap<(u64, u64), Weak<StubbedModule>>,
    has_thread: bool,
    /// Wherever they are.
    unfinished: usize,
    /// The threads that are doing a task, or looking for one to submit.
    running: usize,
    forks: u32,
}

impl Queue {
    /// A forked child starts afresh, since it has neither our thread nor the host's.
    fn state(&self) -> MutexGuard<'_, State> {
        let mut state = lock(&self.state);
        let forks = Forks::current().as_child;
        if state.forks != forks {
            *state = State { forks, ..State::default() };
        }
        state
    }

    /// Takes something off a count, unless that was begun before a `fork`.
    fn finish(&self, forks: u32, subtract: impl FnOnce(&mut State)) {
        background::run_between_forks(|| {
            let mut state = self.state();
            if state.forks == forks {
                subtract(&mut state);
            }
            self.emptied.notify_all();
        });
    }

    /// Whether no thread of this process is at work.
    pub fn is_idle(&self) -> bool {
        self.state().running == 0
    }
}

impl Tiers {
    pub(super) fn submit(self: &Arc<Self>, module: &Arc<StubbedModule>, urgency: u64) {
        background::prepare();
        let (key, module) = ((urgency, module.id), Arc::downgrade(module));
        let hosts = self.hooks().queue;
        let mut state = self.queue.state();
        state.unfinished += 1;
        if hosts.is_some() || !self.uses_thread() {
            let task = Task { tiers: self.clone(), module, forks: state.forks };
            drop(state);
            return match hosts {
                Some(submit) => background::admitting_forks(|| submit(task)),
                None => task.run(),
            };
        }
        state.waiting.insert(key, module);
        let needs_thread = !std::mem::replace(&mut state.has_thread, true);
        drop(state);
        let tiers = self.clone();
        if needs_thread && bystanders::spawn(move || tiers.work()).is_err() {
            self.work();
        }
    }

    fn work(self: &Arc<Self>) {
        let next = || {
            let mut state = self.queue.state();
            state.has_thread = !state.waiting.is_empty();
            state.waiting.pop_last().map(|(_, module)| Task { tiers: self.clone(), module, forks: state.forks })
        };
        while let Some(task) = background::run_between_forks(next) {
            task.run();
        }
    }

    /// Does nothing once the session is closing or the process exiting.
    pub(super) fn run_as_task(&self, work: impl FnOnce(&Session)) {
        background::run_task(|| background::run_between_forks(|| self.run_counted(work)));
    }

    fn run_counted(&self, work: impl FnOnce(&Session)) {
        let forks = background::run_between_forks(|| {
            let mut state = self.queue.state();
            state.running += 1;
            state.forks
        });
        let work = || {
            // The session is taken first: closing it waits for whoever holds it.
            _ = self.with_session(|session| {
                if !self.is_cancelled() {
                    work(session);
                }
                Ok(())
            });
        };
        finally(work, || self.queue.finish(forks, |state| state.running -= 1));
    }

    pub(super) fn is_cancelled(&self) -> bool {
        self.is_closing.load(Ordering::SeqCst) || background::is_exiting()
    }
}

impl Task {
    /// Does nothing if the module or its session is gone.
    pub fn run(self) {
        holding(self, |Task { tiers, module, .. }| {
            tiers.run_as_task(|session| {
                if let Some(module) = module.upgrade() {
                    module.serve_requests(session);
                }
            });
        });
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.tiers.queue.finish(self.forks, |state| state.unfinished -= 1);
    }
}

impl Runtime {
    /// Has lookups offer each compilation to a dispatcher. The work does nothing once the session is closing.
    pub fn dispatch_with(&self, dispatcher: Option<Arc<dyn Fn(Work) + Send + Sync>>) {
        let Some(dispatch) = dispatcher else { return self.set_dispatcher(None) };
        let tiers = self.tiers.clone();
        self.set_dispatcher(Some(Arc::new(move |task: MaterializationTask| {
            background::prepare();
            let tiers = tiers.clone();
            dispatch(Box::new(move || _ = background::run_in_llvm(|| tiers.run_counted(|session| task.run(session)))));
        })));
    }

    /// Returns when no task is queued or running, and none is due for code that has become hot by now.
    pub fn wait_for_tasks(&self) {
        self.tiers.resume_watching(self);
        self.tiers.answer_doorbell();
        let queue = &self.tiers.queue;
        let mut state = queue.state();
        while state.unfinished + state.running > 0 {
            state = queue.emptied.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
    }
}
