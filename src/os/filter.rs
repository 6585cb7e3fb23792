//! Runs a program that reads all its input and then writes its output, within a budget.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::net::Shutdown;
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

/// What a program may take.
#[derive(Clone, Copy)]
pub struct Budget {
    /// From its start to its end.
    pub time: Duration,
    /// Of heap and other private, writable memory.
    pub bytes: u64,
}

/// How it ended.
pub enum Ending {
    /// Also if the host reaped it first, so that nobody knows.
    Fine,
    /// By itself, or for having too much output.
    Failed(ExitStatus),
    /// It was killed at the deadline.
    Late,
}

/// What came of a run.
pub struct Filtered {
    /// How it ended.
    pub ending: Ending,
    /// Its standard output, cut a little after the most that was wanted.
    pub output: Vec<u8>,
    /// The start of its standard error.
    pub complaints: Vec<u8>,
}

/// The program is always reaped.
pub fn run_filter(mut command: Command, input: &[u8], budget: Budget, most: u64) -> io::Result<Filtered> {
    // Unlike a pipe, a socket has timeouts and need not raise SIGPIPE.
    let ((near, far), start) = (UnixStream::pair()?, Instant::now());
    let mut log =
        super::file::temporary_files().flatten().next().ok_or_else(|| io::Error::other("no temporary file"))?;
    command.stdin(OwnedFd::from(far.try_clone()?)).stdout(OwnedFd::from(far)).stderr(log.try_clone()?);
    let mut child = command.spawn()?;
    drop(command);

    let mut output = Vec::new();
    let time_left = || budget.time.saturating_sub(start.elapsed());
    // It does no work before it has its input, so the limits are in time.
    let exchanged =
        restrict(child.id(), budget).and_then(|()| exchange(near, &mut child, input, (&mut output, most), time_left));
    let is_wanted = exchanged.is_ok() && output.len() as u64 <= most;
    let is_late = time_left().is_zero();
    let has_exited =
        super::background::wait_until(if is_wanted { time_left() } else { Duration::ZERO }, || has_exited(&mut child));
    if !has_exited {
        child.kill().ok();
    }
    let ending = match (child.wait(), exchanged?) {
        _ if is_wanted && (is_late || !has_exited) => Ending::Late,
        (Ok(status), ()) if !status.success() => Ending::Failed(status),
        _ => Ending::Fine,
    };
    let mut complaints = Vec::new();
    log.rewind().and_then(|()| log.take(64 << 10).read_to_end(&mut complaints))?;
    Ok(Filtered { ending, output, complaints })
}

/// An exit status, and a message for standard error.
type Complaint = (i32, String);

/// A filter that is a copy of this process. `work` gives its output.
///
/// It may wait for ever for a lock that another thread held, which the deadline then ends.
pub fn forked_filter(work: fn(&[u8]) -> Result<Vec<u8>, Complaint>) -> Command {
    let serve = move || {
        // SAFETY: the child never returns to the host's code, so it has no use for the host's handlers and descriptors.
        // One of those tells the parent, by closing, that the child has started.
        unsafe {
            (1..libc::SIGRTMAX()).for_each(|signal| _ = libc::signal(signal, libc::SIG_DFL));
            if libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) != 0 {
                (3..super::resource_limit(libc::RLIMIT_NOFILE).min(1 << 20) as i32).for_each(|it| _ = libc::close(it));
            }
            let ([mut stdin, mut stdout, mut stderr], mut input) =
                ([0, 1, 2].map(|it| File::from_raw_fd(it)), Vec::new());
            let status = stdin.read_to_end(&mut input).and_then(|_| match work(&input) {
                Ok(output) => stdout.write_all(&output).map(|()| 0),
                Err((status, complaint)) => stderr.write_all(complaint.as_bytes()).map(|()| status),
            });
            libc::_exit(status.unwrap_or(1))
        }
    };
    let mut command = Command::new("fork");
    // SAFETY: the C library makes its allocator usable after a `fork`, and the parent does not depend on the rest.
    unsafe { command.pre_exec(serve) };
    command
}

/// What this process has of the memory that a [`Budget`] counts.
pub fn private_bytes() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let kib = status.lines().find_map(|line| line.strip_prefix("VmData:")?.split_whitespace().next()?.parse().ok());
    kib.map_or(u64::MAX, |kib: u64| kib << 10)
}

fn has_exited(child: &mut Child) -> bool {
    !matches!(child.try_wait(), Ok(None))
}

/// Ends early if the time is up.
fn exchange(
    mut socket: UnixStream,
    child: &mut Child,
    mut input: &[u8],
    (output, most): (&mut Vec<u8>, u64),
    time_left: impl Fn() -> Duration,
) -> io::Result<()> {
    // A process that the host forked may hold the child's end open, so its exit has to be looked for.
    const POLL_INTERVAL: Option<Duration> = Some(Duration::from_millis(20));
    socket.set_write_timeout(POLL_INTERVAL).and_then(|()| socket.set_read_timeout(POLL_INTERVAL))?;
    // `None` if there is no more to transfer.
    let mut attempt = |transfer: &mut dyn FnMut() -> io::Result<usize>| {
        if time_left().is_zero() {
            return Ok(None);
        }
        let had_exited = has_exited(child);
        let outcome = transfer();
        match outcome.as_ref().map_err(io::Error::kind) {
            Ok(0) | Err(ErrorKind::BrokenPipe | ErrorKind::ConnectionReset) => Ok(None),
            Err(ErrorKind::WouldBlock) if had_exited => Ok(None),
            Err(ErrorKind::WouldBlock | ErrorKind::Interrupted) => Ok(Some(0)),
            _ => outcome.map(Some),
        }
    };
    while !input.is_empty()
        && let Some(count) = attempt(&mut || socket.write(input))?
    {
        input = &input[count..];
    }
    socket.shutdown(Shutdown::Write)?;
    let mut piece = vec![0; 64 << 10];
    while output.len() as u64 <= most
        && let Some(count) = attempt(&mut || socket.read(&mut piece))?
    {
        output.try_reserve(count)?;
        output.extend_from_slice(&piece[..count]);
    }
    Ok(())
}

/// The limit on CPU time ends a program whose parent has died.
fn restrict(process: u32, budget: Budget) -> io::Result<()> {
    let seconds = budget.time.as_secs().saturating_add(2);
    for (resource, most) in [(libc::RLIMIT_DATA, budget.bytes), (libc::RLIMIT_CPU, seconds), (libc::RLIMIT_CORE, 0)] {
        let most = most.min(super::resource_limit(resource));
        let limit = libc::rlimit { rlim_cur: most, rlim_max: most };
        // SAFETY: `limit` is readable.
        if unsafe { libc::prlimit(process as libc::pid_t, resource, &limit, std::ptr::null_mut()) } != 0 {
            return Err(io::Error::last_os_error());
        }
    }
    Ok(())
}
