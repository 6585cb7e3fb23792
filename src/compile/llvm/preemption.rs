//! Lets the process's allocation functions preempt a module's own; see `session/preemption.rs`.

use inkwell::llvm_sys::prelude::LLVMModuleRef;

use super::IrModule;
use crate::executor::ALLOCATION_FUNCTIONS;

unsafe extern "C" {
    /// In `preemption.cpp`.
    fn jitney_llvm_allow_preemption(module: LLVMModuleRef, name: *const u8, size: usize);
}

impl IrModule {
    /// Has the module call the allocation functions that it defines by name, and assume nothing of their bodies.
    pub fn allow_preemption(&self) {
        self.with_raw(|module| {
            for name in ALLOCATION_FUNCTIONS.iter().map(|(name, _)| name.to_bytes()) {
                // SAFETY: the module is live and locked.
                unsafe { jitney_llvm_allow_preemption(module, name.as_ptr(), name.len()) };
            }
        });
    }
}
