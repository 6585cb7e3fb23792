//! The server's threads, which must not disturb the program that it runs.

use std::io;
use std::sync::Mutex;
use std::thread::{Builder, Scope, ScopedJoinHandle};

use super::program;
use crate::os::{self, SignalMask, bystanders, lock};

/// What a program expects.
const STACK_SIZE: usize = 8 << 20;

/// Held while the server starts any thread.
static STARTING: Mutex<()> = Mutex::new(());

/// Starts a thread that never runs JIT code.
pub fn spawn_bystander<'scope>(
    scope: &'scope Scope<'scope, '_>,
    work: impl FnOnce() + Send + 'scope,
) -> io::Result<()> {
    let _starting = lock(&STARTING);
    bystanders::spawn_with(|builder, presence| builder.spawn_scoped(scope, || presence.during(work))).map(drop)
}

/// Starts a thread for JIT code.
pub fn spawn_caller<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    mask: SignalMask,
    work: impl FnOnce() -> T + Send + 'scope,
) -> io::Result<ScopedJoinHandle<'scope, T>> {
    let _starting = lock(&STARTING);
    Builder::new().stack_size(STACK_SIZE).spawn_scoped(scope, move || {
        mask.install();
        work()
    })
}

/// Runs `work` if the caller is the only thread but for bystanders. No other starts until it returns.
pub fn while_alone<T>(work: impl FnOnce() -> T) -> Option<T> {
    let _starting = lock(&STARTING);
    bystanders::are_all_but_one()?.then(work)
}

/// Ends a program's thread in place of `pthread_exit`, and the process once the program has no other.
pub fn exit_after_the_others() -> ! {
    let mask = SignalMask::everything().install();
    let watch = move || {
        while while_alone(|| ()).is_none() {
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        mask.install();
        program::as_program(|| std::process::exit(0))
    };
    // The program may be waiting to join this thread. Any but the first has a helper waiting for that too.
    if os::thread_number() as u32 == std::process::id()
        && bystanders::spawn_with(|builder, presence| builder.spawn(move || presence.during(watch))).is_ok()
    {
        // SAFETY: it is the first thread.
        unsafe { os::exit_thread_at_once() }
    }
    watch()
}
