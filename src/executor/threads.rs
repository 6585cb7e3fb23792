//! The server's threads, which must not disturb the program that it runs.
//!
//! A *bystander* is a thread that never runs JIT code. It takes no signal, and does not count as one of the program's.

use std::io;
use std::sync::Mutex;
use std::thread::{Builder, Scope, ScopedJoinHandle};

use super::program;
use crate::os::{self, SignalMask, lock};

/// What a program expects.
const STACK_SIZE: usize = 8 << 20;

/// Their number. It is held while the server starts any thread.
static BYSTANDERS: Mutex<u64> = Mutex::new(0);

pub fn spawn_bystander<'scope>(
    scope: &'scope Scope<'scope, '_>,
    work: impl FnOnce() + Send + 'scope,
) -> io::Result<()> {
    let mut bystanders = lock(&BYSTANDERS);
    let mask = SignalMask::everything().install();
    let spawned = Builder::new().spawn_scoped(scope, || {
        work();
        *lock(&BYSTANDERS) -= 1;
    });
    mask.install();
    spawned.map(|_| *bystanders += 1)
}

/// Starts a thread for JIT code.
pub fn spawn_caller<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    mask: SignalMask,
    work: impl FnOnce() -> T + Send + 'scope,
) -> io::Result<ScopedJoinHandle<'scope, T>> {
    let _starting = lock(&BYSTANDERS);
    Builder::new().stack_size(STACK_SIZE).spawn_scoped(scope, move || {
        mask.install();
        work()
    })
}

/// Runs `work` if the caller is the only thread but for bystanders. No other starts until it returns.
pub fn while_alone<T>(work: impl FnOnce() -> T) -> Option<T> {
    let bystanders = lock(&BYSTANDERS);
    (os::thread_count()? == 1 + *bystanders).then(work)
}

/// Ends a program's thread in place of `pthread_exit`, and the process once the program has no other.
pub fn exit_after_the_others() -> ! {
    let mask = SignalMask::everything().install();
    let watch = move || {
        // The first thread is counted even after it has ended.
        while while_alone(|| ()).is_none() {
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        mask.install();
        program::as_program(|| std::process::exit(0))
    };
    // The program may be waiting to join this thread. Any but the first has a helper waiting for that too.
    let mut bystanders = lock(&BYSTANDERS);
    if os::thread_number() as u32 == std::process::id() && Builder::new().stack_size(STACK_SIZE).spawn(watch).is_ok() {
        *bystanders += 1;
        drop(bystanders);
        // SAFETY: it is the first thread.
        unsafe { os::exit_thread_at_once() }
    }
    drop(bystanders);
    watch()
}
