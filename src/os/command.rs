//! Runs a user's command so that neither it nor whoever started this process can tell that anything is in between.
//!
//! `std::process::Command` will not do, since it changes how the program handles `SIGPIPE`.

use std::ffi::{CString, c_char, c_int};
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

/// A program, which is found as a shell would, with its arguments and its environment.
pub struct Command {
    /// The first is the program.
    pub arguments: Vec<CString>,
    /// Each is `NAME=value`.
    pub environment: Vec<CString>,
}

fn pointers(strings: &[CString]) -> Vec<*const c_char> {
    strings.iter().map(|it| it.as_ptr()).chain([std::ptr::null()]).collect()
}

impl Command {
    /// Replaces this process. It returns only if that fails.
    pub fn exec(&self) -> io::Error {
        let Some(program) = self.arguments.first() else { return io::ErrorKind::NotFound.into() };
        let (arguments, environment) = (pointers(&self.arguments), pointers(&self.environment));
        // SAFETY: both are lists of C strings that end with null.
        unsafe { libc::execvpe(program.as_ptr(), arguments.as_ptr(), environment.as_ptr()) };
        io::Error::last_os_error()
    }

    /// Runs it as a child, passes signals on to it, and waits for its end. Every signal is blocked from then on.
    /// If it cannot be started, the child exits with what `on_failure` gives. This process must have one thread.
    pub fn supervise(&self, on_failure: impl FnOnce(io::Error) -> c_int) -> io::Result<ExitStatus> {
        // SAFETY: any bytes are a set of signals. With one thread, the child of `fork` may do anything.
        unsafe {
            let (mut all, mut inherited_mask) = (std::mem::zeroed(), std::mem::zeroed());
            libc::sigfillset(&mut all);
            libc::sigprocmask(libc::SIG_BLOCK, &all, &mut inherited_mask);
            // If it were ignored, there would be no status to wait for.
            let inherited_action = libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            let parent = libc::getpid();
            match libc::fork() {
                -1 => Err(io::Error::last_os_error()),
                0 => {
                    // SIGKILL cannot be passed on.
                    libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                    if libc::getppid() != parent {
                        libc::raise(libc::SIGKILL);
                    }
                    libc::signal(libc::SIGCHLD, inherited_action);
                    libc::sigprocmask(libc::SIG_SETMASK, &inherited_mask, std::ptr::null_mut());
                    libc::_exit(on_failure(self.exec()))
                }
                child => {
                    // Whoever reads the program's output, or writes its input, must see it close them.
                    libc::close(libc::STDIN_FILENO);
                    libc::close(libc::STDOUT_FILENO);
                    pass_signals_on(child, &all)
                }
            }
        }
    }
}

fn pass_signals_on(child: libc::pid_t, blocked: &libc::sigset_t) -> io::Result<ExitStatus> {
    loop {
        // SAFETY: both results are writable, and the child's ID is its own until it is reaped.
        unsafe {
            let (mut about, mut status) = (std::mem::zeroed::<libc::siginfo_t>(), 0);
            let signal = libc::sigwaitinfo(blocked, &mut about);
            if signal > 0 && is_for_child(signal, &about, child) {
                libc::kill(child, signal);
            }
            match libc::waitpid(child, &mut status, libc::WNOHANG | libc::WUNTRACED) {
                -1 => return Err(io::Error::last_os_error()),
                0 => {}
                _ if !libc::WIFSTOPPED(status) => return Ok(ExitStatus::from_raw(status)),
                // Whoever sent that to the child alone will continue it alone.
                _ if libc::WSTOPSIG(status) == libc::SIGSTOP => {}
                // A shell must see its job stop.
                _ => _ = libc::raise(libc::SIGSTOP),
            }
        }
    }
}

/// What a terminal sends has reached the child too, but for the hang-up that a session's leader gets.
fn is_for_child(signal: c_int, about: &libc::siginfo_t, child: libc::pid_t) -> bool {
    // SAFETY: a signal from a process says which.
    unsafe {
        match about.si_code {
            ..=0 => about.si_pid() != child,
            _ => signal == libc::SIGALRM || signal == libc::SIGHUP && libc::getsid(0) == libc::getpid(),
        }
    }
}

/// Dies of the signal that another process died of, or else gives its exit code.
pub fn end_as(status: ExitStatus) -> c_int {
    let Some(signal) = status.signal() else { return status.code().unwrap_or_default() };
    // SAFETY: any bytes are a set of signals, and no handler is installed.
    unsafe {
        // The core dump is the other's.
        libc::prctl(libc::PR_SET_DUMPABLE, 0);
        let mut only = std::mem::zeroed();
        libc::sigaddset(&mut only, signal);
        libc::signal(signal, libc::SIG_DFL);
        libc::sigprocmask(libc::SIG_UNBLOCK, &only, std::ptr::null_mut());
        libc::raise(signal);
    }
    // The first process of a container ignores it.
    128 + signal
}
