//! An IR module for this machine, and who disposes of it.

use std::cell::Cell;
use std::ffi::{c_char, c_void};
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use inkwell::debug_info::debug_metadata_version;
use inkwell::llvm_sys::bit_writer::LLVMWriteBitcodeToMemoryBuffer;
use inkwell::llvm_sys::core::{
    LLVMContextCreate, LLVMContextDispose, LLVMDisposeMemoryBuffer, LLVMGetBufferSize, LLVMGetBufferStart,
    LLVMGetModuleContext, LLVMGetModuleInlineAsm,
};
use inkwell::llvm_sys::prelude::{LLVMContextRef, LLVMMemoryBufferRef, LLVMModuleRef, LLVMValueRef};
use inkwell::module::{FlagBehavior, Module};
use inkwell::values::FunctionValue;
use parking_lot::ReentrantMutex;

use super::{LLVM_VERSION, diagnostics, globals, target};
use crate::error::{Error, Quoted, Result, error};
use crate::link::SymbolList;

unsafe extern "C-unwind" {
    /// In `read.cpp`.
    fn jitney_llvm_read(
        context: LLVMContextRef,
        bytes: *const u8,
        size: usize,
        data_layout: *const c_char,
        message: *mut *mut c_char,
    ) -> LLVMModuleRef;
}

unsafe extern "C" {
    /// In `identity.cpp`.
    fn jitney_llvm_is_ours(module: *mut c_void) -> bool;
    /// In `includes.cpp`.
    fn jitney_llvm_includes_files(module: LLVMModuleRef) -> bool;
    /// In `fusion.cpp`.
    fn jitney_llvm_set_fusion(module: LLVMModuleRef, is_allowed: bool);
    /// In `legalize.cpp`.
    fn jitney_llvm_may_branch_on_constants(module: LLVMModuleRef) -> bool;
    fn jitney_llvm_find_odd_landing_pad(module: LLVMModuleRef) -> LLVMValueRef;
    /// In `cache_order.cpp`.
    fn jitney_llvm_dispose(module: LLVMModuleRef);
    /// In `interrupt.cpp`.
    #[allow(improper_ctypes, reason = "the contexts are only passed back")]
    fn jitney_llvm_interruptibly(
        module: LLVMModuleRef,
        is_cancelled: extern "C" fn(&&dyn Fn() -> bool) -> bool,
        context: &&dyn Fn() -> bool,
        work: extern "C" fn(&mut &mut dyn FnMut()),
        work_context: &mut &mut dyn FnMut(),
    );
}

/// An LLVM context, and the lock that its users take turns with.
pub struct IrContext {
    raw: LLVMContextRef,
    is_owned: AtomicBool,
    is_abandoned: AtomicBool,
    lock: ReentrantMutex<()>,
}

/// Clones share one module.
#[derive(Clone)]
pub struct IrModule(Arc<Held>);

struct Held {
    module: LLVMModuleRef,
    is_owned: AtomicBool,
    /// Its lock guards the module, even one that a host made in another context.
    context: Arc<IrContext>,
}

// SAFETY: a context may move between threads, and is used only under its lock.
unsafe impl Send for IrContext {}
// SAFETY: as above.
unsafe impl Sync for IrContext {}
// SAFETY: as above.
unsafe impl Send for Held {}
// SAFETY: as above.
unsafe impl Sync for Held {}

impl IrContext {
    /// # Safety
    /// The context is live, and whoever else uses it does so only through this.
    pub unsafe fn new(raw: *mut c_void, is_owned: bool) -> Arc<IrContext> {
        let (is_abandoned, lock) = Default::default();
        Arc::new(IrContext { raw: raw.cast(), is_owned: is_owned.into(), is_abandoned, lock })
    }

    /// Its `LLVMContextRef`.
    pub fn raw(&self) -> *mut c_void {
        self.raw.cast()
    }

    /// Leaks it, with its modules.
    pub(super) fn abandon(&self) {
        self.is_abandoned.store(true, Ordering::Relaxed);
    }

    pub(super) fn is_abandoned(&self) -> bool {
        self.is_abandoned.load(Ordering::Relaxed)
    }
}

impl Drop for IrContext {
    fn drop(&mut self) {
        if *self.is_owned.get_mut() && !self.is_abandoned() {
            // SAFETY: it is ours, and so are any modules that are left in it.
            unsafe { LLVMContextDispose(self.raw) };
        }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let _locked = self.context.lock.lock();
        if *self.is_owned.get_mut() && !self.context.is_abandoned() {
            // SAFETY: it is ours, and its context is locked.
            unsafe { jitney_llvm_dispose(self.module) };
        }
    }
}

impl IrModule {
    /// Reads text or bitcode into a context of its own.
    pub fn parse(bytes: &[u8]) -> Result<IrModule> {
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        // SAFETY: the context is new and so ours alone.
        unsafe {
            let context = IrContext::new(LLVMContextCreate().cast(), true);
            let (module, said) = diagnostics::capture(context.raw, || read(&context, bytes));
            let module = module.map_err(|failure| said.first_error.map_or(failure, |cause| unreadable(&cause)))?;
            IrModule::unchecked(module.cast(), context, true).retargeted()
        }
    }

    /// Wraps an `LLVMModuleRef` that stays the host's until [`IrModule::adopt`].
    ///
    /// # Safety
    /// It is a module of some LLVM. Nothing else uses it or its context while this or a clone lives.
    pub unsafe fn borrow(module: *mut c_void) -> Result<IrModule> {
        // SAFETY: the caller's promise.
        if !unsafe { jitney_llvm_is_ours(module) } {
            let ours = LLVM_VERSION.unwrap_or_default().to_string_lossy();
            return Err(error!(
                InvalidArgument,
                "the module was made by another copy of LLVM than Jitney's, {ours}; give Jitney its bitcode or its object"
            ));
        }
        // SAFETY: the caller's promise.
        unsafe { IrModule::unchecked(module, IrContext::new(LLVMGetModuleContext(module.cast()).cast(), false), false) }
            .retargeted()
    }

    /// Wraps an `LLVMModuleRef` as it is, whatever its target.
    ///
    /// # Safety
    /// The module is valid IR from the LLVM that Jitney uses, and is used only under the lock of `context`.
    pub unsafe fn unchecked(module: *mut c_void, context: Arc<IrContext>, is_owned: bool) -> IrModule {
        IrModule(Arc::new(Held { module: module.cast(), is_owned: is_owned.into(), context }))
    }

    /// Makes the last clone dispose of the module, and perhaps of its context.
    pub fn adopt(&self, with_context: bool) {
        self.0.is_owned.store(true, Ordering::Relaxed);
        self.0.context.is_owned.store(with_context, Ordering::Relaxed);
    }

    /// A copy in a context of its own.
    pub fn private_copy(&self) -> Result<IrModule> {
        // The reader drops debug information that has no version.
        self.with(|module| {
            const VERSION: &str = "Debug Info Version";
            if module.get_global_metadata_size("llvm.dbg.cu") > 0 && module.get_flag(VERSION).is_none() {
                let version = module.get_context().i32_type().const_int(debug_metadata_version().into(), false);
                module.add_basic_value_flag(VERSION, FlagBehavior::Warning, version);
            }
        });
        IrModule::parse(&self.bitcode())
    }

    /// Itself if it is ours and alone in its context, and otherwise a copy. Only such a module can be left behind after
    /// a fatal error.
    pub fn expendable(self) -> Result<IrModule> {
        let Held { is_owned, context, .. } = &*self.0;
        let is_ours = is_owned.load(Ordering::Relaxed) && context.is_owned.load(Ordering::Relaxed);
        if is_ours && Arc::strong_count(context) == 1 { Ok(self) } else { self.private_copy() }
    }

    pub(super) fn context(&self) -> &IrContext {
        &self.0.context
    }

    /// The module as a file.
    pub fn bitcode(&self) -> Vec<u8> {
        // SAFETY: the module is live and locked, and the buffer is ours.
        unsafe { take_buffer(self.with_raw(|module| LLVMWriteBitcodeToMemoryBuffer(module))) }
    }

    /// The module as text.
    pub fn text(&self) -> Vec<u8> {
        self.with(|module| module.print_to_string().to_bytes().to_vec())
    }

    /// Lets every product be fused with a sum, or none.
    pub fn set_fusion(&self, is_allowed: bool) {
        // SAFETY: the module is live and locked.
        self.with_raw(|module| unsafe { jitney_llvm_set_fusion(module, is_allowed) });
    }

    /// Whether folding constants could show that some of its code is dead.
    pub fn may_branch_on_constants(&self) -> bool {
        // SAFETY: the module is live and locked.
        self.with_raw(|module| unsafe { jitney_llvm_may_branch_on_constants(module) })
    }

    /// Runs `make` with the context locked.
    ///
    /// # Safety
    /// It returns a new module in that context.
    pub(super) unsafe fn sibling(&self, make: impl FnOnce() -> LLVMModuleRef) -> IrModule {
        // SAFETY: the caller's promise.
        self.with_raw(|_| unsafe { IrModule::unchecked(make().cast(), self.0.context.clone(), true) })
    }

    /// Runs `work` on a module whose context nothing else uses. Once it `is_cancelled`, LLVM skips what passes it can.
    pub fn interruptibly<T>(&self, is_cancelled: &dyn Fn() -> bool, mut work: impl FnMut() -> Result<T>) -> Result<T> {
        extern "C" fn ask(is_cancelled: &&dyn Fn() -> bool) -> bool {
            is_cancelled()
        }
        extern "C" fn run(work: &mut &mut dyn FnMut()) {
            work();
        }
        let mut outcome = None;
        let mut work: &mut dyn FnMut() = &mut || outcome = catch_unwind(AssertUnwindSafe(&mut work)).ok();
        // SAFETY: the module is live, and each function gets its own context.
        unsafe { jitney_llvm_interruptibly(self.0.module, ask, &is_cancelled, run, &mut work) };
        outcome.unwrap_or_else(|| Err(error!(Internal, "a bug in Jitney")))
    }

    /// Its `LLVMModuleRef`, for a host that has the context to itself.
    pub fn raw(&self) -> *mut c_void {
        self.0.module.cast()
    }

    fn retargeted(self) -> Result<IrModule> {
        self.with(target::retarget).map(|()| self)
    }

    /// Checks that it is valid IR.
    pub fn verify(&self) -> Result<()> {
        self.with(|module| module.verify())
            .map_err(|message| error!(InvalidIr, "invalid IR: {}", message.to_string_lossy().trim_end()))?;
        // SAFETY: the module is live and locked, and the result is null or one of its functions.
        self.with_raw(|module| match unsafe { FunctionValue::new(jitney_llvm_find_odd_landing_pad(module)) } {
            None => Ok(()),
            Some(function) => Err(error!(
                InvalidIr,
                "a landingpad in {} does not have two integers or pointers, for the exception and the selector",
                Quoted(function.get_name().to_bytes())
            )),
        })
    }

    /// What it will define, apart from what its assembly does.
    pub fn symbols(&self) -> Result<SymbolList> {
        self.with(globals::symbols)
    }

    /// Whether it has assembly outside functions, whose symbols only compiling reveals.
    pub fn has_assembly(&self) -> bool {
        self.with_assembly(|text| !text.is_empty())
    }

    /// Whether its assembly, inside functions or outside, may take in other files.
    pub fn includes_files(&self) -> bool {
        // SAFETY: the module is live and locked.
        self.with_raw(|module| unsafe { jitney_llvm_includes_files(module) })
    }

    fn with_assembly<T>(&self, work: impl FnOnce(&[u8]) -> T) -> T {
        let mut length = 0;
        // SAFETY: the module is live and locked, and holds the text.
        self.with_raw(|module| unsafe {
            let text = LLVMGetModuleInlineAsm(module, &mut length);
            work(std::slice::from_raw_parts(text.cast(), length))
        })
    }

    /// Works on the module with its context locked.
    pub fn with_raw<T>(&self, work: impl FnOnce(LLVMModuleRef) -> T) -> T {
        let _locked = self.0.context.lock.lock();
        work(self.0.module)
    }

    pub(super) fn with<T>(&self, work: impl FnOnce(&Module) -> T) -> T {
        // SAFETY: the module is live and locked, and the wrapper is kept from disposing of it.
        self.with_raw(|module| work(&ManuallyDrop::new(unsafe { Module::new(module) })))
    }
}

/// # Safety
/// The buffer is the caller's to dispose of.
pub(super) unsafe fn take_buffer(buffer: LLVMMemoryBufferRef) -> Vec<u8> {
    // SAFETY: the caller's promise.
    unsafe {
        let bytes = std::slice::from_raw_parts(LLVMGetBufferStart(buffer).cast(), LLVMGetBufferSize(buffer)).to_vec();
        LLVMDisposeMemoryBuffer(buffer);
        bytes
    }
}

/// Reads text or bitcode into a new module, which the caller owns.
///
/// # Safety
/// The context is live, and used by this thread alone.
pub(super) unsafe fn read(context: &IrContext, bytes: &[u8]) -> Result<LLVMModuleRef> {
    let (data_layout, message) = (target::host_target()?.data_layout.as_ptr(), Cell::new(std::ptr::null_mut()));
    // SAFETY: the caller's promise. The reader returns either a module or a message.
    unsafe {
        let read = || jitney_llvm_read(context.raw, bytes.as_ptr(), bytes.len(), data_layout, message.as_ptr());
        let module = context.survive(read).map_err(|failure| unreadable(&failure.to_string()))?;
        if module.is_null() { Err(unreadable(&diagnostics::take_message(message.get()))) } else { Ok(module) }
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
