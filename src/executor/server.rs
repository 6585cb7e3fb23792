//! Serves one controller.
//!
//! Any call may block for ever, or call back to the controller, which may send further calls before it answers. Yet
//! handing each call to another thread would cost more than most calls do. So the thread that reads a call also runs
//! it, and first *lends* the reader out: it leaves it where a standby thread can take it, and arms an alarm that wakes
//! that thread only if more input arrives. A call that ends first takes the reader back, and no thread was woken.
//!
//! Only the first thread, which called [`serve`], runs calls itself. JIT code can leave destructors on a thread, as
//! LLVM's runtime does, and they must run before the controller frees that code. So the helpers give each call a
//! thread that has ended by the time they reply. A program's constructors, `main` and destructors expect one thread,
//! so a helper that reads a call while the first thread is free hands it over.

use std::cell::Cell;
use std::collections::VecDeque;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::Scope;
use std::time::Instant;

use super::dispatch::Dispatcher;
use super::wire::{
    Bytes, Calls, Deadline, Frame, FrameReader, FrameWriter, Opcode, Status, WrapperResult, call_wrapper, encode, names,
};
use super::{Bootstrap, program, threads};
use crate::error::{Error, Result, error};
use crate::os::stream::Alarm;
use crate::os::{self, Forks, SignalMask, lock};

/// The most calls that may run at once.
const MOST_THREADS: usize = 1024;

thread_local! {
    /// The sequence number of the call that this thread is running.
    static RUNNING: Cell<Option<u64>> = const { Cell::new(None) };
}

/// Answers calls until the controller hangs up. Then calls `on_hangup`, waits for the calls that are running, and
/// shuts the services down.
pub fn serve(bootstrap: &Bootstrap, input: OwnedFd, output: OwnedFd, on_hangup: fn()) -> Result<()> {
    let outbox = Arc::new(Outbox {
        writer: Mutex::new(Some(FrameWriter::new(output))),
        forked: Forks::current().as_child,
        ..Outbox::default()
    });
    let mut announced = bootstrap.clone();
    let dispatching = outbox.clone();
    // Threads of JIT code may outlive the connection and still hold the context, so its few bytes are never freed.
    Box::leak(Dispatcher::new(move |tag, arguments| dispatching.dispatch(tag, arguments))).announce(&mut announced)?;
    let setup = encode(&(Bytes(os::TRIPLE.to_bytes()), os::page_size(), announced));

    let alarm = Alarm::new(input.as_fd()).ok();
    let signal_mask = SignalMask::current();
    let program_entries =
        [names::START, names::RUN_AS_MAIN, names::RUN_AS_INT, names::STOP].map(|name| bootstrap.address(name).ok());
    let (shared, handed_over) = Default::default();
    let server = Server { outbox: &outbox, on_hangup, alarm, signal_mask, program_entries, shared, handed_over };
    match outbox.send(Opcode::Setup, 0, 0, &setup) {
        Ok(()) => std::thread::scope(|scope| server.lead(scope, FrameReader::new(input))),
        Err(failure) => server.end(Err(failure)),
    }
    lock(&outbox.writer).take();
    let outcome = lock(&server.shared).outcome.take();
    Error::join([outcome.unwrap_or(Ok(())), bootstrap.shut_down()])
}

/// The way to the controller.
#[derive(Default)]
struct Outbox {
    writer: Mutex<Option<FrameWriter>>,
    calls: Mutex<Calls>,
    answered: Condvar,
    /// Differs in a child that JIT code forks.
    forked: u32,
}

impl Outbox {
    fn send(&self, opcode: Opcode, sequence: u64, tag: u64, payload: &[u8]) -> Result<()> {
        lock(&self.writer).as_mut().ok_or_else(hung_up)?.send((opcode, sequence, tag), payload, Deadline::default)
    }

    fn dispatch(&self, tag: u64, arguments: &[u8]) -> WrapperResult {
        if Forks::current().as_child != self.forked {
            return WrapperResult::failure("a forked child cannot call the controller");
        }
        let call = || {
            let sequence = lock(&self.calls).begin(RUNNING.get())?;
            self.send(Opcode::Call, sequence, tag, arguments).inspect_err(|_| lock(&self.calls).cancel(sequence))?;
            let mut calls = lock(&self.calls);
            loop {
                match calls.take(sequence) {
                    Some(outcome) => return outcome,
                    None => calls = self.answered.wait(calls).unwrap_or_else(PoisonError::into_inner),
                }
            }
        };
        call().map_or_else(WrapperResult::failure, |result| WrapperResult::new(&result))
    }
}

fn cannot_run(cause: std::io::Error) -> Error {
    error!(OutOfMemory, "cannot run another call: {cause}")
}

fn hung_up() -> Error {
    error!(Disconnected, "the controller has hung up")
}

struct Server<'a> {
    outbox: &'a Outbox,
    on_hangup: fn(),
    alarm: Option<Alarm>,
    /// For the threads that run calls.
    signal_mask: SignalMask,
    /// The tags of the calls that run a program's code.
    program_entries: [Option<u64>; 4],
    shared: Mutex<Shared>,
    handed_over: Condvar,
}

#[derive(Default)]
struct Shared {
    lent: Option<FrameReader>,
    threads: usize,
    standing_by: usize,
    /// The tag of the first thread's call, until it begins to reply.
    first_runs: Option<u64>,
    /// What helpers have read for it.
    for_first: VecDeque<Frame>,
    /// Set when the connection ends.
    outcome: Option<Result<()>>,
}

impl Shared {
    fn take_for_first(&mut self) -> Option<Frame> {
        let call = self.for_first.pop_front()?;
        self.first_runs = Some(call.tag);
        Some(call)
    }
}

impl<'env> Server<'env> {
    /// The first thread's life.
    fn lead<'scope>(&'env self, scope: &'scope Scope<'scope, 'env>, reader: FrameReader) {
        let mut held = Some(reader);
        loop {
            let is_idle =
                |shared: &mut Shared| held.is_none() && shared.for_first.is_empty() && shared.outcome.is_none();
            let waited = self.handed_over.wait_while(lock(&self.shared), is_idle);
            let handed_over = waited.unwrap_or_else(PoisonError::into_inner).take_for_first();
            let Some(call) = handed_over.or_else(|| self.next_call_or_end(held.as_mut()?)) else { return };
            lock(&self.shared).first_runs = Some(call.tag);
            if let Some(Err(failure)) = held.map(|reader| self.lend(scope, reader)) {
                return self.end(Err(failure));
            }
            let result = self.run(&call);
            // Said before the reply, to which the next call may be the answer.
            lock(&self.shared).first_runs = None;
            held = self.reply(scope, call.sequence, &result);
        }
    }

    /// A helper's life. With no reader, it is already counted as standing by.
    fn help<'scope>(&'env self, scope: &'scope Scope<'scope, 'env>, mut held: Option<FrameReader>) {
        while let Some(mut reader) = held.or_else(|| self.stand_by()) {
            let Some(call) = self.next_call_or_end(&mut reader) else { return };
            let call = self.offer_to_first(call);
            let run = |call: Frame| self.run_on_own_thread(&call).map(|result| (call.sequence, result));
            held = match self.lend(scope, reader).and_then(|()| call.map(run).transpose()) {
                Ok(outcome) => outcome.and_then(|(sequence, result)| self.reply(scope, sequence, &result)),
                Err(failure) => return self.end(Err(failure)),
            };
            if held.is_none() && !self.join_standby() {
                return;
            }
        }
    }

    /// Gives the call back if the first thread is busy.
    fn offer_to_first(&self, call: Frame) -> Option<Frame> {
        let mut shared = lock(&self.shared);
        // The other calls of `jitney run` are brief, and come at any time while it optimizes.
        let runs_program = |tag| program::has_begun() && self.program_entries.contains(&Some(tag));
        let mut ahead = shared.first_runs.into_iter().chain(shared.for_first.iter().map(|it| it.tag));
        if !ahead.all(|tag| runs_program(call.tag) && !runs_program(tag)) {
            return Some(call);
        }
        shared.for_first.push_back(call);
        self.handed_over.notify_one();
        None
    }

    fn run(&self, call: &Frame) -> WrapperResult {
        let outer = RUNNING.replace(Some(call.sequence));
        // SAFETY: an executor runs whatever it is sent.
        let result = unsafe { call_wrapper(call.tag, &call.payload) };
        RUNNING.set(outer);
        if Forks::current().as_child != self.outbox.forked {
            // The call forked, and this is the child. The connection is the parent's.
            os::exit_at_once(0);
        }
        result
    }

    fn run_on_own_thread(&self, call: &Frame) -> Result<WrapperResult> {
        std::thread::scope(|scope| {
            let thread = threads::spawn_caller(scope, self.signal_mask, || self.run(call)).map_err(cannot_run)?;
            thread.join().map_err(|_| error!(Internal, "a bug in Jitney"))
        })
    }

    fn lend_or_end<'scope>(&'env self, scope: &'scope Scope<'scope, 'env>, held: Option<FrameReader>) {
        if let Some(Err(failure)) = held.map(|reader| self.lend(scope, reader)) {
            self.end(Err(failure));
        }
    }

    /// Takes the reader back first, or a quick controller's next call would wake another thread. But if the reply has
    /// to wait, the reader is lent again: the controller may itself be waiting to send.
    fn reply<'scope>(
        &'env self,
        scope: &'scope Scope<'scope, 'env>,
        sequence: u64,
        result: &WrapperResult,
    ) -> Option<FrameReader> {
        // The protocol cannot carry a failure, or a result that is too large: both become an empty result.
        let bytes = result.get().ok().filter(|bytes| FrameWriter::fits(bytes)).unwrap_or_default();
        let mut held = self.take_back();
        let mut lend_again = || {
            self.lend_or_end(scope, held.take());
            Deadline::default()
        };
        let mut writer = self.outbox.writer.try_lock().unwrap_or_else(|_| {
            lend_again();
            lock(&self.outbox.writer)
        });
        // If it cannot be sent, the controller has gone, which the reader will find.
        if let Some(writer) = writer.as_mut() {
            _ = writer.send((Opcode::Result, sequence, 0), bytes, lend_again);
        }
        held.or_else(|| self.take_back())
    }

    fn next_call_or_end(&self, reader: &mut FrameReader) -> Option<Frame> {
        match self.next_call(reader) {
            Ok(Some(call)) => return Some(call),
            ended => self.end(ended.map(drop)),
        }
        None
    }

    fn next_call(&self, reader: &mut FrameReader) -> Result<Option<Frame>> {
        while let Some(frame) = reader.next_frame(Deadline::default())? {
            match frame.opcode {
                Opcode::Call => return Ok(Some(frame)),
                Opcode::Hangup => break,
                Opcode::Setup => {
                    return Err(error!(Disconnected, "the peer sent a setup frame, as only an executor may"));
                }
                Opcode::Result => {
                    lock(&self.outbox.calls).deliver(frame)?;
                    self.outbox.answered.notify_all();
                }
            }
        }
        Ok(None)
    }

    fn lend<'scope>(&'env self, scope: &'scope Scope<'scope, 'env>, reader: FrameReader) -> Result<()> {
        let mut shared = lock(&self.shared);
        let handed_over = match self.alarm.as_ref().filter(|_| !reader.has_buffered_input()) {
            None => Some(reader),
            Some(alarm) => {
                shared.lent = Some(reader);
                alarm.set(true).map_err(cannot_run)?;
                if shared.standing_by > 0 {
                    return Ok(());
                }
                shared.standing_by += 1;
                None
            }
        };
        shared.threads += 1;
        if shared.threads >= MOST_THREADS {
            return Err(error!(OutOfMemory, "the controller has more than {MOST_THREADS} calls running at once"));
        }
        let work = move || self.help(scope, handed_over);
        threads::spawn_bystander(scope, work).map_err(cannot_run)
    }

    fn take_back(&self) -> Option<FrameReader> {
        let mut shared = lock(&self.shared);
        // If it cannot be disarmed, a thread wakes for nothing.
        let reader = shared.lent.take()?;
        if let Some(alarm) = &self.alarm {
            _ = alarm.set(false);
        }
        Some(reader)
    }

    /// Whether this helper is wanted for standing by. A few are enough.
    fn join_standby(&self) -> bool {
        const ENOUGH: usize = 4;
        let mut shared = lock(&self.shared);
        let is_wanted = self.alarm.is_some() && shared.standing_by < ENOUGH;
        if is_wanted {
            shared.standing_by += 1;
        } else {
            shared.threads -= 1;
        }
        is_wanted
    }

    fn stand_by(&self) -> Option<FrameReader> {
        loop {
            self.alarm.as_ref()?.sleep();
            let mut shared = lock(&self.shared);
            if shared.outcome.is_some() {
                return None;
            } else if let Some(reader) = shared.lent.take() {
                shared.standing_by -= 1;
                return Some(reader);
            }
        }
    }

    fn end(&self, outcome: Result<()>) {
        // Running calls may take any time to end, so the controller is told now.
        if let (Err(_), Ok(mut writer)) = (&outcome, self.outbox.writer.try_lock()) {
            let at_once = || Deadline { time: Some(Instant::now()), peer_exited: None };
            if let Some(mut writer) = writer.take() {
                _ = writer.send((Opcode::Hangup, 0, 0), &encode(&Status(outcome.clone())), at_once);
            }
        }
        (self.on_hangup)();
        let mut shared = lock(&self.shared);
        shared.outcome.get_or_insert(outcome);
        shared.lent = None;
        if let Some(alarm) = &self.alarm {
            alarm.end();
        }
        self.handed_over.notify_one();
        lock(&self.outbox.calls).ending = Some(hung_up());
        self.outbox.answered.notify_all();
    }
}
