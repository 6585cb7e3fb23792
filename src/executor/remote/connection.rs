//! The controller's end of a connection.
//!
//! It needs no thread of its own: one of the callers that are waiting reads, and hands the others their results.
//! Only a host that sets handlers gets threads, one to listen between calls and one for each handler that is running.
//!
//! Anything that goes wrong ends the connection for good, since the executor's state is then unknown. A spawned
//! executor is reaped at once, and how it died becomes the error of every pending and later call.

use std::ffi::CString;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::ExitStatus;
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::thread::{Builder, JoinHandle};
use std::time::{Duration, Instant};

use super::Launch;
use crate::error::{Code, Error, Quoted, Result, catch, error};
use crate::executor::Bootstrap;
use crate::executor::dispatch::{Handler, Handlers};
use crate::executor::wire::{
    Bytes, Calls, Deadline, Frame, FrameReader, FrameWriter, Opcode, Secret, Status, WrapperResult, decode, enter,
};
use crate::os::{Arch, Child, lock, stream};

/// How long an executor may take to say hello, and to exit when the session ends.
const STARTUP_AND_EXIT: Duration = Duration::from_secs(10);
/// How long a dying executor may take between closing its socket and having an exit status.
const DYING: Duration = Duration::from_secs(2);

pub struct Connection {
    socket: OwnedFd,
    child: Option<Child>,
    writer: Mutex<FrameWriter>,
    inbox: Mutex<Inbox>,
    changed: Condvar,
    timeout: Mutex<Option<Duration>>,
    ending: OnceLock<(Error, Option<ExitStatus>)>,
    pub handlers: Handlers,
    threads: Mutex<Vec<JoinHandle<()>>>,
    listener: OnceLock<Result<()>>,
    /// A `fork` of the host inherits the socket, but must not speak on it.
    owner: u32,
}

struct Inbox {
    /// Absent while a thread is reading.
    reader: Option<FrameReader>,
    calls: Calls,
    sleepers: usize,
}

/// The executor's first frame.
pub struct Setup {
    pub arch: Arch,
    pub page_size: u64,
    pub bootstrap: Bootstrap,
}

impl Connection {
    pub fn open(launch: &Launch, secret: Option<&Secret>) -> Result<(Arc<Connection>, Setup)> {
        let no_socket = |cause| error!(Io, "cannot make a socket for the executor: {cause}");
        let (socket, far_end) = match launch {
            Launch::Connect(address) => (address.connect(secret, STARTUP_AND_EXIT)?, None),
            Launch::Spawn(program) => {
                UnixStream::pair().map(|(near, far)| (near.into(), Some((program, far)))).map_err(no_socket)?
            }
        };
        let mut reader = FrameReader::new(socket.try_clone().map_err(no_socket)?);
        let writer = Mutex::new(FrameWriter::new(socket.try_clone().map_err(no_socket)?));
        let spawn = |(program, far_end): (&CString, UnixStream)| {
            let argument = CString::new(format!("filedescs={0},{0}", Child::CHANNEL)).unwrap_or_default();
            Child::spawn(program, argument, far_end.as_fd())
                .map_err(|cause| error!(Io, "cannot start the executor {}: {cause}", Quoted(program.as_bytes())))
        };
        let connection = Connection {
            socket,
            child: far_end.map(spawn).transpose()?,
            writer,
            inbox: Mutex::new(Inbox { reader: None, calls: Calls::default(), sleepers: 0 }),
            changed: Condvar::new(),
            timeout: Mutex::default(),
            ending: OnceLock::new(),
            handlers: Handlers::default(),
            threads: Mutex::default(),
            listener: OnceLock::new(),
            owner: std::process::id(),
        };
        let deadline = connection.deadline(Some(STARTUP_AND_EXIT));
        let first = match launch {
            Launch::Connect(_) => enter(&connection.socket, &mut reader, secret, deadline),
            Launch::Spawn(_) => reader.next_frame(deadline),
        };
        let setup = first.and_then(Setup::read).map_err(|failure| connection.fail(failure))?;
        lock(&connection.inbox).reader = Some(reader);
        Ok((Arc::new(connection), setup))
    }

    pub fn process_id(&self) -> Option<i32> {
        self.child.as_ref().map(Child::id)
    }

    /// How a spawned executor ended, if it did so by itself.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.ending.get()?.1
    }

    pub fn set_timeout(&self, timeout: Option<Duration>) {
        *lock(&self.timeout) = timeout;
    }

    pub fn set_handler(self: &Arc<Self>, tag: u64, handler: Option<Handler>) -> Result<()> {
        // The listener is a caller whose call was never sent.
        let listen = |connection: &Arc<Self>| drop(connection.await_result(u64::MAX, connection.deadline(None)));
        self.listener.get_or_init(|| self.spawn(listen)).clone()?;
        self.handlers.set(tag, handler);
        Ok(())
    }

    /// Calls a wrapper function and waits for its result.
    pub fn call(self: &Arc<Self>, function: u64, arguments: &[u8]) -> Result<Vec<u8>> {
        if self.owner != std::process::id() {
            return Err(error!(Disconnected, "the executor belongs to the process that this one was forked from"));
        }
        let deadline = self.deadline(*lock(&self.timeout));
        let sequence = lock(&self.inbox).calls.begin(None)?;
        let sent = self.send(Opcode::Call, sequence, function, arguments, deadline);
        sent.inspect_err(|_| lock(&self.inbox).calls.cancel(sequence))?;
        self.await_result(sequence, deadline)
    }

    /// Hangs up, and waits for a spawned executor to exit and for running handlers to return.
    pub fn close(&self) {
        if self.owner == std::process::id() {
            self.end(error!(Disconnected, "the session has ended"), STARTUP_AND_EXIT);
            while let Some(thread) = { lock(&self.threads).pop() } {
                thread.join().ok();
            }
        }
    }

    fn deadline(&self, timeout: Option<Duration>) -> Deadline<'_> {
        let time = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        Deadline { time, peer_exited: self.child.as_ref().and_then(Child::exited) }
    }

    fn send(&self, opcode: Opcode, sequence: u64, tag: u64, payload: &[u8], deadline: Deadline) -> Result<()> {
        let sent = lock(&self.writer).send((opcode, sequence, tag), payload, || deadline);
        sent.map_err(|failure| if failure.code() == Code::InvalidArgument { failure } else { self.fail(failure) })
    }

    fn await_result(self: &Arc<Self>, sequence: u64, deadline: Deadline) -> Result<Vec<u8>> {
        let mut inbox = lock(&self.inbox);
        loop {
            if let Some(outcome) = inbox.calls.take(sequence) {
                return outcome;
            }
            let time_left = deadline.time_left();
            if let (None, Ok(time_left)) = (&inbox.reader, &time_left) {
                inbox.sleepers += 1;
                let woken = self.changed.wait_timeout(inbox, time_left.unwrap_or(Duration::MAX));
                inbox = woken.unwrap_or_else(PoisonError::into_inner).0;
                inbox.sleepers -= 1;
                continue;
            }
            let mut reader = inbox.reader.take();
            drop(inbox);
            let receive = |reader: &mut FrameReader| self.receive(reader.next_frame(deadline)?);
            if let Err(failure) = time_left.and_then(|_| reader.as_mut().map_or(Ok(()), receive)) {
                self.fail(failure);
            }
            inbox = lock(&self.inbox);
            inbox.reader = inbox.reader.take().or(reader);
            if inbox.sleepers > 0 {
                self.changed.notify_all();
            }
        }
    }

    fn receive(self: &Arc<Self>, frame: Option<Frame>) -> Result<()> {
        let frame = frame.ok_or_else(closed)?;
        match frame.opcode {
            Opcode::Result => lock(&self.inbox).calls.deliver(frame),
            Opcode::Setup => Err(error!(Disconnected, "the executor sent a second setup frame")),
            Opcode::Hangup => Err(match decode(&frame.payload) {
                Some(Status(Err(reason))) => error!(Disconnected, "the executor hung up: {reason}"),
                _ => closed(),
            }),
            Opcode::Call => {
                let answer = move |connection: &Arc<Self>| {
                    let result = catch(|| Ok(connection.handlers.call(frame.tag, &frame.payload)));
                    let result = result.unwrap_or_else(WrapperResult::failure);
                    let deadline = connection.deadline(*lock(&connection.timeout));
                    let reply = |bytes| connection.send(Opcode::Result, frame.sequence, 0, bytes, deadline);
                    // A failure, or a result that is too large, crosses the wire as an empty result.
                    reply(result.get().unwrap_or_default()).or_else(|_| reply(&[])).ok();
                };
                if self.listener.get().is_some() {
                    let caller = lock(&self.inbox).calls.outer_caller(frame.sequence);
                    return self.spawn(move |connection| {
                        if let Some(caller) = caller {
                            caller.stand_in();
                        }
                        answer(connection);
                    });
                }
                answer(self);
                Ok(())
            }
        }
    }

    fn spawn(self: &Arc<Self>, work: impl FnOnce(&Arc<Self>) + Send + 'static) -> Result<()> {
        // Handlers may compile IR, which needs more stack than Rust's default.
        const STACK_SIZE: usize = 8 << 20;
        let connection = self.clone();
        let thread = Builder::new().name("jitney".to_owned()).stack_size(STACK_SIZE).spawn(move || work(&connection));
        let thread = thread.map_err(|cause| error!(OutOfMemory, "cannot start a thread for a handler: {cause}"))?;
        let mut threads = lock(&self.threads);
        threads.retain(|thread| !thread.is_finished());
        threads.push(thread);
        Ok(())
    }

    fn fail(&self, cause: Error) -> Error {
        let grace = if cause.code() == Code::TimedOut { Duration::ZERO } else { DYING };
        self.end(cause, grace)
    }

    /// Ends the connection unless it has ended, and returns why it did.
    fn end(&self, cause: Error, grace: Duration) -> Error {
        let (ending, _) = self.ending.get_or_init(|| {
            stream::shut_down(self.socket.as_fd());
            let status = self.child.as_ref().and_then(|child| child.end(grace));
            let explained = status.filter(|_| cause.code() == Code::Disconnected).map(|status| match status.code() {
                Some(code) => error!(Disconnected, "the executor exited with status {code} ({cause})"),
                None => error!(Disconnected, "the executor was killed by {status}"),
            });
            (explained.unwrap_or(cause), status)
        });
        lock(&self.inbox).calls.ending = Some(ending.clone());
        self.changed.notify_all();
        ending.clone()
    }
}

fn closed() -> Error {
    error!(Disconnected, "the executor closed the connection")
}

impl Setup {
    fn read(frame: Option<Frame>) -> Result<Setup> {
        let frame = frame.ok_or_else(closed)?;
        let setup = decode::<(Bytes, u64, Bootstrap)>(&frame.payload).filter(|_| frame.opcode == Opcode::Setup);
        let (Bytes(triple), page_size, bootstrap) = setup
            .filter(|(_, page_size, _)| page_size.is_power_of_two() && *page_size <= 1 << 20)
            .ok_or_else(|| error!(Disconnected, "the executor's first frame is not a valid setup"))?;
        let arch = Arch::of_triple(&String::from_utf8_lossy(triple)).ok_or_else(|| {
            error!(
                WrongTarget,
                "the executor is for {}, but Jitney links only for x86-64 and AArch64 Linux",
                Quoted(triple)
            )
        })?;
        Ok(Setup { arch, page_size, bootstrap })
    }
}
