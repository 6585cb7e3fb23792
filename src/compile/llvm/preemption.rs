//! Lets the process's allocation functions preempt a module's own; see `session/preemption.rs`.

use inkwell::llvm_sys::prelude::LLVMValueRef;

use super::IrModule;
use super::globals::{definitions, name_of};
use crate::executor::is_allocation_function;

unsafe extern "C" {
    /// In `preemption.cpp`.
    fn jitney_llvm_allow_preemption(definition: LLVMValueRef);
}

impl IrModule {
    /// Has the module call the allocation functions that it defines by name, and assume nothing of their bodies.
    pub fn allow_preemption(&self) {
        // SAFETY: each value is a global of this module, which is locked.
        self.with(|module| unsafe {
            let own = definitions(module).filter(|&global| is_allocation_function(name_of(global)));
            Vec::from_iter(own).into_iter().for_each(|global| jitney_llvm_allow_preemption(global));
        });
    }
}
