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

// gdb looks for these two names in each library's own symbol table. Hidden, they are not merged with those of LLVM,
// which guards its list with another lock; weak, they still link into a program that has LLVM's.
std::arch::global_asm!(
    ".pushsection .text.__jit_debug_register_code, \"ax\"",
    ".weak __jit_debug_register_code",
    ".hidden __jit_debug_register_code",
    ".type __jit_debug_register_code, @function",
    ".balign 16",
    "__jit_debug_register_code: ret",
    ".popsection",
    ".pushsection .data.__jit_debug_descriptor, \"aw\"",
    ".weak __jit_debug_descriptor",
    ".hidden __jit_debug_descriptor",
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

/// Adds an object file in this process's memory to the list, for good: LLVM's protocol has no way to withdraw one.
pub fn register(object: Range<u64>, should_notify: bool) {
    static LIST: Mutex<()> = Mutex::new(());
    let _locked = lock(&LIST);
    // SAFETY: the list is locked, and its entries are never freed.
    unsafe {
        let next = __jit_debug_descriptor.first;
        let entry = Entry { next, previous: null_mut(), object: object.start, size: object.end - object.start };
        let entry = Box::into_raw(Box::new(entry));
        if !next.is_null() {
            (*next).previous = entry;
        }
        __jit_debug_descriptor = Descriptor { version: 1, action: REGISTER, relevant: entry, first: entry };
        if should_notify {
            __jit_debug_register_code();
        }
    }
}
