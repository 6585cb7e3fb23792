//! gdb's JIT interface: a list of in-memory object files, and a function that gdb keeps a breakpoint on.

use std::ops::Range;
use std::ptr::null_mut;
use std::sync::Mutex;

use crate::os::lock;

#[repr(C)]
struct Entry {
    next: *mut Entry,
    previous: *mut Entry,
    object: u64,
    size: u64,
}

#[repr(C)]
struct Descriptor {
    version: u32,
    action: u32,
    relevant: *mut Entry,
    first: *mut Entry,
}

const REGISTER: u32 = 1;
const UNREGISTER: u32 = 2;

// gdb looks for these two names in each library's own symbol table. libjitney.so does not export them, so its list is
// not LLVM's, which has another lock. gdb takes a program's variable for a copy of a library's, so where Jitney is
// linked statically there can be only one list, and they are weak.
std::arch::global_asm!(
    ".pushsection .text.__jit_debug_register_code, \"ax\"",
    ".weak __jit_debug_register_code",
    ".type __jit_debug_register_code, @function",
    ".balign 16",
    "__jit_debug_register_code: ret",
    ".popsection",
    ".pushsection .data.__jit_debug_descriptor, \"aw\"",
    ".weak __jit_debug_descriptor",
    ".type __jit_debug_descriptor, @object",
    ".balign 8",
    "__jit_debug_descriptor: .long 1, 0",
    ".quad 0, 0",
    ".popsection",
);

unsafe extern "C" {
    fn __jit_debug_register_code();
    static mut __jit_debug_descriptor: Descriptor;
}

static LIST: Mutex<()> = Mutex::new(());

/// An entry of the list, until it is dropped.
pub struct Registration {
    entry: *mut Entry,
    _object: Vec<u8>,
}

// SAFETY: the entry is only touched under the list's lock.
unsafe impl Send for Registration {}

impl Registration {
    /// Shows the debugger an object file.
    pub fn new(object: Vec<u8>) -> Registration {
        let bytes = object.as_ptr_range();
        Registration { entry: add(bytes.start as u64..bytes.end as u64, true), _object: object }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let _locked = lock(&LIST);
        // SAFETY: the list is locked, and the entry is in it.
        unsafe {
            let Entry { next, previous, .. } = *self.entry;
            if let Some(next) = next.as_mut() {
                next.previous = previous;
            }
            match previous.as_mut() {
                Some(previous) => previous.next = next,
                None => __jit_debug_descriptor.first = next,
            }
            (__jit_debug_descriptor.action, __jit_debug_descriptor.relevant) = (UNREGISTER, self.entry);
            __jit_debug_register_code();
            drop(Box::from_raw(self.entry));
        }
    }
}

/// Adds an object file that a controller put in this process, for good: LLVM's protocol has no way to withdraw one.
pub fn register_for_good(object: Range<u64>, should_notify: bool) {
    add(object, should_notify);
}

fn add(object: Range<u64>, should_notify: bool) -> *mut Entry {
    let _locked = lock(&LIST);
    // SAFETY: the list is locked, so its entries are live.
    unsafe {
        let next = __jit_debug_descriptor.first;
        let entry = Entry { next, previous: null_mut(), object: object.start, size: object.end - object.start };
        let entry = Box::into_raw(Box::new(entry));
        if let Some(next) = next.as_mut() {
            next.previous = entry;
        }
        __jit_debug_descriptor = Descriptor { version: 1, action: REGISTER, relevant: entry, first: entry };
        if should_notify {
            __jit_debug_register_code();
        }
        entry
    }
}
