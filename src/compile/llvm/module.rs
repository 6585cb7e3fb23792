//! A verified IR module for this machine, and who disposes of it.

use std::ffi::{c_char, c_void};
use std::mem::ManuallyDrop;
use std::sync::{Arc, Mutex};

use inkwell::llvm_sys::core::{
    LLVMContextCreate, LLVMContextDispose, LLVMDisposeModule, LLVMGetModuleContext, LLVMGetModuleInlineAsm,
};
use inkwell::llvm_sys::prelude::{LLVMContextRef, LLVMModuleRef};
use inkwell::module::Module;

use super::{LLVM_VERSION, diagnostics, globals, target};
use crate::error::{Error, Result, error};
use crate::link::SymbolList;
use crate::os::lock;

unsafe extern "C" {
    /// In `read.cpp`.
    fn jitney_llvm_read(
        context: LLVMContextRef,
        bytes: *const u8,
        size: usize,
        data_layout: *const c_char,
        message: &mut *mut c_char,
    ) -> LLVMModuleRef;
}

/// Clones share one module, and take turns with it.
#[derive(Clone)]
pub struct IrModule(Arc<Mutex<Held>>);

struct Held {
    module: LLVMModuleRef,
    owns_module: bool,
    owns_context: bool,
}

// SAFETY: a context may move between threads, and whoever makes a `Held` promises that nothing else uses it.
unsafe impl Send for Held {}

impl Drop for Held {
    fn drop(&mut self) {
        // SAFETY: each is disposed of only if it is ours. Disposing of a context disposes of its modules.
        unsafe {
            if self.owns_context {
                LLVMContextDispose(LLVMGetModuleContext(self.module));
            } else if self.owns_module {
                LLVMDisposeModule(self.module);
            }
        }
    }
}

impl IrModule {
    /// Reads text or bitcode into a context of its own.
    pub fn parse(bytes: &[u8]) -> Result<IrModule> {
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let data_layout = target::host_target()?.data_layout.as_ptr();
        let mut message = std::ptr::null_mut();
        // SAFETY: the context is new and so ours alone. The reader returns either a module in it or a message.
        unsafe {
            let context = LLVMContextCreate();
            let read = || jitney_llvm_read(context, bytes.as_ptr(), bytes.len(), data_layout, &mut message);
            let (module, _) = diagnostics::capture(context, read);
            if module.is_null() {
                LLVMContextDispose(context);
                return Err(unreadable(&diagnostics::take_message(message)));
            }
            IrModule::check(Held { module, owns_module: true, owns_context: true })
        }
    }

    /// Wraps an `LLVMModuleRef` that stays the host's until [`IrModule::adopt`].
    ///
    /// # Safety
    /// The module is from the LLVM that Jitney uses. Nothing else uses it or its context while this or a clone lives.
    pub unsafe fn borrow(module: *mut c_void) -> Result<IrModule> {
        IrModule::check(Held { module: module.cast(), owns_module: false, owns_context: false })
    }

    /// Makes the last clone dispose of the module, and perhaps of its context.
    pub fn adopt(&self, with_context: bool) {
        let mut held = lock(&self.0);
        (held.owns_module, held.owns_context) = (true, with_context);
    }

    fn check(held: Held) -> Result<IrModule> {
        let checked = IrModule(Arc::new(Mutex::new(held)));
        checked.with(|module| {
            target::retarget(module)?;
            module.verify().map_err(|message| error!(InvalidIr, "invalid IR: {}", message.to_string_lossy().trim_end()))
        })?;
        Ok(checked)
    }

    /// What it will define, apart from what its assembly does.
    pub fn symbols(&self) -> Result<SymbolList> {
        self.with(globals::symbols)
    }

    /// Whether it has assembly outside functions, whose symbols only compiling reveals.
    pub fn has_assembly(&self) -> bool {
        let mut length = 0;
        // SAFETY: the module is live and locked.
        self.with(|module| unsafe { LLVMGetModuleInlineAsm(module.as_mut_ptr(), &mut length) });
        length > 0
    }

    pub(super) fn with<T>(&self, work: impl FnOnce(&Module) -> T) -> T {
        let held = lock(&self.0);
        // SAFETY: the module is live and locked, and the wrapper is kept from disposing of it.
        work(&ManuallyDrop::new(unsafe { Module::new(held.module) }))
    }
}

/// LLVM's complaints about bitcode name its producer. If that is newer, it is the likely cause.
fn unreadable(message: &str) -> Error {
    let major = |version: &str| version.split('.').next()?.parse::<u32>().ok();
    let ours = LLVM_VERSION.and_then(|version| major(version.to_str().ok()?)).unwrap_or_default();
    match message.split_once("Producer: 'LLVM").and_then(|(_, version)| major(version)) {
        Some(theirs) if theirs > ours => {
            error!(
                InvalidIr,
                "bitcode from LLVM {theirs} is too new for this Jitney, which uses LLVM {ours}: {message}"
            )
        }
        _ => error!(InvalidIr, "invalid IR: {message}"),
    }
}
