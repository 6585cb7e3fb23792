//! Frames on a stream: four 64-bit words (total size, opcode, sequence number, tag), then the payload.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use super::{Encode, decode};
use crate::error::{Error, Result, error};
use crate::os::stream::{self, Direction, Readiness, Writing};

const HEADER_SIZE: usize = 32;
/// The most bytes in a frame, in either direction.
pub const LARGEST_FRAME: u64 = 1 << 30;
/// The buffer that is kept between frames.
const BUFFER_SIZE: usize = 16 << 10;
/// Waking a sleeping CPU can take longer than a whole call, so a reader whose last wait was this short polls first.
const SPIN: Duration = Duration::from_micros(100);

/// The kind of a frame.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Opcode {
    /// The executor's first frame: triple, page size, bootstrap values and symbols.
    Setup,
    /// Ends the connection. From an executor, it carries an error.
    Hangup,
    /// Answers the call with the same sequence number.
    Result,
    /// Its tag is a wrapper function in the executor, or names a handler in the controller.
    Call,
}

/// A frame's opcode, sequence number and tag.
pub type Header = (Opcode, u64, u64);

/// A frame that was received.
#[allow(missing_docs)]
pub struct Frame {
    pub opcode: Opcode,
    pub sequence: u64,
    pub tag: u64,
    pub payload: Vec<u8>,
}

/// When to give up on a stream.
#[derive(Clone, Copy, Default)]
pub struct Deadline<'a> {
    /// After this, the error is [`crate::error::Code::TimedOut`].
    pub time: Option<Instant>,
    /// Becomes readable when the peer is dead, even if its children keep the stream open.
    pub peer_exited: Option<BorrowedFd<'a>>,
}

impl Deadline<'_> {
    /// The time until the deadline, or an error if it has passed.
    pub fn time_left(&self) -> Result<Option<Duration>> {
        let left = self.time.map(|time| time.checked_duration_since(Instant::now()));
        left.map(|left| left.ok_or_else(|| error!(TimedOut, "the executor did not answer before the deadline")))
            .transpose()
    }

    fn wait(&self, stream: BorrowedFd, direction: Direction) -> Result<()> {
        loop {
            match stream::wait(stream, direction, self.peer_exited, self.time_left()?).map_err(broken)? {
                Readiness::Ready => return Ok(()),
                Readiness::Interrupted => return Err(broken(ErrorKind::BrokenPipe.into())),
                Readiness::NotYet => {}
            }
        }
    }
}

fn broken(cause: io::Error) -> Error {
    error!(Disconnected, "the connection failed: {cause}")
}

fn is_transient(cause: &io::Error) -> bool {
    matches!(cause.kind(), ErrorKind::Interrupted | ErrorKind::WouldBlock)
}

/// The receiving half of a connection.
pub struct FrameReader {
    stream: OwnedFd,
    buffer: Vec<u8>,
    spins: bool,
}

impl FrameReader {
    /// Reads from a pipe, socket or file.
    pub fn new(stream: OwnedFd) -> FrameReader {
        FrameReader { stream, buffer: Vec::new(), spins: false }
    }

    /// Whether part of the next frame has been read already, so that waiting on the stream would miss it.
    pub fn has_buffered_input(&self) -> bool {
        !self.buffer.is_empty()
    }

    /// The next frame, or `None` if the stream ends between frames.
    pub fn next_frame(&mut self, deadline: Deadline) -> Result<Option<Frame>> {
        let malformed = |what: std::fmt::Arguments| error!(Disconnected, "the peer sent {what}");
        let header = self.fill(HEADER_SIZE, deadline)?.then(|| decode::<(u64, u64, u64, u64)>(&self.buffer));
        let Some((size, opcode, sequence, tag)) = header.flatten() else {
            return if self.buffer.is_empty() { Ok(None) } else { Err(malformed(format_args!("a truncated frame"))) };
        };
        if !(HEADER_SIZE as u64..=LARGEST_FRAME).contains(&size) {
            return Err(malformed(format_args!(
                "a frame of {size} bytes; the limits are {HEADER_SIZE} and {LARGEST_FRAME}"
            )));
        }
        let opcode = *[Opcode::Setup, Opcode::Hangup, Opcode::Result, Opcode::Call]
            .get(opcode as usize)
            .ok_or_else(|| malformed(format_args!("the unknown opcode {opcode}")))?;
        if !self.fill(size as usize, deadline)? {
            return Err(malformed(format_args!("a truncated frame")));
        }
        let payload = self.buffer.drain(..size as usize).as_slice()[HEADER_SIZE..].to_vec();
        self.buffer.shrink_to(BUFFER_SIZE);
        Ok(Some(Frame { opcode, sequence, tag, payload }))
    }

    /// Reads until there are `size` bytes, unless the stream ends. The buffer grows only as bytes arrive.
    fn fill(&mut self, size: usize, deadline: Deadline) -> Result<bool> {
        while self.buffer.len() < size {
            if self.buffer.len() == self.buffer.capacity() {
                self.buffer.try_reserve(BUFFER_SIZE).map_err(|cause| broken(cause.into()))?;
            }
            if self.read(deadline)? == 0 {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn read(&mut self, deadline: Deadline) -> Result<usize> {
        let start = Instant::now();
        loop {
            match stream::read_now(self.stream.as_fd(), &mut self.buffer) {
                Ok(count) => return Ok(count),
                Err(cause) if cause.kind() == ErrorKind::ConnectionReset => return Ok(0),
                Err(cause) if !is_transient(&cause) => return Err(broken(cause)),
                // The peer may need this very CPU.
                Err(_) if self.spins && start.elapsed() < SPIN => std::thread::yield_now(),
                Err(_) => {
                    deadline.wait(self.stream.as_fd(), Direction::Read)?;
                    self.spins = start.elapsed() < SPIN;
                }
            }
        }
    }
}

/// The sending half of a connection.
pub struct FrameWriter {
    stream: OwnedFd,
    writing: Writing,
}

impl FrameWriter {
    /// Writes to a pipe, socket or file.
    pub fn new(stream: OwnedFd) -> FrameWriter {
        FrameWriter { stream, writing: Writing::default() }
    }

    /// Whether a payload is within the limit.
    pub fn fits(payload: &[u8]) -> bool {
        (HEADER_SIZE + payload.len()) as u64 <= LARGEST_FRAME
    }

    /// Sends a frame. Whenever the stream is full, `when_full` says how long to wait.
    /// A frame that is too large is refused with nothing sent, as an invalid argument.
    pub fn send<'a>(
        &mut self,
        (opcode, sequence, tag): Header,
        payload: &[u8],
        mut when_full: impl FnMut() -> Deadline<'a>,
    ) -> Result<()> {
        let size = (HEADER_SIZE + payload.len()) as u64;
        if !FrameWriter::fits(payload) {
            return Err(error!(InvalidArgument, "a message of {size} bytes is over the limit of {LARGEST_FRAME}"));
        }
        // A small frame goes in one write, so that the peer wakes once; a large one is not copied.
        let (head, rest) = payload.split_at(payload.len().min(BUFFER_SIZE));
        let mut first = Vec::with_capacity(HEADER_SIZE + head.len());
        (size, opcode as u64, sequence, tag).encode(&mut first);
        first.extend_from_slice(head);
        for mut bytes in [&first, rest] {
            while !bytes.is_empty() {
                match self.writing.write_now(self.stream.as_fd(), bytes) {
                    Ok(count) => bytes = &bytes[count..],
                    Err(cause) if is_transient(&cause) => when_full().wait(self.stream.as_fd(), Direction::Write)?,
                    Err(cause) => return Err(broken(cause)),
                }
            }
        }
        Ok(())
    }
}
