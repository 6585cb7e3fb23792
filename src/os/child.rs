//! A child process that is always reaped.

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use super::stream::{self, Direction};

/// A running program. Call [`Child::end`] before dropping it.
pub struct Child {
    id: libc::pid_t,
    /// Readable once it has exited. Old kernels and some sandboxes have no such descriptor.
    exited: Option<OwnedFd>,
}

impl Child {
    /// The descriptor that the child finds its channel under.
    pub const CHANNEL: i32 = 3;

    /// Starts a program, found as a shell would, with one argument and default signal handling.
    /// This is `posix_spawn`: a `fork` would copy a large host's page tables.
    pub fn spawn(program: &CStr, argument: CString, channel: BorrowedFd) -> io::Result<Child> {
        let arguments = [program.as_ptr().cast_mut(), argument.as_ptr().cast_mut(), std::ptr::null_mut()];
        let mut id = 0;
        // SAFETY: each structure is initialized before use and destroyed after, and the strings outlive the call.
        let failure = unsafe {
            let (mut actions, mut attributes, mut signals) =
                (std::mem::zeroed(), std::mem::zeroed(), std::mem::zeroed());
            libc::posix_spawn_file_actions_init(&mut actions);
            libc::posix_spawn_file_actions_adddup2(&mut actions, channel.as_raw_fd(), Self::CHANNEL);
            libc::posix_spawnattr_init(&mut attributes);
            libc::sigemptyset(&mut signals);
            libc::posix_spawnattr_setsigmask(&mut attributes, &signals);
            libc::sigfillset(&mut signals);
            libc::posix_spawnattr_setsigdefault(&mut attributes, &signals);
            libc::posix_spawnattr_setflags(
                &mut attributes,
                (libc::POSIX_SPAWN_SETSIGMASK | libc::POSIX_SPAWN_SETSIGDEF) as _,
            );
            let failure = libc::posix_spawnp(
                &mut id,
                program.as_ptr(),
                &actions,
                &attributes,
                arguments.as_ptr(),
                super::environment(),
            );
            libc::posix_spawnattr_destroy(&mut attributes);
            libc::posix_spawn_file_actions_destroy(&mut actions);
            failure
        };
        if failure != 0 {
            return Err(io::Error::from_raw_os_error(failure));
        }
        // SAFETY: no preconditions.
        Ok(Child { id, exited: stream::owned(unsafe { libc::syscall(libc::SYS_pidfd_open, id, 0) } as i32).ok() })
    }

    /// Its process ID.
    pub fn id(&self) -> i32 {
        self.id
    }

    /// A descriptor that becomes readable when it exits.
    pub fn exited(&self) -> Option<BorrowedFd<'_>> {
        self.exited.as_ref().map(AsFd::as_fd)
    }

    /// Gives it some time to exit, kills it otherwise, and reaps it. Call this once.
    /// Returns how it ended by itself, unless it did not or the host reaped it first.
    pub fn end(&self, grace: Duration) -> Option<ExitStatus> {
        let start = Instant::now();
        loop {
            match self.reap(libc::WNOHANG) {
                Ok(None) => {}
                ended => return ended.ok().flatten(),
            }
            let Some(left) = grace.checked_sub(start.elapsed()) else { break };
            if self.exited().is_none_or(|exited| stream::wait(exited, Direction::Read, None, Some(left)).is_err()) {
                std::thread::sleep(Duration::from_millis(1));
            }
        }
        // SAFETY: the process is not reaped, so its ID is still its own.
        unsafe { libc::kill(self.id, libc::SIGKILL) };
        while self.reap(0).is_err_and(|cause| cause.kind() == io::ErrorKind::Interrupted) {}
        None
    }

    fn reap(&self, flags: i32) -> io::Result<Option<ExitStatus>> {
        let mut status = 0;
        // SAFETY: `status` is writable.
        match unsafe { libc::waitpid(self.id, &mut status, flags) } {
            -1 => Err(io::Error::last_os_error()),
            0 => Ok(None),
            _ => Ok(Some(ExitStatus::from_raw(status))),
        }
    }
}
