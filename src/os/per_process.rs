//! State that belongs with a process's threads.

use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::SeqCst;

use super::Forks;

/// A static of which a forked child gets a new one, since it has neither the threads nor a way to the locks that those held.
#[derive(Default)]
pub struct PerProcess<T>(AtomicPtr<(u32, T)>);

impl<T: Default + Sync> PerProcess<T> {
    /// The value is made when it is first wanted.
    pub const fn new() -> Self {
        PerProcess(AtomicPtr::new(std::ptr::null_mut()))
    }

    /// This process's.
    pub fn get(&'static self) -> &'static T {
        let process = Forks::current().as_child;
        loop {
            let known = self.0.load(SeqCst);
            // SAFETY: it is null, or a box that is never freed.
            if let Some((_, value)) = unsafe { known.as_ref() }.filter(|(owner, _)| *owner == process) {
                return value;
            }
            let new = Box::into_raw(Box::new((process, T::default())));
            if self.0.compare_exchange(known, new, SeqCst, SeqCst).is_err() {
                // SAFETY: no other thread has seen it.
                drop(unsafe { Box::from_raw(new) });
            }
        }
    }
}
