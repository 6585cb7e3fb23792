//! Upcalls: how lazy and tiered code calls `tier/`, in this process or in its controller.
//!
//! They are one tag of the dispatch function. A call passes two words, a unit and a message, and gets one back.

use super::cpu::{self, notify_preserving, trap};
use super::dispatch::Dispatcher;
use super::program::{allocator, as_jitney};
use crate::os::SavedErrno;

/// Hosts' tags are addresses, and this is none.
pub const UPCALL_TAG: u64 = u64::MAX - 7;

/// The unit and the message with which the watcher says that the doorbell has rung. No unit has that number.
pub const DOORBELL_UPCALL: (u64, u64) = (0, 0);

/// Takes the address of a stub's record, whose second word it is, and says where the call is to go.
pub type Reentry = unsafe extern "C" fn(record: u64) -> u64;

/// Takes three arguments, a record that begins with this function, and the address that it returns to.
pub type WithCaller<Record> = unsafe extern "C-unwind" fn(u64, u64, u64, &Record, u64) -> u64;

/// The addresses in the executor that code needs in order to make upcalls.
#[derive(Clone, Copy)]
pub struct Upcalls {
    /// The dispatch function's context.
    pub context: u64,
    /// Where an unresolved stub jumps.
    pub reenter: u64,
    /// What that calls, for a stub whose record goes on with the context, the unit and the message.
    pub resolve: u64,
    /// `notify(context, unit)` says that something is hot, and is answered on the calling thread. It may be dropped, and
    /// changes only %rax, or x0, x17 and x30. An old executor has none, and then this is zero.
    pub notify: u64,
}

impl Upcalls {
    /// Those of this process.
    pub(super) fn new(context: u64) -> Upcalls {
        Upcalls {
            context,
            reenter: reentry_function(),
            resolve: resolve as Reentry as usize as u64,
            notify: notify_preserving as *const () as u64,
        }
    }
}

/// What an unresolved stub jumps to.
pub fn reentry_function() -> u64 {
    cpu::prepare();
    cpu::reenter as *const () as u64
}

/// What that calls, with every register saved.
pub(super) extern "C" fn ask(record: &[Reentry; 2]) -> u64 {
    let _errno = SavedErrno::new();
    // SAFETY: the function is the one for this record.
    unsafe { record[1](std::ptr::from_ref(record) as u64) }
}

fn send(dispatcher: &Dispatcher, unit: u64, message: u64) -> Option<u64> {
    let reply = dispatcher.call(UPCALL_TAG, [unit, message].map(u64::to_le_bytes).as_flattened());
    Some(u64::from_le_bytes(reply.get().ok()?.try_into().ok()?))
}

/// What the watcher does about a ring.
pub(super) fn tell_of_doorbell(dispatcher: &Dispatcher) {
    send(dispatcher, DOORBELL_UPCALL.0, DOORBELL_UPCALL.1);
}

/// A call that gets no address has nowhere to go.
unsafe extern "C" fn resolve(record: u64) -> u64 {
    // SAFETY: a stub passes its own record, and the dispatcher outlives the session's code.
    let reply = unsafe {
        let [_, _, context, unit, message] = *(record as *const [u64; 5]);
        as_jitney(|| send(&*(context as *const Dispatcher), unit, message))
    };
    match reply {
        None | Some(0) => trap as *const () as u64,
        Some(address) => address,
    }
}

/// A library may have called the program's allocator with a lock held that Jitney needs. Code that stays hot notifies
/// again.
pub(super) extern "C" fn notify(dispatcher: &Dispatcher, unit: u64) {
    let _errno = SavedErrno::new();
    if !allocator::is_serving_library() {
        as_jitney(|| send(dispatcher, unit, 0));
    }
}
