//! Optimizing, and generating code.

use std::cell::Cell;
use std::ffi::{CStr, c_char};
use std::ptr::null_mut;

use inkwell::llvm_sys::core::LLVMGetModuleContext;
use inkwell::llvm_sys::error::{LLVMDisposeErrorMessage, LLVMErrorRef, LLVMGetErrorMessage};
use inkwell::llvm_sys::prelude::{LLVMBool, LLVMMemoryBufferRef};
use inkwell::llvm_sys::target_machine::LLVMCodeGenFileType;

use crate::cpu::jitney_llvm_machine_level;
use crate::diagnostics::{capture, failure, take_message};
use crate::fatal::survive;
use crate::floats::with_default_floats;
use crate::globals::keep_definitions;
use crate::interface::{
    Buffer, Bytes, Callback, Failure, MachineRef, ModuleRef, Outcome, Output, Passes, VectorLibrary,
};
use crate::module::hand_over;

// Out of memory, these throw.
unsafe extern "C-unwind" {
    /// In `passes.cpp`.
    fn jitney_llvm_run_passes(
        module: ModuleRef,
        machine: MachineRef,
        pipeline: *const c_char,
        vectorizes_blocks: bool,
        library: VectorLibrary,
    ) -> LLVMErrorRef;
    /// In `legalize.cpp`.
    fn jitney_llvm_prune_routines(module: ModuleRef);
    fn jitney_llvm_legalize(module: ModuleRef, is_unoptimized: bool);
    /// llvm-sys does not let it unwind.
    fn LLVMTargetMachineEmitToMemoryBuffer(
        machine: MachineRef,
        module: ModuleRef,
        kind: LLVMCodeGenFileType,
        message: *mut *mut c_char,
        buffer: *mut LLVMMemoryBufferRef,
    ) -> LLVMBool;
}

pub unsafe extern "C" fn run_passes(
    module: ModuleRef,
    machine: MachineRef,
    passes: &Passes,
    warn: Callback<Bytes<'static>>,
) -> Outcome<()> {
    let &Passes { pipeline, vectorizes_blocks, vector_library } = passes;
    // SAFETY: the interface's contract. An error is ours to consume, and then its message.
    unsafe {
        keep_definitions(module.cast());
        if CStr::from_ptr(pipeline).is_empty() {
            return Outcome::Done(());
        }
        with_diagnostics(module, warn, || {
            let error = survive(|| {
                jitney_llvm_prune_routines(module);
                jitney_llvm_run_passes(module, machine, pipeline, vectorizes_blocks, vector_library)
            })?;
            if error.is_null() {
                return Ok(());
            }
            let message = LLVMGetErrorMessage(error);
            let failure = failure(&CStr::from_ptr(message).to_string_lossy());
            LLVMDisposeErrorMessage(message);
            Err(failure)
        })
    }
}

pub unsafe extern "C" fn emit(
    module: ModuleRef,
    machine: MachineRef,
    output: Output,
    warn: Callback<Bytes<'static>>,
) -> Outcome<Buffer> {
    let (message, buffer) = (Cell::new(null_mut()), Cell::new(null_mut()));
    // SAFETY: the interface's contract. LLVM gives either a message or a buffer.
    unsafe {
        let generate = || {
            let kind = match output {
                Output::Object | Output::OrcObject => LLVMCodeGenFileType::LLVMObjectFile,
                Output::Assembly => LLVMCodeGenFileType::LLVMAssemblyFile,
            };
            LLVMTargetMachineEmitToMemoryBuffer(machine, module, kind, message.as_ptr(), buffer.as_ptr())
        };
        with_diagnostics(module, warn, || {
            let status = if output == Output::OrcObject {
                generate()
            } else {
                survive(|| {
                    jitney_llvm_legalize(module, jitney_llvm_machine_level(machine) == 0);
                    generate()
                })?
            };
            if status != 0 {
                return Err(failure(&take_message(message.get())));
            }
            Ok(hand_over(buffer.get()))
        })
    }
}

/// Runs a step of LLVM's, and passes on its warnings. An error that it reports along the way fails it too.
///
/// # Safety
/// The module is live, and no other thread uses its context.
unsafe fn with_diagnostics<T>(
    module: ModuleRef,
    mut warn: Callback<Bytes<'static>>,
    step: impl FnOnce() -> Result<T, Failure>,
) -> Outcome<T> {
    // LLVM folds calls such as `exp(1000)` by making them.
    let step = || with_default_floats(step);
    // SAFETY: the caller's promise.
    let (outcome, diagnostics) = unsafe { capture(LLVMGetModuleContext(module.cast()), step) };
    for warning in &diagnostics.warnings {
        // SAFETY: the text lasts for the call.
        warn.call(unsafe { Bytes::from_raw(warning.as_ptr(), warning.len()) });
    }
    diagnostics.judge(outcome).into()
}
