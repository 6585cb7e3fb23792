//! The tables and blocks of all threads.
//!
//! A signal handler may make its thread's first use of a variable, whatever that thread was doing. Three rules keep
//! that safe. The lock is held only with signals blocked, so a handler never waits for its own thread. Its holder calls
//! nothing that takes another lock, such as `malloc`, so it never waits for an interrupted thread either. And a table
//! that was outgrown lasts as long as its thread, since the interrupted code may be reading it.
//!
//! A thread's blocks are freed by the destructor of a pthread key. That can miss a thread, so newcomers also look now
//! and then for threads that have ended.

use std::alloc::Layout;
use std::ffi::c_void;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, MutexGuard, Once, OnceLock, TryLockError};

use allocator_api2::alloc::Allocator;
use allocator_api2::vec::Vec;
use foldhash::fast::FixedState;

use super::heap::Heap;
use super::{Template, Variable, cpu, table};
use crate::os::{self, BlockedSignals, Forks, lock};

type HashMap<V> = hashbrown::HashMap<u64, V, FixedState, Heap>;

pub struct Registry {
    /// By thread pointer.
    threads: HashMap<Thread>,
    /// How many there may be before the next search for those that have ended.
    next_sweep: usize,
    free_slots: Vec<u64, Heap>,
    /// For [`take_new_slot`].
    new_slots: Vec<(u64, u64), Heap>,
}

static REGISTRY: Mutex<Registry> = Mutex::new(Registry::new());
static SLOT_COUNT: AtomicU64 = AtomicU64::new(0);
static HAS_NEW_SLOTS: AtomicBool = AtomicBool::new(false);

struct Thread {
    /// The kernel's number for it, which holds only in the process that it was taken in.
    number: (Process, i32),
    /// The last is in use. Each has its length, then by slot the offset of a block from the thread pointer, or zero.
    tables: Vec<Vec<AtomicU64, Heap>, Heap>,
    /// By slot.
    blocks: HashMap<Block>,
}

/// A process's ID, and a count that tells it from an ancestor with the same ID in another namespace.
type Process = (u32, u32);

fn this_process() -> Process {
    (std::process::id(), Forks::current().as_child)
}

struct Block(NonNull<u8>, Layout);

// SAFETY: it only owns the memory, and any thread may free that.
unsafe impl Send for Block {}

/// The registry, locked, with the thread's signals blocked.
pub struct Locked {
    // Dropped in this order.
    registry: MutexGuard<'static, Registry>,
    _signals: BlockedSignals,
}

impl Deref for Locked {
    type Target = Registry;

    fn deref(&self) -> &Registry {
        &self.registry
    }
}

impl DerefMut for Locked {
    fn deref_mut(&mut self) -> &mut Registry {
        &mut self.registry
    }
}

/// Does ahead of time what a signal handler could not. Must come before any code can use a variable.
pub fn prepare() {
    static PREPARED: Once = Once::new();
    PREPARED.call_once(|| {
        exit_key();
        this_process();
        // The heap keeps the pages that this takes, so the first small blocks need no system call, which could fail.
        let _ = Registry::lock().new_slots.try_reserve(1);
        // SAFETY: the handler is a plain function, and the library stays loaded.
        unsafe { libc::pthread_atfork(None, None, Some(recover_from_fork)) };
    });
}

/// If another thread held the lock at a `fork`, the child abandons the registry but for its own thread's table.
/// Holding the lock across `fork` would not do, because that waits for `malloc`.
extern "C" fn recover_from_fork() {
    if !matches!(REGISTRY.try_lock(), Err(TryLockError::WouldBlock)) {
        return;
    }
    // SAFETY: no other thread is left, and nothing that the old heap gave is ever freed.
    unsafe {
        (&raw const REGISTRY).cast_mut().write(Mutex::new(Registry::new()));
        Heap::abandon();
    }
    let mut registry = Registry::lock();
    let mut thread = Thread::new();
    for (slot, offset) in (0..).zip(table::entries()) {
        thread.entry(slot).store(offset.load(Relaxed), Relaxed);
    }
    registry.threads.insert(cpu::thread_pointer(), thread);
}

/// A slot that was given out, after the address that it is stored at. Each is returned once.
pub fn take_new_slot() -> Option<(u64, u64)> {
    let mut registry = HAS_NEW_SLOTS.load(Acquire).then(Registry::lock)?;
    HAS_NEW_SLOTS.store(registry.new_slots.len() > 1, Release);
    registry.new_slots.pop()
}

impl Registry {
    const fn new() -> Registry {
        let threads = HashMap::with_hasher_in(FixedState::with_seed(0), Heap);
        Registry { threads, next_sweep: 0, free_slots: Vec::new_in(Heap), new_slots: Vec::new_in(Heap) }
    }

    pub fn lock() -> Locked {
        let signals = BlockedSignals::new();
        Locked { registry: lock(&REGISTRY), _signals: signals }
    }

    /// Puts a variable's block in this thread's table, and returns its offset. It is made unless it is `existing`.
    pub fn enter(&mut self, variable: &Variable, existing: Option<u64>) -> u64 {
        let slot = self.slot_of(variable);
        let pointer = cpu::thread_pointer();
        if table::entries().is_empty() {
            // A thread that no longer exists may have had this pointer.
            self.threads.remove(&pointer);
            self.sweep();
            free_at_thread_exit(1);
        }
        let thread = self.threads.entry(pointer).or_insert_with(Thread::new);
        // A handler may have been here since the caller missed.
        let mut offset = thread.entry(slot).load(Relaxed);
        if offset == 0 {
            offset = existing.unwrap_or_else(|| {
                let block = thread.blocks.entry(slot).or_insert_with(|| Block::new(variable.template));
                (block.0.as_ptr() as u64).wrapping_sub(pointer)
            });
            thread.entry(slot).store(offset, Relaxed);
        }
        offset
    }

    fn slot_of(&mut self, variable: &Variable) -> u64 {
        if variable.slot.load(Relaxed) == 0 {
            let slot = self.free_slots.pop().unwrap_or_else(|| SLOT_COUNT.fetch_add(1, Relaxed) + 1);
            self.new_slots.push((variable.slot.as_ptr() as u64, slot));
            HAS_NEW_SLOTS.store(true, Release);
            // Code loads this plainly, and then the entry that it numbers. That dependency shows it the zero of `free_slot`.
            variable.slot.store(slot, Release);
        }
        variable.slot.load(Relaxed)
    }

    /// Frees every thread's block for a module that no thread is in.
    pub fn free_slot(&mut self, slot: u64) {
        for thread in self.threads.values_mut() {
            let entry = thread.tables.last().and_then(|table| table.get(1 + slot as usize));
            if let Some(entry) = entry {
                entry.store(0, Relaxed);
            }
            thread.blocks.remove(&slot);
        }
        self.free_slots.push(slot);
    }

    /// Frees the threads that have ended, each time that their number has doubled.
    fn sweep(&mut self) {
        if self.threads.len() > self.next_sweep {
            let process = this_process();
            // SAFETY: signal zero is not sent.
            let has_ended = |number: i32| unsafe {
                libc::syscall(libc::SYS_tgkill, process.0, number, 0) != 0 && *libc::__errno_location() == libc::ESRCH
            };
            self.threads.retain(|_, thread| thread.number.0 != process || !has_ended(thread.number.1));
            self.next_sweep = 2 * self.threads.len();
        }
    }
}

impl Thread {
    fn new() -> Thread {
        let blocks = HashMap::with_hasher_in(FixedState::with_seed(0), Heap);
        Thread { number: (this_process(), os::thread_number()), tables: Vec::new_in(Heap), blocks }
    }

    /// The calling thread's entry for a slot.
    fn entry(&mut self, slot: u64) -> &AtomicU64 {
        let index = 1 + slot as usize;
        let old = self.tables.last().map_or(&[][..], |table| table);
        if index >= old.len() {
            let mut table = Vec::new_in(Heap);
            table.extend((0..2 * index).map(|index| AtomicU64::new(old.get(index).map_or(0, |it| it.load(Relaxed)))));
            table[0].store(table.len() as u64 - 1, Relaxed);
            table::set_table(table.as_ptr());
            self.tables.push(table);
        }
        &self.tables[self.tables.len() - 1][index]
    }
}

impl Block {
    /// An access cannot fail, so without memory the process ends, as it does for a shared library's variables.
    fn new(template: &Template) -> Block {
        let layout = Layout::from_size_align(template.size.max(1) as usize, template.align as usize);
        let layout = layout.unwrap_or(Layout::new::<u8>());
        let start =
            Heap.allocate_zeroed(layout).unwrap_or_else(|_| std::alloc::handle_alloc_error(layout)).cast::<u8>();
        // SAFETY: the linker made the image no longer than the block.
        unsafe { start.as_ptr().copy_from_nonoverlapping(template.image as *const u8, template.filled as usize) };
        Block(start, layout)
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: it was allocated with this layout.
        unsafe { Heap.deallocate(self.0, self.1) };
    }
}

/// glibc allocates to set any but its first keys, so ours is made as soon as the library is loaded, and is used only if
/// it is one of those.
fn exit_key() -> Option<libc::pthread_key_t> {
    const KEYS_THAT_NEED_NO_MEMORY: libc::pthread_key_t = 32;
    #[used]
    #[unsafe(link_section = ".init_array")]
    static CONSTRUCTOR: extern "C" fn() = construct;
    extern "C" fn construct() {
        exit_key();
    }
    static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
    *KEY.get_or_init(|| {
        let mut key = 0;
        // SAFETY: the key is only used once it is made.
        (unsafe { libc::pthread_key_create(&mut key, Some(end_thread)) } == 0 && key < KEYS_THAT_NEED_NO_MEMORY)
            .then_some(key)
    })
}

fn free_at_thread_exit(round: usize) {
    if let Some(key) = exit_key() {
        // SAFETY: the key is ours, and its value a plain number.
        _ = unsafe { libc::pthread_setspecific(key, round as *const c_void) };
    }
}

/// The destructors of other keys may still use thread-locals, so ours puts itself off until their last round.
extern "C" fn end_thread(round: *mut c_void) {
    const LAST_ROUND: usize = 4;
    if (round as usize) < LAST_ROUND {
        return free_at_thread_exit(round as usize + 1);
    }
    let mut registry = Registry::lock();
    table::set_table(std::ptr::null());
    registry.threads.remove(&cpu::thread_pointer());
}
