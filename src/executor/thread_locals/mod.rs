//! Thread-local variables of JIT code.
//!
//! The C library has no way to add thread-local storage except `dlopen`, so Jitney keeps its own. The address of a
//! thread-local symbol is that of a [`Variable`], which the linker generates. Every access comes down to asking where
//! that variable is for this thread, as an offset from the thread pointer.
//!
//! A module gets a *slot* number when any thread first touches one of its variables, and each thread has a table from
//! slots to its own copy of the module's block. The hit is a few instructions, in the CPU's file; this is the miss.
//! So a module costs nothing on threads that never use it, and threads may be older than the module.
//!
//! A block that fits in a reserve (`reserve.rs`) needs none of that. Its symbols stand for their offsets.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod cpu;
mod reserve;

use std::alloc::Layout;
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::{Mutex, OnceLock};

pub(super) use self::cpu::entry_points;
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

struct Thread {
    /// Its length, then by slot the offset of the thread's block from its thread pointer, or zero.
    table: Box<[AtomicU64]>,
    blocks: BTreeMap<u64, Block>,
}

struct Block(usize, Layout);

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: it was allocated with this layout.
        unsafe { std::alloc::dealloc(self.0 as *mut u8, self.1) };
    }
}

struct Registry {
    /// By thread pointer.
    threads: BTreeMap<u64, Thread>,
    /// By the address that each is stored at.
    slots: BTreeMap<u64, u64>,
    free_slots: Vec<u64>,
    /// The variables of the process's libraries, by library and offset. They are never freed.
    foreign: BTreeMap<(u64, u64), &'static Variable>,
}

static REGISTRY: Mutex<Registry> = Mutex::new(Registry {
    threads: BTreeMap::new(),
    slots: BTreeMap::new(),
    free_slots: Vec::new(),
    foreign: BTreeMap::new(),
});

/// The first access by this thread to a module's block. Returns the variable's offset from the thread pointer.
extern "C" fn first_access(variable: &Variable) -> u64 {
    // JIT code may be about to read `errno`.
    let _errno = os::SavedErrno::new();
    let template = variable.template;
    let block = (template.library == 0).then(|| template.instantiate());
    let start = block.as_ref().map_or_else(|| os::library_thread_block(template.library), |block| block.0 as u64);
    let offset = start.wrapping_sub(cpu::thread_pointer());

    let Registry { threads, slots, free_slots, .. } = &mut *lock(&REGISTRY);
    let unused = slots.len() as u64 + 1;
    let slot = *slots.entry(variable.slot.as_ptr() as u64).or_insert_with(|| free_slots.pop().unwrap_or(unused));
    variable.slot.store(slot, Release);
    if !cpu::has_table() {
        // After `fork`, a thread that no longer exists may have had this pointer.
        threads.remove(&cpu::thread_pointer());
        free_at_thread_exit(1);
    }
    let thread =
        threads.entry(cpu::thread_pointer()).or_insert(Thread { table: Box::default(), blocks: BTreeMap::new() });
    let index = 1 + slot as usize;
    if index >= thread.table.len() {
        let entry = |index| AtomicU64::new(thread.table.get(index).map_or(0, |entry: &AtomicU64| entry.load(Relaxed)));
        let table: Box<[_]> = (0..2 * index).map(entry).collect();
        table[0].store(table.len() as u64 - 1, Relaxed);
        cpu::set_table(table.as_ptr());
        thread.table = table;
    }
    thread.table[index].store(offset, Relaxed);
    thread.blocks.extend(block.map(|block| (slot, block)));
    offset.wrapping_add(variable.offset)
}

impl Template {
    /// An access cannot fail, so without memory the process ends, as it does for a shared library's variables.
    fn instantiate(&self) -> Block {
        let layout =
            Layout::from_size_align(self.size.max(1) as usize, self.align as usize).unwrap_or(Layout::new::<u8>());
        // SAFETY: the layout is not empty, and the linker made the image no longer than the block.
        unsafe {
            let block = std::alloc::alloc_zeroed(layout);
            if block.is_null() {
                std::alloc::handle_alloc_error(layout);
            }
            block.copy_from_nonoverlapping(self.image as *const u8, self.filled as usize);
            Block(block as usize, layout)
        }
    }
}

/// The destructors of other keys may still use thread-locals, so ours puts itself off until their last round.
fn free_at_thread_exit(round: usize) {
    const LAST_ROUND: usize = 4;
    extern "C" fn end_thread(round: *mut c_void) {
        if (round as usize) < LAST_ROUND {
            return free_at_thread_exit(round as usize + 1);
        }
        cpu::set_table(std::ptr::null());
        lock(&REGISTRY).threads.remove(&cpu::thread_pointer());
    }
    static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
    let mut key = 0;
    // SAFETY: the key is only used once it is made. Without one, a thread's blocks last until their modules go.
    unsafe {
        let key = KEY.get_or_init(|| (libc::pthread_key_create(&mut key, Some(end_thread)) == 0).then_some(key));
        key.inspect(|&key| _ = libc::pthread_setspecific(key, round as *const c_void));
    }
}

/// Frees every thread's blocks for the modules whose data lies in `range` and is accepted.
pub(super) fn release(range: Range<u64>, accepts: impl Fn(u64) -> bool) {
    let Registry { threads, slots, free_slots, .. } = &mut *lock(&REGISTRY);
    for (_, slot) in slots.extract_if(range, |&address, _| accepts(address)) {
        for thread in threads.values_mut() {
            thread.table.get(1 + slot as usize).inspect(|entry| entry.store(0, Relaxed));
            thread.blocks.remove(&slot);
        }
        free_slots.push(slot);
    }
}

/// For a thread-local of the process, `dlsym` gives this thread's copy. Each such address becomes a tagged variable.
pub(super) fn describe_foreign(addresses: &mut [Option<u64>]) {
    let blocks = os::library_thread_blocks();
    for address in addresses.iter_mut().flatten() {
        let Some(block) = blocks.iter().find(|block| block.addresses.contains(address)) else { continue };
        let (library, offset) = (block.library, *address - block.addresses.start);
        let new = || {
            &*Box::leak(Box::new(Variable {
                slot: Box::leak(Box::default()),
                offset,
                template: Box::leak(Box::new(Template { library, ..Template::default() })),
            }))
        };
        *address = std::ptr::from_ref(*lock(&REGISTRY).foreign.entry((library, offset)).or_insert_with(new)) as u64
            | THREAD_LOCAL_TAG;
    }
}
