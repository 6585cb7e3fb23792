//! Generates a large module's code on a second thread, while the first reads and translates the next functions.
//!
//! The two share nothing. Functions go over in batches, since waking a thread costs more than a small one does, and their
//! code comes back for the first thread to put in the object. It does that at fixed points, never just because a batch is
//! ready, so the object does not depend on timing.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{self, JoinHandle};

use super::Result;
use super::code::Code;
use super::lir::{Destination, Function};
use super::target::Generator;
use crate::os::SignalMask;

/// In instructions of the low-level IR: how many come before a thread pays, and how many make a batch.
const FIRST_ALONE: usize = 8192;
const BATCH: usize = 2048;
/// How many batches the first thread may be ahead.
const LEAD: usize = 6;

pub struct Job {
    pub function: Function,
    pub destination: Destination,
}

pub type Done = Vec<(Job, Result<Code>)>;

#[derive(Default)]
pub struct Pipeline {
    /// How much has been compiled without it. It tries once to start.
    passed: usize,
    worker: Option<Worker>,
    batch: Vec<Job>,
    batch_size: usize,
    in_flight: usize,
}

struct Worker {
    jobs: Sender<Vec<Job>>,
    done: Receiver<Done>,
    thread: JoinHandle<()>,
}

impl Pipeline {
    /// Whether a function should go to [`Pipeline::add`]. One that is large enough to be refused never does, so that the
    /// refusal can name it.
    pub fn takes(&mut self, function: &Function) -> bool {
        let was_early = self.passed < FIRST_ALONE;
        self.passed += function.insts.len();
        if was_early && self.passed >= FIRST_ALONE {
            self.worker = Worker::start();
        }
        let size = function.insts.len().max(function.frame_size.max(function.outgoing_size) as usize >> 8);
        self.worker.is_some() && size < 1 << 16
    }

    /// Gives the earlier functions that are now to be put in the object.
    pub fn add(&mut self, function: &Function, destination: Destination) -> Done {
        self.batch.push(Job { function: function.clone(), destination });
        self.batch_size += function.insts.len();
        if self.batch_size >= BATCH {
            self.send();
        }
        if self.in_flight > LEAD { self.receive() } else { Vec::new() }
    }

    /// Gives all that are left.
    pub fn drain(&mut self) -> Done {
        if !self.batch.is_empty() {
            self.send();
        }
        (0..self.in_flight).flat_map(|_| self.receive()).collect()
    }

    fn send(&mut self) {
        (self.batch_size, self.in_flight) = (0, self.in_flight + 1);
        // If the worker has panicked, receiving will tell.
        self.worker.iter().for_each(|worker| _ = worker.jobs.send(std::mem::take(&mut self.batch)));
    }

    fn receive(&mut self) -> Done {
        self.in_flight -= 1;
        self.worker.as_ref().and_then(|worker| worker.done.recv().ok()).unwrap_or_else(|| {
            let panic = self.worker.take().and_then(Worker::stop);
            std::panic::resume_unwind(panic.unwrap_or_else(|| Box::new("the code generator's thread has ended")))
        })
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        self.worker.take().map(Worker::stop);
    }
}

impl Worker {
    /// There is none with one core, or if no thread can be had. It takes none of the program's signals.
    fn start() -> Option<Worker> {
        thread::available_parallelism().ok().filter(|cores| cores.get() > 1)?;
        let ((jobs, to_do), (finished, done)) = (channel::<Vec<Job>>(), channel());
        let work = move || {
            let mut generator = Generator::default();
            for batch in to_do {
                let compile = |mut job: Job| {
                    let code = generator.compile(&mut job.function).cloned();
                    (job, code)
                };
                _ = finished.send(batch.into_iter().map(compile).collect());
            }
        };
        let mask = SignalMask::everything().install();
        let thread = thread::Builder::new().name("jitney".to_owned()).spawn(work);
        mask.install();
        Some(Worker { jobs, done, thread: thread.ok()? })
    }

    /// Gives its panic, if it had one.
    fn stop(self) -> Option<Box<dyn Send + std::any::Any>> {
        drop(self.jobs);
        self.thread.join().err()
    }
}
