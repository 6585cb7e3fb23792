//! The server's threads, which must not disturb the program that it runs.
//!
//! A *bystander* is a thread that never runs JIT code. It takes no signal, and does not count as one of the program's.

use std::io;
use std::sync::Mutex;
use std::thread::{Builder, Scope, ScopedJoinHandle};

use crate::os::{self, SignalMask, lock};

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

/// Starts a thread for JIT code, with the stack that a program expects.
pub fn spawn_caller<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    mask: SignalMask,
    work: impl FnOnce() -> T + Send + 'scope,
) -> io::Result<ScopedJoinHandle<'scope, T>> {
    let _starting = lock(&BYSTANDERS);
    Builder::new().stack_size(8 << 20).spawn_scoped(scope, move || {
        mask.install();
        work()
    })
}

/// Runs `work` if the caller is the only thread but for bystanders. No other starts until it returns.
pub fn while_alone<T>(work: impl FnOnce() -> T) -> Option<T> {
    let bystanders = lock(&BYSTANDERS);
    (os::thread_count()? == 1 + *bystanders).then(work)
}
