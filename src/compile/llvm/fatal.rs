//! Turns LLVM's fatal errors into ordinary ones; see `fatal.cpp`.

use std::ffi::{CStr, c_void};

use iced_x86::{Decoder, DecoderOptions, InstructionInfoFactory, OpAccess, OpKind};

use super::IrContext;
use crate::error::{Result, error};

unsafe extern "C" {
    fn jitney_llvm_survive(
        work: extern "C-unwind" fn(*mut c_void),
        context: *mut c_void,
        message: *mut u8,
        capacity: usize,
        find_stores: unsafe extern "C" fn(*const u8, usize, &mut [u64; 2]),
    ) -> bool;
}

/// # Safety
/// `code` has `size` bytes.
unsafe extern "C" fn find_stores(code: *const u8, size: usize, words: &mut [u64; 2]) {
    // SAFETY: the caller's promise.
    let stored = x86_64_stores(unsafe { std::slice::from_raw_parts(code, size) }, code as u64);
    *words = stored.try_into().unwrap_or_default();
}

/// The words at fixed addresses that some code stores to.
fn x86_64_stores(code: &[u8], address: u64) -> Vec<u64> {
    let (mut words, mut factory) = (Vec::new(), InstructionInfoFactory::new());
    for instruction in Decoder::with_ip(64, code, address, DecoderOptions::NONE) {
        if instruction.is_ip_rel_memory_operand()
            && instruction.op0_kind() == OpKind::Memory
            && matches!(factory.info(&instruction).op0_access(), OpAccess::Write | OpAccess::ReadWrite)
        {
            let count = instruction.memory_size().size() as u64 / 8;
            words.extend((0..count).map(|index| instruction.ip_rel_memory_address() + 8 * index));
        }
    }
    words.sort_unstable();
    words.dedup();
    words
}

impl IrContext {
    /// Makes a call into LLVM. After a fatal error nothing in the context is used or freed again.
    ///
    /// # Safety
    /// `call` holds nothing with a destructor, since it may be left by `longjmp`. It works on this context alone, which
    /// holds nothing of anyone else's.
    pub(super) unsafe fn survive<T>(&self, call: impl Fn() -> T) -> Result<T> {
        extern "C-unwind" fn run(work: *mut c_void) {
            // SAFETY: it is the pointer below.
            unsafe { (*work.cast::<&mut dyn FnMut()>())() };
        }
        let (mut result, mut message) = (None, [0; 1024]);
        let mut work: &mut dyn FnMut() = &mut || result = Some(call());
        // SAFETY: the caller's promise, and the message has that much room.
        unsafe { jitney_llvm_survive(run, (&raw mut work).cast(), message.as_mut_ptr(), message.len(), find_stores) };
        result.ok_or_else(|| {
            self.abandon();
            let reason = CStr::from_bytes_until_nul(&message).unwrap_or_default().to_string_lossy();
            error!(CompileFailed, "{} (a fatal error in LLVM)", reason.trim_end())
        })
    }
}
