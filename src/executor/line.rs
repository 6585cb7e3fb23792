//! The line on which lazy and tiered code reaches `tier/`, in this process or in its controller.
//!
//! It is one tag of the dispatch function. A message is two words, a unit and a question, and the answer is one.

use super::dispatch::Dispatcher;
use super::program::{allocator, as_jitney};
use super::registers::{Reentry, reentry_function, trap};
use crate::os::{self, Forks, SavedErrno};

/// Hosts' tags are addresses, and this is none.
pub const LINE_TAG: u64 = u64::MAX - 7;

/// The executor's end.
#[derive(Clone, Copy)]
pub struct Line {
    /// The dispatch function's context.
    pub context: u64,
    /// Where an unresolved stub jumps.
    pub reenter: u64,
    /// What that calls, for a stub whose record goes on with the context, the unit and the question.
    pub ask: u64,
    /// `void tell(context, unit, question)`, for what may go unsaid.
    pub tell: u64,
}

impl Line {
    /// That of this process.
    pub(super) fn new(context: u64) -> Line {
        let (ask, tell) = (ask as Reentry as usize as u64, tell as *const () as u64);
        Line { context, reenter: reentry_function(), ask, tell }
    }
}

fn send(dispatcher: &Dispatcher, unit: u64, question: u64) -> Option<u64> {
    let answer = dispatcher.call(LINE_TAG, [unit, question].map(u64::to_le_bytes).as_flattened());
    Some(u64::from_le_bytes(answer.get().ok()?.try_into().ok()?))
}

/// A call that gets no answer has nowhere to go.
unsafe extern "C" fn ask(record: u64) -> u64 {
    // SAFETY: a stub passes its own record, and the dispatcher outlives the session's code.
    let answer = unsafe {
        let [_, _, context, unit, question] = *(record as *const [u64; 5]);
        as_jitney(|| send(&*(context as *const Dispatcher), unit, question))
    };
    answer.filter(|&address| address != 0).unwrap_or(trap as *const () as u64)
}

/// A signal handler must not allocate or lock, and nor must a child of `vfork` or an allocator that a library has
/// called. Code that stays hot tells again.
extern "C" fn tell(dispatcher: &Dispatcher, unit: u64, question: u64) {
    let _errno = SavedErrno::new();
    if !Forks::is_uncounted_child() && !os::is_in_signal_handler() && !allocator::is_serving_library() {
        as_jitney(|| send(dispatcher, unit, question));
    }
}
