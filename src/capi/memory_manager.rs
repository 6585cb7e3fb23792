use std::ffi::c_void;
use std::sync::Arc;

use super::arguments::{array, give, output, required, take_back};
use super::error::{from_host, guard, jitney_error};
use super::generator::{UserData, jitney_destructor};
use crate::error::{Result, error};
use crate::executor::protection_of;
use crate::memory::{Action, ActionPair, Content, MemoryManager, SegmentRequest};

/// Reserves pages in this process and makes regions of code and data in them. It is thread-safe and needs no session.
pub struct jitney_memory_manager(pub(super) Arc<MemoryManager>);

/// A set of `JITNEY_MEMORY_` bits.
pub type jitney_memory_flags = u32;

/// Accept segments that are both writable and executable.
pub const JITNEY_MEMORY_ALLOW_WRITABLE_CODE: jitney_memory_flags = 1;

/// A set of `JITNEY_PROTECTION_` bits, which must include reading.
pub type jitney_protection = u32;

/// The segment can be read.
pub const JITNEY_PROTECTION_READ: jitney_protection = 1;
/// The segment can be written.
pub const JITNEY_PROTECTION_WRITE: jitney_protection = 2;
/// The segment can be run.
pub const JITNEY_PROTECTION_EXECUTE: jitney_protection = 4;

const _: () = assert!(
    JITNEY_PROTECTION_READ == 1 && JITNEY_PROTECTION_WRITE == 2 && JITNEY_PROTECTION_EXECUTE == 4,
    "as on the wire"
);

/// `size` bytes at `address`: the content, then zeros.
#[repr(C)]
pub struct jitney_segment {
    pub address: u64,
    pub size: u64,
    pub content: *const c_void,
    pub content_size: usize,
    pub protection: jitney_protection,
}

/// Returns NULL, or an error that Jitney then owns.
pub type jitney_action = Option<unsafe extern "C" fn(user_data: *mut c_void) -> *mut jitney_error>;

/// `finalize` runs once a region is in place, and if it succeeds, `dealloc` runs when the region goes. `destructor`
/// gets `user_data` when neither can run any more, even if the request failed. Any of them may be NULL.
#[repr(C)]
pub struct jitney_action_pair {
    pub finalize: jitney_action,
    pub dealloc: jitney_action,
    pub user_data: *mut c_void,
    pub destructor: jitney_destructor,
}

impl From<&jitney_action_pair> for ActionPair {
    fn from(pair: &jitney_action_pair) -> ActionPair {
        let user_data = Arc::new(UserData::new(pair.user_data));
        user_data.own(pair.destructor);
        // Even an absent action holds `user_data`, so that it lasts as long as the region.
        let action = |callback: jitney_action| -> Option<Action> {
            let user_data = user_data.clone();
            // SAFETY: the API's contract.
            let run = move |callback: unsafe extern "C" fn(_) -> _| unsafe { from_host(callback(user_data.get())) };
            Some(Box::new(move || callback.map_or(Ok(()), run)))
        };
        ActionPair { finalize: action(pair.finalize), dealloc: action(pair.dealloc) }
    }
}

/// Makes a memory manager. The caller frees it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_memory_manager_new(
    flags: jitney_memory_flags,
    out: *mut *mut jitney_memory_manager,
) -> *mut jitney_error {
    guard(|| {
        if flags & !JITNEY_MEMORY_ALLOW_WRITABLE_CODE != 0 {
            return Err(error!(InvalidArgument, "the flags {flags:#x} have unknown bits"));
        }
        // SAFETY: the API's contract.
        unsafe { output(out, "out") }?.write(give(jitney_memory_manager(Arc::new(MemoryManager::new(flags != 0)))));
        Ok(())
    })
}

/// Frees the handle. Unless a bootstrap table still has the manager, it is shut down, and errors are dropped.
/// NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_memory_manager_free(manager: *mut jitney_memory_manager) {
    // SAFETY: the API's contract.
    drop(unsafe { take_back(manager) });
}

/// Reserves whole pages, zeroed and writable, that hold at least `size` bytes. A size of 0 gives the base 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_memory_manager_reserve(
    manager: *mut jitney_memory_manager,
    size: u64,
    base: *mut u64,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        let (manager, base) = unsafe { (required(manager, "manager")?, output(base, "base")?) };
        base.write(manager.0.reserve(size)?);
        Ok(())
    })
}

/// Makes a region: writes and protects the segments, then runs the finalize actions in order. The segments must lie
/// in one reservation, on pages that no other region touches, and may share a page only if they have one protection.
/// All that is checked first. If an action fails, those before it are undone and the pages are free again.
/// The region's key is its lowest address.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_memory_manager_initialize(
    manager: *mut jitney_memory_manager,
    segments: *const jitney_segment,
    segment_count: usize,
    actions: *const jitney_action_pair,
    action_count: usize,
    key: *mut u64,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe {
        let actions = array(actions, action_count, "actions")?.iter().map(ActionPair::from).collect();
        let manager = required(manager, "manager")?;
        let key = output(key, "key")?;
        let request = |&jitney_segment { address, size, content, content_size, protection }: &jitney_segment| {
            let content = Content::Bytes(array(content.cast(), content_size, "segments[i].content")?);
            Ok(SegmentRequest { address, size, content, protection: protection_of(protection)? })
        };
        let segments = array(segments, segment_count, "segments")?.iter().map(request).collect::<Result<Vec<_>>>()?;
        key.write(manager.0.initialize(&segments, actions)?);
        Ok(())
    })
}

/// Ends regions, the last key first: runs their dealloc actions in reverse and frees their pages for another region.
/// A failure does not stop the rest, and the error has a line for each.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_memory_manager_deinitialize(
    manager: *mut jitney_memory_manager,
    keys: *const u64,
    count: usize,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe { required(manager, "manager")?.0.deinitialize(array(keys, count, "keys")?) })
}

/// Unmaps reservations, the last base first, after ending their regions, the newest first.
/// A failure does not stop the rest, and the error has a line for each.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_memory_manager_release(
    manager: *mut jitney_memory_manager,
    bases: *const u64,
    count: usize,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe { required(manager, "manager")?.0.release(array(bases, count, "bases")?) })
}

/// Ends every region, the newest first, and then unmaps every reservation. The manager can be used again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_memory_manager_shutdown(manager: *mut jitney_memory_manager) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe { required(manager, "manager") }?.0.shutdown())
}
