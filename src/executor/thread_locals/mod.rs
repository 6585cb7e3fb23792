//! Thread-local variables of JIT code.
//!
//! The C library has no way to add thread-local storage except `dlopen`, so Jitney keeps its own. The address of a
//! thread-local symbol is that of a [`Variable`], which the linker generates. Every access comes down to asking where
//! that variable is for this thread, as an offset from the thread pointer.
//!
//! A module gets a *slot* number when any thread first touches one of its variables, and each thread has a table from
//! slots to its own copy of the module's block. The hit is a few instructions, in the CPU's file; this is the miss.
//! So a module costs nothing on threads that never use it, and threads may be older than the module. The host needs to
//! spare no static storage.
//!
//! The miss may be in a signal handler, so all that it touches is in `registry.rs`, which is made for that.
//!
//! A block that fits in a reserve (`reserve.rs`) needs none of that. Its symbols stand for their offsets.

#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod cpu;
mod heap;
mod registry;
mod reserve;
pub mod stacks;
mod table;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;

use self::registry::Registry;
pub use self::reserve::{donate_thread_storage, fix_block};
use crate::os::{self, lock};

/// Marks a found symbol as thread-local. No real address has this bit.
pub const THREAD_LOCAL_TAG: u64 = 1 << 63;

/// What a thread-local at a fixed offset stands for: an odd number, which no [`Variable`] has as its address.
pub fn fixed_variable(offset: i64) -> u64 {
    (offset << 1 | 1) as u64
}

/// The offset of a thread-local from the thread pointer, if it is fixed.
pub fn fixed_offset(variable: u64) -> Option<i64> {
    (variable & 1 == 1).then_some(variable as i64 >> 1)
}

/// `link/thread_locals.rs` writes this and the template.
#[repr(C)]
struct Variable {
    /// The module's slot number; zero until it has one.
    slot: &'static AtomicU64,
    offset: u64,
    template: &'static Template,
}

#[repr(C)]
#[derive(Default)]
struct Template {
    image: u64,
    /// The bytes of `image`. The rest of the block is zero.
    filled: u64,
    size: u64,
    align: u64,
    /// If not zero, the block belongs to a library of the process, and this is the C library's number for it.
    library: u64,
}

/// A [`Template::library`] whose block is at one offset from every thread's pointer. The image is that offset.
const IN_STATIC_STORAGE: u64 = u64::MAX;

/// The addresses of the stand-in for `__tls_get_addr`, and of the TLS descriptor function.
pub(super) fn entry_points() -> (u64, u64) {
    registry::prepare();
    super::cpu::prepare();
    (cpu::get_address as *const () as u64, cpu::get_offset as *const () as u64)
}

/// The first access by this thread to a module's block. Returns the variable's offset from the thread pointer.
extern "C" fn first_access(variable: &Variable) -> u64 {
    // JIT code may be about to read `errno`.
    let _errno = os::SavedErrno::new();
    let existing = match variable.template.library {
        0 => None,
        IN_STATIC_STORAGE => Some(variable.template.image),
        library => Some(os::library_thread_block(library).wrapping_sub(cpu::thread_pointer())),
    };
    Registry::lock().enter(variable, existing).wrapping_add(variable.offset)
}

/// Where the calling thread's copy of a thread-local is.
///
/// # Safety
/// `variable` is the address of a thread-local symbol that is linked.
pub(super) unsafe fn address_of(variable: u64) -> u64 {
    registry::prepare();
    // SAFETY: the caller's promise.
    let in_block = || first_access(unsafe { &*(variable as *const Variable) });
    cpu::thread_pointer().wrapping_add(fixed_offset(variable).map_or_else(in_block, |offset| offset as u64))
}

/// Frees every thread's blocks for the modules whose data lies in `range` and is accepted.
pub(super) fn release(range: Range<u64>, accepts: impl Fn(u64) -> bool) {
    // Each slot, by the address that it is stored at. Removing a module that has none leaves the registry alone.
    static SLOTS: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());
    let mut slots = lock(&SLOTS);
    slots.extend(std::iter::from_fn(registry::take_new_slot));
    for (_, slot) in slots.extract_if(range, |&address, _| accepts(address)) {
        Registry::lock().free_slot(slot);
    }
}

/// For a thread-local of the process, `dlsym` gives this thread's copy. Each such address becomes a tagged variable.
pub(super) fn describe_foreign(addresses: &mut [Option<u64>]) {
    // By library and offset. They are never freed.
    static VARIABLES: Mutex<BTreeMap<(u64, u64), &Variable>> = Mutex::new(BTreeMap::new());
    let blocks = os::library_thread_blocks();
    for address in addresses.iter_mut().flatten() {
        let Some(block) = blocks.iter().find(|block| block.addresses.contains(address)) else { continue };
        let library = block.library;
        let offset = *address - block.addresses.start;
        let new = || {
            // The C library's `__tls_get_addr` may allocate, so it is asked only about a block that it made on demand.
            let template = if table::is_in_static_storage(block.addresses.start) {
                Template {
                    library: IN_STATIC_STORAGE,
                    image: block.addresses.start.wrapping_sub(cpu::thread_pointer()),
                    ..Template::default()
                }
            } else {
                Template { library, ..Template::default() }
            };
            &*Box::leak(Box::new(Variable {
                slot: Box::leak(Box::default()),
                offset,
                template: Box::leak(Box::new(template)),
            }))
        };
        *address = std::ptr::from_ref(*lock(&VARIABLES).entry((library, offset)).or_insert_with(new)) as u64
            | THREAD_LOCAL_TAG;
    }
}
