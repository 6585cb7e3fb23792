//! Runs a program that the host cannot notice: not in `wait`, by `SIGCHLD` or among its descriptors.
//!
//! A child that is made with no exit signal is hidden from `wait`, but `execve` gives it the signal back. And the child
//! of a child that has exited comes back to a host that is a subreaper, or a container's first process. So between the
//! host and the program stands a *keeper*, which has no exit signal, never calls `execve`, and outlives the program.
//!
//! ```text
//! host ── clone ──▶ keeper ── vfork, execve ──▶ program
//! ```
//!
//! The keeper shares the host's memory, since a copy would be slow to make and would hold on to every page. It has no
//! thread-local storage of its own, not even `errno`, and so only makes raw system calls. It kills the program when it
//! gets `SIGTERM`, which the kernel sends when the thread that made it ends, in whatever way.
//!
//! That thread has a table of descriptors to itself. So the host cannot close ours or find a number taken, and neither
//! its forks nor the program inherit anything.

use std::ffi::{CString, c_char};
use std::fs::File;
use std::io;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicI32, Ordering};

use super::background::run_between_forks;
use super::cpu::raw_calls::{clone_onto, system_call};
use super::{bystanders, loaded_libraries, stream};

const STACK_SIZE: usize = 32 << 10;
const CANNOT_RUN: usize = 127;

/// A running program, which is killed and reaped on drop. It has its channel as standard input, and no other file.
pub struct HiddenChild<'a> {
    keeper: Option<libc::pid_t>,
    /// From a box. The keeper uses it for as long as it lives.
    plan: *mut Plan,
    thread: PhantomData<&'a OwnDescriptors>,
}

/// Shows that this thread has a table of descriptors to itself, and takes no signal.
pub struct OwnDescriptors(PhantomData<*const ()>);

/// What the keeper needs, made beforehand.
struct Plan {
    host: usize,
    keeper: AtomicI32,
    /// The path is the first argument. Each list ends with null.
    arguments: Vec<*const c_char>,
    environment: Vec<*const c_char>,
    near_end: usize,
    /// The program's, as `wait` gives it.
    status: AtomicI32,
    stacks: [MaybeUninit<[u128; STACK_SIZE / 16]>; 2],
}

/// Runs `work` on a thread that can start such programs, unless the system does not allow that.
///
/// The calling thread waits, so that the other is never the process's last, which would call `exit` with no files.
pub fn with_own_descriptors<T: Send>(work: impl FnOnce(&OwnDescriptors) -> T + Send) -> Option<T> {
    if is_under_valgrind() {
        return None;
    }
    let work = || (leave_descriptors() && !has_confined_itself()).then(|| work(&OwnDescriptors(PhantomData)));
    std::thread::scope(|scope| {
        let thread = bystanders::spawn_with(|builder, presence| builder.spawn_scoped(scope, || presence.during(work)));
        thread.ok()?.join().ok()?
    })
}

/// Whether nothing is known that keeps this process from starting such programs.
pub fn allows_hidden_children() -> bool {
    !is_under_valgrind() && !has_confined_itself()
}

/// That ends the process at a `clone` of this kind.
fn is_under_valgrind() -> bool {
    run_between_forks(loaded_libraries).iter().any(|path| path.to_string_lossy().contains("/vgpreload_"))
}

/// A seccomp filter may answer `clone` by killing the process, and cannot be asked whether it will. One that was there
/// before this program, such as a container's, has let another start it.
fn has_confined_itself() -> bool {
    let program = |process: &str| std::fs::read_link(format!("/proc/{process}/exe")).ok();
    let parent = |process: &String| status_field(process, "PPid:").map(|parent| parent.max(1).to_string());
    let own = || "thread-self".to_owned();
    // Those between are forks of this program.
    let is_starter = |process: &String| process == "1" || program(process) != program(&own());
    let filters = |process: String| status_field(&process, "Seccomp_filters:");
    let has_no_more =
        || Some(filters(own())? <= filters(std::iter::successors(Some(own()), parent).find(is_starter)?)?);
    // SAFETY: no preconditions.
    let mode = unsafe { libc::prctl(libc::PR_GET_SECCOMP) };
    mode != 0 && has_no_more() != Some(true)
}

fn status_field(process: &str, name: &str) -> Option<u32> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    status.lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok())
}

/// Gives this thread an empty table.
fn leave_descriptors() -> bool {
    // SAFETY: the thread is new, and only its own copies are closed.
    unsafe {
        if libc::syscall(libc::SYS_close_range, 0, u32::MAX, libc::CLOSE_RANGE_UNSHARE) == 0 {
            return true;
        }
        // That came with Linux 5.9.
        if libc::unshare(libc::CLONE_FILES) != 0 {
            return false;
        }
        let Ok(open) = std::fs::read_dir("/proc/thread-self/fd") else { return false };
        let numbers: Vec<i32> = open.flatten().filter_map(|it| it.file_name().to_str()?.parse().ok()).collect();
        numbers.into_iter().for_each(|number| _ = libc::close(number));
    }
    true
}

impl<'a> HiddenChild<'a> {
    /// Starts the program at `arguments[0]`, and gives the other end of its channel. If the program cannot be run, the
    /// channel ends at once. The thread must have no descriptor open.
    pub fn spawn(
        _thread: &'a OwnDescriptors,
        arguments: &'a [CString],
        environment: &'a [CString],
    ) -> io::Result<(HiddenChild<'a>, OwnedFd)> {
        // Each new descriptor has the lowest free number.
        let (far_end, near_end) = UnixStream::pair()?;
        let near_end = stream::duplicate(OwnedFd::from(near_end).as_raw_fd())?;
        let discard = || File::options().write(true).open("/dev/null").map(OwnedFd::from);
        let standard = [far_end.into(), discard()?, discard()?];
        for (descriptor, number) in standard.iter().zip(0..) {
            // SAFETY: it is open.
            if descriptor.as_raw_fd() != number || unsafe { libc::fcntl(number, libc::F_SETFD, 0) } != 0 {
                return Err(io::Error::other("a standard descriptor is taken"));
            }
        }
        let pointers = |strings: &[CString]| strings.iter().map(|it| it.as_ptr()).chain([std::ptr::null()]).collect();
        let plan = Box::into_raw(Box::new(Plan {
            host: std::process::id() as usize,
            keeper: AtomicI32::new(0),
            arguments: pointers(arguments),
            environment: pointers(environment),
            near_end: near_end.as_raw_fd() as usize,
            status: AtomicI32::new((CANNOT_RUN as i32) << 8),
            stacks: [MaybeUninit::uninit(); 2],
        }));
        let mut child = HiddenChild { keeper: None, plan, thread: PhantomData };
        // A debugger would take it for a thread.
        let flags = libc::CLONE_VM | libc::CLONE_UNTRACED;
        // SAFETY: the plan stays until the keeper is reaped, and the keeper inherits a mask of all signals.
        match unsafe { clone_onto(flags, stack_top(plan, 0), keep, plan) } {
            failure @ ..0 => return Err(io::Error::from_raw_os_error(-failure as i32)),
            keeper => child.keeper = Some(keeper as libc::pid_t),
        }
        Ok((child, near_end))
    }

    /// Kills it unless it has ended, and says how it did.
    pub fn end(&mut self) -> ExitStatus {
        // SAFETY: a keeper that is not reaped still has its ID. No signal can interrupt this thread.
        unsafe {
            if let Some(keeper) = self.keeper.take() {
                let mut status = 0;
                if libc::waitpid(keeper, &mut status, libc::__WCLONE | libc::WNOHANG) == 0 {
                    libc::kill(keeper, libc::SIGTERM);
                    // Only the C library's own signals cannot be blocked.
                    while libc::waitpid(keeper, &mut status, libc::__WCLONE) < 0 && super::errno() == libc::EINTR {}
                }
                if libc::WIFSIGNALED(status) {
                    (*self.plan).status.store(status, Ordering::SeqCst);
                }
            }
            ExitStatus::from_raw((*self.plan).status.load(Ordering::SeqCst))
        }
    }
}

impl Drop for HiddenChild<'_> {
    fn drop(&mut self) {
        self.end();
        // SAFETY: the keeper is gone.
        drop(unsafe { Box::from_raw(self.plan) });
    }
}

unsafe fn stack_top(plan: *mut Plan, index: usize) -> *mut u8 {
    // SAFETY: the caller has a plan.
    unsafe { (&raw mut (*plan).stacks[index]).add(1).cast() }
}

/// Has the kernel send a signal when the parent ends, and says whether it is still there.
unsafe fn follow(parent: usize, signal: i32) -> bool {
    // SAFETY: neither call takes a pointer.
    unsafe {
        system_call(libc::SYS_prctl, [libc::PR_SET_PDEATHSIG as usize, signal as usize, 0, 0]);
        system_call(libc::SYS_getppid, [0; 4]) as usize == parent
    }
}

/// The keeper's life. It exits with zero: PostgreSQL, for one, takes any other end of an orphan for a crash.
unsafe extern "C" fn keep(plan: *mut Plan) -> usize {
    const SET_SIZE: usize = 8;
    const AWAITED: u64 = 1 << (libc::SIGCHLD - 1) | 1 << (libc::SIGTERM - 1);
    /// The kernel's `sigaction`. The host may be ignoring `SIGCHLD`.
    const DEFAULT_ACTION: [usize; 4] = [libc::SIG_DFL, libc::SA_NOCLDSTOP as usize, 0, 0];
    // SAFETY: each pointer is to what its call expects, in the plan or in a constant.
    unsafe {
        // The terminal's signals go to the host's group.
        system_call(libc::SYS_setpgid, [0; 4]);
        system_call(libc::SYS_prctl, [libc::PR_SET_NAME as usize, c"jitney-keeper".as_ptr() as usize, 0, 0]);
        system_call(libc::SYS_rt_sigaction, [libc::SIGCHLD as usize, DEFAULT_ACTION.as_ptr() as usize, 0, SET_SIZE]);
        system_call(libc::SYS_close, [(*plan).near_end, 0, 0, 0]);
        (*plan).keeper.store(system_call(libc::SYS_getpid, [0; 4]) as i32, Ordering::SeqCst);
        if !follow((*plan).host, libc::SIGTERM) {
            return 0;
        }
        let program = clone_onto(libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD, stack_top(plan, 1), launch, plan);
        if program < 0 {
            return 0;
        }
        // Its copy of the channel stays open, so that the program has a status by the time that the channel ends.
        while system_call(libc::SYS_rt_sigtimedwait, [std::ptr::from_ref(&AWAITED) as usize, 0, 0, SET_SIZE]) < 0 {}
        system_call(libc::SYS_kill, [program as usize, libc::SIGKILL as usize, 0, 0]);
        system_call(libc::SYS_wait4, [program as usize, (*plan).status.as_ptr() as usize, 0, 0]);
    }
    0
}

unsafe extern "C" fn launch(plan: *mut Plan) -> usize {
    // SAFETY: the plan's lists are as `execve` wants them.
    unsafe {
        if follow((*plan).keeper.load(Ordering::SeqCst) as usize, libc::SIGKILL) {
            let (arguments, environment) = ((*plan).arguments.as_ptr(), (*plan).environment.as_ptr());
            system_call(libc::SYS_execve, [*arguments as usize, arguments as usize, environment as usize, 0]);
        }
    }
    CANNOT_RUN
}

/// For such a program. It takes signals again, leaves no core file, is the first to go when memory runs out, and takes
/// at most half of that.
pub fn become_expendable() {
    std::fs::write("/proc/self/oom_score_adj", "1000").ok();
    // SAFETY: zeros are an empty set, and each limit is readable.
    unsafe {
        libc::pthread_sigmask(libc::SIG_SETMASK, &std::mem::zeroed(), std::ptr::null_mut());
        let half = (libc::sysconf(libc::_SC_PHYS_PAGES) as u64 / 2).saturating_mul(super::page_size());
        for (resource, most) in [(libc::RLIMIT_CORE, 0), (libc::RLIMIT_DATA, half)] {
            let most = most.min(super::resource_limit(resource));
            libc::setrlimit(resource, &libc::rlimit { rlim_cur: most, rlim_max: most });
        }
    }
}
