//! The stand-ins for the allocation functions, through which a program's own allocator serves the shared libraries.
//!
//! Such a process has two heaps. A new block comes from that of the thread's side, so the program's allocator, which
//! may not be thread-safe or even compiled yet, never works for Jitney or LLVM. But blocks change sides: the C library
//! keeps many, and a library's constructor runs before the program is linked. So an old block goes back to the heap
//! that made it. An address does not tell which, since the program's may be a wrapper of the process's, so Jitney's
//! blocks are kept in a set. The program's own calls come here too, because its definitions are preempted.
//!
//! A stand-in jumps through a table. Once it is settled that the program has no allocator, the table leads straight to
//! the process's functions and the set is left alone.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::ffi::CStr;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use super::blocks::BlockSet;
use super::image::image;
use super::next;
use super::side::{self, Side};
use crate::executor::{ALLOCATION_FUNCTIONS, Form};
use crate::os::{self, Library};

/// Any of them. It ignores the arguments that it does not have.
type Function = unsafe extern "C-unwind" fn(usize, usize, usize) -> usize;

const COUNT: usize = ALLOCATION_FUNCTIONS.len();

// Positions in `ALLOCATION_FUNCTIONS`.
const MALLOC: usize = 0;
const CALLOC: usize = 1;
const REALLOC: usize = 2;
const FREE: usize = 3;
const POSIX_MEMALIGN: usize = 4;
const FIRST_OPERATOR: usize = 11;

/// Where each stand-in jumps, with its position and its return address as further arguments.
pub static TARGETS: [AtomicPtr<()>; COUNT] = [const { AtomicPtr::new(route as *mut ()) }; COUNT];
/// The process's functions, or zero until they are needed.
static NEXT: [AtomicUsize; COUNT] = [const { AtomicUsize::new(0) }; COUNT];
/// Once it is settled, the program's functions, or `None` if it has none.
static PROGRAMS: OnceLock<Option<[Option<Function>; COUNT]>> = OnceLock::new();

static JITNEYS_BLOCKS: BlockSet = BlockSet::new();
/// Where the loader is, if it is kept from the program's allocator.
static LOADER: OnceLock<Range<u64>> = OnceLock::new();
static WATCHER: OnceLock<Box<dyn Fn(u64) + Send + Sync>> = OnceLock::new();

/// Has `free` and `realloc` tell of each block that they get, whoever calls them. It must come before any program.
pub fn watch_frees(watcher: impl Fn(u64) + Send + Sync + 'static) {
    WATCHER.get_or_init(|| Box::new(watcher));
}

/// Takes the program's definition of each name. Only the first call counts.
#[inline]
pub(super) fn settle(mut find: impl FnMut(&CStr) -> Option<u64>) {
    PROGRAMS.get_or_init(|| {
        // SAFETY: a function with such a name is of that kind.
        let as_function = |address| unsafe { std::mem::transmute::<u64, Function>(address) };
        let own: [_; COUNT] = std::array::from_fn(|index| find(ALLOCATION_FUNCTIONS[index].0).map(as_function));
        own.iter().any(Option::is_some).then_some(own)
    });
}

/// Has the loader's own blocks be Jitney's. A library from `dlopen` gets its thread-locals from the loader at their
/// first use, so an allocator in one would otherwise be called for those without end.
pub(super) fn keep_from_loader() {
    LOADER.get_or_init(os::loader_addresses);
}

/// Whether the program has turned out to have any of the functions.
pub(super) fn is_replaced() -> bool {
    matches!(PROGRAMS.get(), Some(Some(_)))
}

unsafe extern "C-unwind" fn route(first: usize, second: usize, third: usize, index: usize, caller: u64) -> usize {
    let watcher = WATCHER.get().filter(|_| matches!(index, FREE | REALLOC));
    if let Some(watcher) = watcher {
        watcher(first as u64);
    }
    let form = ALLOCATION_FUNCTIONS[index].1;
    let side = side::current();
    let has_block = matches!(form, Form::Reallocate(..) | Form::Free | Form::Measure) && first != 0;
    let is_loaders = || LOADER.get().is_some_and(|loader| loader.contains(&caller));
    // SAFETY: each function that is called has the name that the caller asked for, and gets the caller's arguments.
    unsafe {
        let own = match PROGRAMS.get() {
            Some(None) => {
                if watcher.is_none() {
                    TARGETS[index].store(next(index) as *mut (), Release);
                }
                None
            }
            _ if side == Side::Allocator => None,
            _ if has_block && JITNEYS_BLOCKS.contains(first) => return serve_jitney(index, first, second, third),
            Some(Some(own)) if has_block || (side == Side::Program && !is_loaders()) => own[index],
            _ => return serve_jitney(index, first, second, third),
        };
        match own {
            None => next(index)(first, second, third),
            // The C library is dropping something that it kept from the program's time, such as the text of an old
            // `dlerror`. The program's allocator may be busy, on another thread or further up this stack.
            Some(_) if side == Side::Jitney && form == Form::Free => 0,
            Some(own) => {
                let _outermost = (CALLER.get() == 0).then(|| Call::new(caller));
                side::on(Side::Program, || own(first, second, third))
            }
        }
    }
}

thread_local! {
    /// Who has called the program's allocator, or zero.
    static CALLER: Cell<u64> = const { Cell::new(0) };
}

struct Call;

impl Call {
    fn new(caller: u64) -> Call {
        CALLER.set(caller);
        Call
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        CALLER.set(0);
    }
}

/// Whether the program's allocator is working for a library on this thread. The loader and the C library allocate
/// with locks held that Jitney needs too.
pub fn is_serving_library() -> bool {
    is_replaced() && CALLER.get() != 0 && !image().contains(CALLER.get())
}

/// Calls the process's function, and keeps the set up to date.
///
/// # Safety
/// The arguments are right for that function.
#[inline]
unsafe fn serve_jitney(index: usize, first: usize, second: usize, third: usize) -> usize {
    // SAFETY: the caller's promise.
    let call = || unsafe { next(index)(first, second, third) };
    // A block leaves the set first, since another thread may be given its address at once.
    let give_back = || {
        JITNEYS_BLOCKS.remove(first);
        side::on(Side::Allocator, call)
    };
    let (result, block) = match ALLOCATION_FUNCTIONS[index].1 {
        Form::Measure => (call(), 0),
        Form::Free => (give_back(), 0),
        Form::Allocate(..) => {
            let block = call();
            (block, block)
        }
        Form::Reallocate(from, to) => match give_back() {
            // A failure leaves the old block, but a size of zero frees it.
            0 if ![first, second, third][from..=to].contains(&0) => (0, first),
            block => (block, block),
        },
        Form::PosixMemalign => match call() {
            // SAFETY: it has stored the block there.
            status if status as i32 == 0 => (status, unsafe { *(first as *const usize) }),
            status => (status, 0),
        },
    };
    if block != 0 {
        JITNEYS_BLOCKS.insert(block);
    }
    result
}

/// A `malloc` that is Jitney's on either side.
pub(super) extern "C" fn jitneys_malloc(size: usize) -> usize {
    // SAFETY: it takes a size.
    unsafe { serve_jitney(MALLOC, size, 0, 0) }
}

/// The function that the process would have had.
#[inline]
fn next(index: usize) -> Function {
    if NEXT[index].load(Acquire) == 0 {
        if index < FIRST_OPERATOR { find_c_functions() } else { super::as_jitney(find_operators) }
    }
    // SAFETY: it is zero or such a function.
    let found = unsafe { std::mem::transmute::<usize, Option<Function>>(NEXT[index].load(Acquire)) };
    found.unwrap_or_else(|| panic!("no library defines {:?}", ALLOCATION_FUNCTIONS[index].0))
}

/// The process's first allocation comes here, while it has one thread.
#[cold]
fn find_c_functions() {
    unsafe extern "C" {
        fn __libc_malloc();
        fn __libc_calloc();
        fn __libc_realloc();
        fn __libc_free();
    }
    // `dlsym` may call these.
    let libcs = [
        (MALLOC, __libc_malloc as unsafe extern "C" fn()),
        (CALLOC, __libc_calloc),
        (REALLOC, __libc_realloc),
        (FREE, __libc_free),
    ];
    for (index, function) in libcs {
        NEXT[index].store(function as usize, Release);
    }
    for index in 0..FIRST_OPERATOR {
        NEXT[index].store(next::find(ALLOCATION_FUNCTIONS[index].0), Release);
    }
}

/// Without LLVM, a process may have no C++ library in its global scope.
#[cold]
fn find_operators() {
    let is_global = next::find(ALLOCATION_FUNCTIONS[FIRST_OPERATOR].0) != 0;
    let names = [c"libstdc++.so.6", c"libc++.so.1"].into_iter().filter(|_| !is_global);
    let library = std::mem::ManuallyDrop::new(names.filter_map(|name| Library::open(name).ok()).next());
    for (found, (name, _)) in NEXT.iter().zip(ALLOCATION_FUNCTIONS).skip(FIRST_OPERATOR) {
        let local = library.as_ref().and_then(|library| library.find(name));
        found.store(local.map_or_else(|| next::find(name), |address| address as usize), Release);
    }
}

/// Rust's allocator in a process with stand-ins. Its blocks never leave Rust, so it needs no side and no set.
pub struct RustAllocator;

/// Whether `malloc` aligns such a block enough.
fn is_plain(size: usize, align: usize) -> bool {
    align <= align_of::<libc::max_align_t>() && align <= size
}

// SAFETY: each method calls the C function of the same meaning, and only where that gives the alignment.
unsafe impl GlobalAlloc for RustAllocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let size = layout.size();
        let align = layout.align();
        let mut block = std::ptr::null_mut();
        // SAFETY: these are their arguments. A failure leaves the block null.
        unsafe {
            if is_plain(size, align) {
                block = next(MALLOC)(size, 0, 0) as *mut u8;
            } else {
                _ = next(POSIX_MEMALIGN)(&raw mut block as usize, align.max(size_of::<usize>()), size);
            }
        }
        block
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
        // SAFETY: the caller's promise.
        unsafe { next(FREE)(block as usize, 0, 0) };
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe {
            if is_plain(layout.size(), layout.align()) {
                return next(CALLOC)(layout.size(), 1, 0) as *mut u8;
            }
            let block = self.alloc(layout);
            if !block.is_null() {
                block.write_bytes(0, layout.size());
            }
            block
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe {
            if is_plain(size, layout.align()) {
                return next(REALLOC)(block as usize, size, 0) as *mut u8;
            }
            let new = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !new.is_null() {
                new.copy_from_nonoverlapping(block, size.min(layout.size()));
                self.dealloc(block, layout);
            }
            new
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn positions_match_the_list() {
        let names = [MALLOC, CALLOC, REALLOC, FREE, POSIX_MEMALIGN].map(|index| ALLOCATION_FUNCTIONS[index].0);
        assert_eq!(names, [c"malloc", c"calloc", c"realloc", c"free", c"posix_memalign"]);
        for (index, (name, _)) in ALLOCATION_FUNCTIONS.iter().enumerate() {
            assert_eq!(name.to_bytes().starts_with(b"_Z"), index >= FIRST_OPERATOR);
        }
    }
}
