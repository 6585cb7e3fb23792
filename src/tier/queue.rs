//! Where tasks run: in the host's queue, on a thread of ours, or at once.
//!
//! Our thread lives only while there is work, so it never keeps a program from ending with its last thread.

use std::collections::VecDeque;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak};

use super::module::StubbedModule;
use super::{Runtime, Tiers};
use crate::os::{Forks, SignalMask, background, holding, lock};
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
    /// For our thread.
    waiting: VecDeque<Weak<StubbedModule>>,
    has_thread: bool,
    /// Wherever they are.
    unfinished: usize,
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
}

impl Tiers {
    pub(super) fn submit(self: &Arc<Self>, module: Weak<StubbedModule>) {
        background::prepare();
        let hosts = self.hooks().queue;
        let mut state = self.queue.state();
        state.unfinished += 1;
        if hosts.is_some() || !self.options.uses_thread {
            let task = Task { tiers: self.clone(), module, forks: state.forks };
            drop(state);
            return match hosts {
                Some(submit) => submit(task),
                None => task.run(),
            };
        }
        state.waiting.push_back(module);
        let needs_thread = !std::mem::replace(&mut state.has_thread, true);
        drop(state);
        if needs_thread && self.start_thread().is_err() {
            self.work();
        }
    }

    /// It takes none of the program's signals, and has the stack that LLVM expects.
    fn start_thread(self: &Arc<Self>) -> std::io::Result<()> {
        let tiers = self.clone();
        let mask = SignalMask::everything().install();
        let thread =
            std::thread::Builder::new().name("jitney".to_owned()).stack_size(8 << 20).spawn(move || tiers.work());
        mask.install();
        thread.map(drop)
    }

    fn work(self: &Arc<Self>) {
        let next = || {
            let mut state = self.queue.state();
            state.has_thread = !state.waiting.is_empty();
            state.waiting.pop_front().map(|module| Task { tiers: self.clone(), module, forks: state.forks })
        };
        while let Some(task) = background::run_between_forks(next) {
            task.run();
        }
    }

    /// Does nothing once the session is closing or the process exiting.
    fn run_task(&self, work: impl FnOnce(&Session)) {
        // The session is taken first: closing it waits for whoever holds it.
        background::run_before_exit(|| {
            _ = self.with_session(|session| {
                if !self.is_cancelled() {
                    work(session);
                }
                Ok(())
            });
        });
    }

    pub(super) fn is_cancelled(&self) -> bool {
        self.is_closing.load(Ordering::SeqCst) || background::is_exiting()
    }
}

impl Task {
    /// Does nothing if the module or its session is gone.
    pub fn run(self) {
        holding(self, |Task { tiers, module, .. }| {
            tiers.run_task(|session| {
                if let Some(module) = module.upgrade() {
                    module.serve_requests(session);
                }
            });
        });
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        background::run_between_forks(|| {
            let mut state = self.tiers.queue.state();
            if state.forks == self.forks {
                state.unfinished -= 1;
            }
            self.tiers.queue.emptied.notify_all();
        });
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
            dispatch(Box::new(move || tiers.run_task(|session| task.run(session))));
        })));
    }

    /// Returns when no task is queued or running.
    pub fn wait_for_tasks(&self) {
        let queue = &self.tiers.queue;
        let mut state = queue.state();
        while state.unfinished > 0 {
            state = queue.emptied.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
    }
}
