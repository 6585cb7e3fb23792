//! Holds the lookups whose generator has not answered yet.
//!
//! A generator usually answers by returning. It may instead suspend the lookup and answer later, on any thread, which
//! can even be before it has returned. While it has lookups suspended, others that need it wait in line.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, sync_channel};

use slotmap::SlotMap;

use super::QueryResult;
use super::walk::Walk;
use crate::error::Result;
use crate::os::lock;
use crate::session::{GeneratorRequest, IdMap};

slotmap::new_key_type! {
    /// Names a lookup that is waiting for a generator.
    pub struct LookupId;
}

#[derive(Default)]
pub struct GeneratorCalls(Mutex<Calls>);

#[derive(Default)]
struct Calls {
    parked: SlotMap<LookupId, Parked>,
    /// By the generator's serial number.
    queues: IdMap<u64, Queue>,
}

struct Parked {
    walk: Box<Walk>,
    generator: u64,
    status: Status,
}

enum Status {
    /// The generator has other lookups suspended, and has not been called.
    Queued,
    Running,
    Suspended,
    Answered(Result<()>),
}

#[derive(Default)]
struct Queue {
    suspended: usize,
    waiting: VecDeque<LookupId>,
}

/// Whether this thread goes on with a lookup.
pub enum Turn<T> {
    Now(T),
    Later(Detached),
}

/// A lookup that whoever answers will go on with.
pub struct Detached(Option<Receiver<Result<QueryResult>>>);

impl Detached {
    /// Blocks until the lookup ends, unless it has a continuation of its own.
    pub fn wait(self) -> Option<Result<QueryResult>> {
        self.0?.recv().ok()
    }
}

impl GeneratorCalls {
    /// Parks a walk, and gives the request to put to its generator. That stays valid until [`GeneratorCalls::end`].
    pub(super) fn begin(&self, walk: Walk) -> Option<Turn<*const GeneratorRequest>> {
        let mut walk = Box::new(walk);
        let generator = walk.request()?.serial;
        let calls = &mut *lock(&self.0);
        let id = calls.parked.insert(Parked { walk, generator, status: Status::Running });
        let parked = &mut calls.parked[id];
        if let Some(queue) = calls.queues.get_mut(&generator).filter(|queue| queue.suspended > 0) {
            queue.waiting.push_back(id);
            return Some(Turn::Later(parked.detach(Status::Queued)));
        }
        let request = parked.walk.request()?;
        request.lookup = id;
        Some(Turn::Now(request))
    }

    /// For when the generator has returned. Gives the walk back with its answer, unless that is yet to come.
    pub(super) fn end(&self, id: LookupId, returned: Result<()>) -> Option<Turn<(Walk, Result<()>)>> {
        let calls = &mut *lock(&self.0);
        let parked = calls.parked.get_mut(id)?;
        let is_suspended = returned.is_ok() && parked.walk.request()?.is_suspended.load(Ordering::Relaxed);
        if is_suspended && matches!(parked.status, Status::Running) {
            calls.queues.entry(parked.generator).or_default().suspended += 1;
            return Some(Turn::Later(parked.detach(Status::Suspended)));
        }
        let Parked { walk, status, .. } = calls.parked.remove(id)?;
        match status {
            Status::Answered(answer) if is_suspended => Some(Turn::Now((*walk, answer))),
            _ => Some(Turn::Now((*walk, returned))),
        }
    }

    /// Records an answer. If the generator has returned, the caller must go on with the lookup, and with those in the
    /// line of the generator whose serial number this gives.
    pub(super) fn answer(&self, id: LookupId, answer: Result<()>) -> Option<u64> {
        let calls = &mut *lock(&self.0);
        let parked = calls.parked.get_mut(id)?;
        let Status::Suspended = std::mem::replace(&mut parked.status, Status::Answered(answer)) else { return None };
        calls.queues.get_mut(&parked.generator)?.suspended -= 1;
        Some(parked.generator)
    }

    /// A lookup whose turn has come. It will find out again what it has to ask for.
    pub(super) fn next_in_line(&self, generator: u64) -> Option<Walk> {
        let calls = &mut *lock(&self.0);
        let queue = calls.queues.get_mut(&generator).filter(|queue| queue.suspended == 0)?;
        let Some(id) = queue.waiting.pop_front() else {
            calls.queues.remove(&generator);
            return None;
        };
        let mut walk = *calls.parked.remove(id)?.walk;
        walk.cancel_request();
        Some(walk)
    }

    pub(super) fn take_answered(&self, id: LookupId) -> Option<(Walk, Result<()>)> {
        let Parked { walk, status, .. } = lock(&self.0).parked.remove(id)?;
        match status {
            Status::Answered(answer) => Some((*walk, answer)),
            _ => None,
        }
    }

    pub(super) fn take_all(&self) -> Vec<Walk> {
        let calls = std::mem::take(&mut *lock(&self.0));
        calls.parked.into_iter().map(|(_, parked)| *parked.walk).collect()
    }
}

impl Parked {
    fn detach(&mut self, status: Status) -> Detached {
        self.status = status;
        if self.walk.continuation.is_some() {
            return Detached(None);
        }
        let (sender, receiver) = sync_channel(1);
        self.walk.continuation = Some(Box::new(move |outcome| _ = sender.send(outcome)));
        Detached(Some(receiver))
    }
}
