//! Waiting on and writing to pipes and sockets, without SIGPIPE.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::time::Duration;

fn checked(returned: isize) -> io::Result<usize> {
    usize::try_from(returned).map_err(|_| io::Error::last_os_error())
}

/// Takes a descriptor that a system call just made.
pub(super) fn owned(returned: i32) -> io::Result<OwnedFd> {
    // SAFETY: the descriptor is new, so nothing else owns it.
    checked(returned as isize).map(|_| unsafe { OwnedFd::from_raw_fd(returned) })
}

/// What to wait for.
#[allow(missing_docs)]
#[derive(Clone, Copy)]
pub enum Direction {
    Read,
    Write,
}

/// How a wait ended.
#[derive(PartialEq, Eq)]
pub enum Readiness {
    /// The stream will not block, perhaps because it has ended.
    Ready,
    /// It would, but the other descriptor became readable.
    Interrupted,
    /// The time ran out, or a signal came.
    NotYet,
}

/// Waits for a stream, or for `interrupt` to become readable.
pub fn wait(
    stream: BorrowedFd,
    direction: Direction,
    interrupt: Option<BorrowedFd>,
    timeout: Option<Duration>,
) -> io::Result<Readiness> {
    let events = if matches!(direction, Direction::Read) { libc::POLLIN } else { libc::POLLOUT };
    let mut watched = [
        libc::pollfd { fd: stream.as_raw_fd(), events, revents: 0 },
        libc::pollfd { fd: interrupt.map_or(-1, |it| it.as_raw_fd()), events: libc::POLLIN, revents: 0 },
    ];
    let milliseconds = timeout.map_or(-1, |it| it.as_micros().div_ceil(1000).try_into().unwrap_or(i32::MAX));
    // SAFETY: the array has two entries.
    match checked(unsafe { libc::poll(watched.as_mut_ptr(), 2, milliseconds) } as isize) {
        Err(cause) if cause.kind() != io::ErrorKind::Interrupted => Err(cause),
        _ if watched[0].revents != 0 => Ok(Readiness::Ready),
        _ if watched[1].revents != 0 => Ok(Readiness::Interrupted),
        _ => Ok(Readiness::NotYet),
    }
}

/// Waits until one of the streams has input or has ended, or a signal comes.
pub fn wait_for_input<'a>(streams: impl Iterator<Item = BorrowedFd<'a>>) -> io::Result<()> {
    let mut watched =
        Vec::from_iter(streams.map(|it| libc::pollfd { fd: it.as_raw_fd(), events: libc::POLLIN, revents: 0 }));
    // SAFETY: the array has that many entries.
    match checked(unsafe { libc::poll(watched.as_mut_ptr(), watched.len() as libc::nfds_t, -1) } as isize) {
        Err(cause) if cause.kind() != io::ErrorKind::Interrupted => Err(cause),
        _ => Ok(()),
    }
}

/// Appends what is there to read, up to the buffer's capacity, without blocking. Zero means the end of the stream.
pub fn read_now(stream: BorrowedFd, buffer: &mut Vec<u8>) -> io::Result<usize> {
    let room = buffer.spare_capacity_mut();
    let room = libc::iovec { iov_base: room.as_mut_ptr().cast(), iov_len: room.len() };
    // SAFETY: the room is writable.
    let read = |flags| checked(unsafe { libc::preadv2(stream.as_raw_fd(), &room, 1, -1, flags) });
    let count = match read(libc::RWF_NOWAIT) {
        Err(cause) if is_unsupported(&cause) => ready_now(stream, Direction::Read).and_then(|()| read(0)),
        outcome => outcome,
    }?;
    // SAFETY: that many bytes were just written.
    unsafe { buffer.set_len(buffer.len() + count) };
    Ok(count)
}

fn is_unsupported(cause: &io::Error) -> bool {
    matches!(cause.raw_os_error(), Some(libc::EOPNOTSUPP | libc::ENOTSOCK))
}

fn ready_now(stream: BorrowedFd, direction: Direction) -> io::Result<()> {
    match wait(stream, direction, None, Some(Duration::ZERO))? {
        Readiness::Ready => Ok(()),
        _ => Err(io::ErrorKind::WouldBlock.into()),
    }
}

/// The ways to write with neither blocking nor SIGPIPE, cheapest first. Each stream finds the first that it supports.
#[derive(Clone, Copy, Default)]
pub enum Writing {
    /// Sockets have flags for both.
    #[default]
    Socket,
    /// So do pipes, on recent kernels.
    Flags,
    /// Otherwise the signal is blocked and consumed, and no more is written than a ready pipe is sure to take.
    Masked,
}

impl Writing {
    /// Writes some of the bytes.
    pub fn write_now(&mut self, stream: BorrowedFd, bytes: &[u8]) -> io::Result<usize> {
        const RWF_NOSIGNAL: i32 = 0x100;
        let all = libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
        let descriptor = stream.as_raw_fd();
        // SAFETY: the bytes are readable.
        let (written, next) = unsafe {
            match self {
                Writing::Socket => (
                    libc::send(descriptor, all.iov_base, all.iov_len, libc::MSG_NOSIGNAL | libc::MSG_DONTWAIT),
                    Writing::Flags,
                ),
                Writing::Flags => {
                    (libc::pwritev2(descriptor, &all, 1, -1, RWF_NOSIGNAL | libc::RWF_NOWAIT), Writing::Masked)
                }
                Writing::Masked => return write_masked(stream, &bytes[..bytes.len().min(libc::PIPE_BUF)]),
            }
        };
        match checked(written) {
            Err(cause) if is_unsupported(&cause) => {
                *self = next;
                self.write_now(stream, bytes)
            }
            outcome => outcome,
        }
    }
}

fn write_masked(stream: BorrowedFd, bytes: &[u8]) -> io::Result<usize> {
    ready_now(stream, Direction::Write)?;
    // SAFETY: the sets are initialized before use, the bytes are readable, and the mask is put back.
    unsafe {
        let mut pipe = std::mem::zeroed();
        let mut previous = std::mem::zeroed();
        libc::sigemptyset(&mut pipe);
        libc::sigaddset(&mut pipe, libc::SIGPIPE);
        libc::pthread_sigmask(libc::SIG_BLOCK, &pipe, &mut previous);
        let written = checked(libc::write(stream.as_raw_fd(), bytes.as_ptr().cast(), bytes.len()));
        if written.is_err() && libc::sigismember(&previous, libc::SIGPIPE) == 0 {
            libc::sigtimedwait(&pipe, std::ptr::null_mut(), &libc::timespec { tv_sec: 0, tv_nsec: 0 });
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &previous, std::ptr::null_mut());
        written
    }
}

/// Ends both directions of a socket, which wakes every thread that waits on it.
pub fn shut_down(socket: BorrowedFd) {
    // SAFETY: no preconditions.
    unsafe { libc::shutdown(socket.as_raw_fd(), libc::SHUT_RDWR) };
}

/// A copy of a descriptor that programs started later do not inherit.
pub fn duplicate(descriptor: i32) -> io::Result<OwnedFd> {
    // SAFETY: a bad descriptor is an error.
    owned(unsafe { libc::fcntl(descriptor, libc::F_DUPFD_CLOEXEC, 3) })
}

/// Moves a descriptor above the numbers that a program expects to be free, if the process's limit allows.
pub fn set_aside(descriptor: OwnedFd) -> OwnedFd {
    const LOWEST: i32 = 240;
    // SAFETY: the descriptor is open.
    owned(unsafe { libc::fcntl(descriptor.as_raw_fd(), libc::F_DUPFD_CLOEXEC, LOWEST) }).unwrap_or(descriptor)
}

/// Wakes one sleeper when a stream has input, but only while armed. Arming and disarming wake nobody.
pub struct Alarm {
    epoll: OwnedFd,
    stream: OwnedFd,
    end: OwnedFd,
}

impl Alarm {
    /// A disarmed alarm. Regular files cannot have one.
    pub fn new(stream: BorrowedFd) -> io::Result<Alarm> {
        // SAFETY: no preconditions.
        let (epoll, end) =
            unsafe { (owned(libc::epoll_create1(libc::EPOLL_CLOEXEC))?, owned(libc::eventfd(0, libc::EFD_CLOEXEC))?) };
        let [epoll, stream, end] = [epoll, stream.try_clone_to_owned()?, end].map(set_aside);
        let alarm = Alarm { epoll, stream, end };
        alarm.control(libc::EPOLL_CTL_ADD, &alarm.stream, libc::EPOLLONESHOT)?;
        alarm.control(libc::EPOLL_CTL_ADD, &alarm.end, libc::EPOLLIN)?;
        Ok(alarm)
    }

    /// Going off disarms it too.
    pub fn set(&self, is_armed: bool) -> io::Result<()> {
        self.control(libc::EPOLL_CTL_MOD, &self.stream, libc::EPOLLONESHOT | if is_armed { libc::EPOLLIN } else { 0 })
    }

    /// Sleeps until it goes off or is ended. May also return for no reason.
    pub fn sleep(&self) {
        // SAFETY: there is room for one event.
        unsafe { libc::epoll_wait(self.epoll.as_raw_fd(), &mut libc::epoll_event { events: 0, u64: 0 }, 1, -1) };
    }

    /// Wakes every sleeper, now and in future.
    pub fn end(&self) {
        // SAFETY: no preconditions.
        unsafe { libc::eventfd_write(self.end.as_raw_fd(), 1) };
    }

    fn control(&self, operation: i32, watched: &OwnedFd, events: i32) -> io::Result<()> {
        let mut event = libc::epoll_event { events: events as u32, u64: 0 };
        // SAFETY: both descriptors are open.
        checked(unsafe { libc::epoll_ctl(self.epoll.as_raw_fd(), operation, watched.as_raw_fd(), &mut event) } as isize)
            .map(drop)
    }
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsFd;

    use super::*;

    #[test]
    fn no_way_of_writing_to_a_pipe_blocks_or_signals() {
        // SAFETY: it undoes the Rust runtime's ignoring of the signal, which would make the test pass regardless.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
        for mut writing in [Writing::default(), Writing::Masked] {
            let (reader, writer) = io::pipe().unwrap();
            let mut write = || writing.write_now(writer.as_fd(), &[0; 10_000]).err().map(|cause| cause.kind());
            assert_eq!(std::iter::repeat_with(&mut write).flatten().next(), Some(io::ErrorKind::WouldBlock));
            drop(reader);
            assert_eq!(write(), Some(io::ErrorKind::BrokenPipe));
        }
    }
}
