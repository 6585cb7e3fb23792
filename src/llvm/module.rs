//! Reading, checking and writing whole modules.

use std::cell::Cell;
use std::ffi::{CStr, c_char};
use std::mem::ManuallyDrop;
use std::ptr::null_mut;

use inkwell::debug_info::debug_metadata_version;
use inkwell::llvm_sys::bit_writer::LLVMWriteBitcodeToMemoryBuffer;
use inkwell::llvm_sys::core::{
    LLVMContextDispose, LLVMDisposeMemoryBuffer, LLVMGetBufferSize, LLVMGetBufferStart, LLVMGetDataLayoutStr,
    LLVMGetModuleContext, LLVMGetModuleIdentifier, LLVMGetModuleInlineAsm, LLVMGetNamedGlobal, LLVMGetTarget,
};
use inkwell::llvm_sys::prelude::{LLVMContextRef, LLVMMemoryBufferRef, LLVMValueRef};
use inkwell::module::{FlagBehavior, Module};

use crate::diagnostics::{capture, failure, take_message};
use crate::fatal::survive;
use crate::globals::name_of;
use crate::interface::{Buffer, Bytes, Callback, ContextRef, Failure, ModuleFacts, ModuleRef, Outcome, SplitRef};

// Out of memory, this throws.
unsafe extern "C-unwind" {
    /// In `read.cpp`.
    fn jitney_llvm_read(
        context: LLVMContextRef,
        bytes: *const u8,
        size: usize,
        data_layout: *const c_char,
        message: *mut *mut c_char,
    ) -> ModuleRef;
}

unsafe extern "C" {
    /// In `legalize.cpp`.
    fn jitney_llvm_find_odd_landing_pad(module: ModuleRef) -> LLVMValueRef;
    /// In `split/import.cpp`.
    fn jitney_llvm_import(module: ModuleRef, piece: ModuleRef, must_be_linked: bool);
    /// In `split/piece.cpp`.
    fn jitney_llvm_split_check(split: SplitRef, piece: ModuleRef, message: &mut *mut c_char) -> bool;
    fn jitney_llvm_split_adapt(split: SplitRef, piece: ModuleRef, message: &mut *mut c_char) -> bool;
}

/// inkwell's view of a module that stays the core's.
///
/// # Safety
/// The module is live, and no other thread uses its context, for as long as the result is used.
pub unsafe fn borrow<'a>(module: ModuleRef) -> ManuallyDrop<Module<'a>> {
    // SAFETY: the caller's promise.
    ManuallyDrop::new(unsafe { Module::new(module.cast()) })
}

/// Hands a buffer of LLVM's to the core, with no copy.
///
/// # Safety
/// The buffer is the caller's to dispose of.
pub unsafe fn hand_over(buffer: LLVMMemoryBufferRef) -> Buffer {
    struct Owned(LLVMMemoryBufferRef);
    impl AsRef<[u8]> for Owned {
        fn as_ref(&self) -> &[u8] {
            // SAFETY: the buffer holds its bytes.
            unsafe { Bytes::from_raw(LLVMGetBufferStart(self.0).cast(), LLVMGetBufferSize(self.0)) }.get()
        }
    }
    impl Drop for Owned {
        fn drop(&mut self) {
            // SAFETY: it is ours.
            unsafe { LLVMDisposeMemoryBuffer(self.0) };
        }
    }
    Buffer::new(Owned(buffer))
}

pub unsafe extern "C" fn dispose_context(context: ContextRef) {
    // SAFETY: the interface's contract.
    unsafe { LLVMContextDispose(context.cast()) };
}

pub unsafe extern "C" fn read(context: ContextRef, bytes: Bytes, data_layout: *const c_char) -> Outcome<ModuleRef> {
    // SAFETY: the interface's contract.
    let (module, diagnostics) = unsafe { capture(context.cast(), || parse(context.cast(), bytes.get(), data_layout)) };
    match module {
        Ok(module) => Outcome::Done(module),
        failed => diagnostics.judge(failed).into(),
    }
}

/// # Safety
/// As for [`read`].
unsafe fn parse(context: LLVMContextRef, bytes: &[u8], data_layout: *const c_char) -> Result<ModuleRef, Failure> {
    let message = Cell::new(null_mut());
    // SAFETY: the caller's promise. The reader returns either a module or a message.
    unsafe {
        let module = survive(|| jitney_llvm_read(context, bytes.as_ptr(), bytes.len(), data_layout, message.as_ptr()))?;
        if module.is_null() {
            return Err(failure(&take_message(message.get())));
        }
        Ok(module)
    }
}

pub unsafe extern "C" fn import(module: ModuleRef, bitcode: Bytes, must_be_linked: bool) -> Outcome<()> {
    // SAFETY: the interface's contract, and the piece is new in the module's context.
    unsafe {
        let context = LLVMGetModuleContext(module.cast());
        let (outcome, diagnostics) = capture(context, || {
            let piece = parse(context, bitcode.get(), LLVMGetDataLayoutStr(module.cast()))?;
            jitney_llvm_import(module, piece, must_be_linked);
            Ok(())
        });
        diagnostics.judge(outcome).into()
    }
}

pub unsafe extern "C" fn adapt_piece(split: SplitRef, replacement: ModuleRef) -> Outcome<()> {
    let mut message = null_mut();
    // SAFETY: the interface's contract. Each function that fails gives a message.
    unsafe {
        if jitney_llvm_split_check(split, replacement, &mut message)
            && jitney_llvm_split_adapt(split, replacement, &mut message)
        {
            return Outcome::Done(());
        }
        Outcome::Failed(failure(&take_message(message)))
    }
}

pub unsafe extern "C" fn write_bitcode(module: ModuleRef) -> Buffer {
    // SAFETY: the interface's contract, and the buffer is new.
    unsafe { hand_over(LLVMWriteBitcodeToMemoryBuffer(module.cast())) }
}

pub unsafe extern "C" fn write_text(module: ModuleRef) -> Buffer {
    // SAFETY: the interface's contract.
    Buffer::new(Vec::from(unsafe { borrow(module) }.print_to_string().to_bytes()))
}

pub unsafe extern "C" fn describe(module: ModuleRef) -> ModuleFacts<'static> {
    // SAFETY: the interface's contract. The module holds each text.
    unsafe {
        let module = module.cast();
        let (mut name_size, mut assembly_size) = (0, 0);
        let name = LLVMGetModuleIdentifier(module, &mut name_size);
        LLVMGetModuleInlineAsm(module, &mut assembly_size);
        let has_global = |name: &CStr| !LLVMGetNamedGlobal(module, name.as_ptr()).is_null();
        ModuleFacts {
            context: LLVMGetModuleContext(module).cast(),
            name: Bytes::from_raw(name.cast(), name_size),
            triple: Bytes::new(CStr::from_ptr(LLVMGetTarget(module)).to_bytes()),
            data_layout: Bytes::new(CStr::from_ptr(LLVMGetDataLayoutStr(module)).to_bytes()),
            has_assembly: assembly_size > 0,
            has_constructors: has_global(c"llvm.global_ctors") || has_global(c"llvm.global_dtors"),
        }
    }
}

pub unsafe extern "C" fn verify(module: ModuleRef) -> Outcome<()> {
    // SAFETY: the interface's contract.
    match unsafe { borrow(module) }.verify() {
        Ok(()) => Outcome::Done(()),
        Err(message) => Outcome::Failed(failure(&message.to_string_lossy())),
    }
}

pub unsafe extern "C" fn find_odd_landing_pad(module: ModuleRef, mut show: Callback<Bytes<'static>>) {
    // SAFETY: the interface's contract, and the result is null or one of the module's functions.
    unsafe {
        let function = jitney_llvm_find_odd_landing_pad(module);
        if !function.is_null() {
            show.call(name_of(function));
        }
    }
}

pub unsafe extern "C" fn keep_debug_info(module: ModuleRef) {
    const FLAG: &str = "Debug Info Version";
    // SAFETY: the interface's contract.
    let module = unsafe { borrow(module) };
    if module.get_global_metadata_size("llvm.dbg.cu") > 0 && module.get_flag(FLAG).is_none() {
        let version = module.get_context().i32_type().const_int(debug_metadata_version().into(), false);
        module.add_basic_value_flag(FLAG, FlagBehavior::Warning, version);
    }
}
