//! An IR module for this machine, and who disposes of it.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::ReentrantMutex;

use super::interface::{Action, Bytes, Callback, ContextRef, ModuleFacts, ModuleRef, Outcome};
use super::{backend, host_target, llvm_version, load};
use crate::error::{Error, Quoted, Result, error};

/// An LLVM context, and the lock that its users take turns with.
pub struct IrContext {
    raw: ContextRef,
    is_owned: AtomicBool,
    is_abandoned: AtomicBool,
    lock: ReentrantMutex<()>,
}

/// Clones share one module.
#[derive(Clone)]
pub struct IrModule(Arc<Held>);

struct Held {
    module: ModuleRef,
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
    /// The context is live, and whoever else uses it does so only through this. One that is owned is of the back end's
    /// LLVM, which is loaded.
    pub unsafe fn new(raw: *mut c_void, is_owned: bool) -> Arc<IrContext> {
        let (is_abandoned, lock) = Default::default();
        Arc::new(IrContext { raw, is_owned: is_owned.into(), is_abandoned, lock })
    }

    /// Its `LLVMContextRef`.
    pub fn raw(&self) -> *mut c_void {
        self.raw
    }

    /// What came of some work in it, or else LLVM's message. After a fatal error it is leaked, with its modules.
    pub(super) fn check<T>(&self, outcome: Outcome<T>) -> Result<T, String> {
        match outcome {
            Outcome::Done(value) => Ok(value),
            Outcome::Failed(failure) => {
                self.is_abandoned.fetch_or(failure.is_fatal, Ordering::Relaxed);
                Err(String::from_utf8_lossy(failure.message.get()).into_owned())
            }
        }
    }

    pub(super) fn is_abandoned(&self) -> bool {
        self.is_abandoned.load(Ordering::Relaxed)
    }
}

impl Drop for IrContext {
    fn drop(&mut self) {
        if *self.is_owned.get_mut() && !self.is_abandoned() {
            // SAFETY: it is ours, and so are any modules that are left in it.
            unsafe { (backend().dispose_context)(self.raw) };
        }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let _locked = self.context.lock.lock();
        if *self.is_owned.get_mut() && !self.context.is_abandoned() {
            // SAFETY: it is ours, and its context is locked.
            unsafe { (backend().dispose_module)(self.module) };
        }
    }
}

impl IrModule {
    /// Reads text or bitcode into a context of its own.
    pub fn parse(bytes: &[u8]) -> Result<IrModule> {
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let data_layout = &host_target()?.data_layout;
        // SAFETY: the context is new and so ours alone.
        unsafe {
            let context = IrContext::new((backend().create_context)(), true);
            let outcome = (backend().read)(context.raw, Bytes::new(bytes), data_layout.as_ptr());
            let module = context.check(outcome).map_err(|message| unreadable(&message))?;
            IrModule::unchecked(module, context, true).retargeted()
        }
    }

    /// Wraps an `LLVMModuleRef` that stays the host's until [`IrModule::adopt`].
    ///
    /// # Safety
    /// It is a module of some LLVM. Nothing else uses it or its context while this or a clone lives.
    pub unsafe fn borrow(module: *mut c_void) -> Result<IrModule> {
        let backend = load()?;
        // SAFETY: the caller's promise.
        if !unsafe { (backend.is_own_module)(module) } {
            let ours = llvm_version()?.to_string_lossy();
            return Err(error!(
                InvalidArgument,
                "the module was made by another copy of LLVM than Jitney's, {ours}; give Jitney its bitcode or its object"
            ));
        }
        // SAFETY: the caller's promise.
        unsafe { IrModule::unchecked(module, IrContext::new((backend.describe_module)(module).context, false), false) }
            .retargeted()
    }

    /// Wraps an `LLVMModuleRef` as it is, whatever its target.
    ///
    /// # Safety
    /// The module is valid IR from the LLVM of the back end, which is loaded, and is used only under the lock of `context`.
    pub unsafe fn unchecked(module: *mut c_void, context: Arc<IrContext>, is_owned: bool) -> IrModule {
        IrModule(Arc::new(Held { module, is_owned: is_owned.into(), context }))
    }

    /// Makes the last clone dispose of the module, and perhaps of its context.
    pub fn adopt(&self, with_context: bool) {
        self.0.is_owned.store(true, Ordering::Relaxed);
        self.0.context.is_owned.store(with_context, Ordering::Relaxed);
    }

    /// A copy in a context of its own.
    pub fn private_copy(&self) -> Result<IrModule> {
        IrModule::parse(&self.lasting_bitcode())
    }

    /// Its bitcode, in a form that keeps its debug information when it is read again.
    pub fn lasting_bitcode(&self) -> Vec<u8> {
        // SAFETY: the module is live and locked.
        self.with_raw(|module| unsafe { (backend().keep_debug_info)(module) });
        self.bitcode()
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
        // SAFETY: the module is live and locked.
        self.with_raw(|module| unsafe { (backend().write_bitcode)(module) }).get().to_vec()
    }

    /// The module as text.
    pub fn text(&self) -> Vec<u8> {
        // SAFETY: the module is live and locked.
        self.with_raw(|module| unsafe { (backend().write_text)(module) }).get().to_vec()
    }

    /// Lets every product be fused with a sum, or none.
    pub fn set_fusion(&self, is_allowed: bool) {
        // SAFETY: the module is live and locked.
        self.with_raw(|module| unsafe { (backend().set_fusion)(module, is_allowed) });
    }

    /// Whether folding constants could show that some of its code is dead.
    pub fn may_branch_on_constants(&self) -> bool {
        // SAFETY: the module is live and locked.
        self.with_raw(|module| unsafe { (backend().may_branch_on_constants)(module) })
    }

    /// Runs `make` with the context locked.
    ///
    /// # Safety
    /// It returns a new module in that context.
    pub(super) unsafe fn sibling(&self, make: impl FnOnce() -> ModuleRef) -> IrModule {
        // SAFETY: the caller's promise.
        self.with_raw(|_| unsafe { IrModule::unchecked(make(), self.0.context.clone(), true) })
    }

    /// Runs `work` on a module whose context nothing else uses. Once it `is_cancelled`, LLVM skips what passes it can.
    pub fn interruptibly<T>(&self, is_cancelled: &dyn Fn() -> bool, mut work: impl FnMut() -> Result<T>) -> Result<T> {
        let mut outcome = None;
        let mut work = || outcome = catch_unwind(AssertUnwindSafe(&mut work)).ok();
        // SAFETY: the module is live, and nothing else uses its context.
        unsafe { (backend().interruptibly)(self.0.module, Action::new(&mut &*is_cancelled), Action::new(&mut work)) };
        outcome.unwrap_or_else(|| Err(error!(Internal, "a bug in Jitney")))
    }

    /// Its `LLVMModuleRef`, for a host that has the context to itself.
    pub fn raw(&self) -> *mut c_void {
        self.0.module
    }

    /// Checks that it is valid IR.
    pub fn verify(&self) -> Result<()> {
        // SAFETY: the module is live and locked.
        let outcome = self.with_raw(|module| unsafe { (backend().verify)(module) });
        self.context().check(outcome).map_err(|message| error!(InvalidIr, "invalid IR: {message}"))?;

        let mut odd = None;
        let mut keep = |function: Bytes| odd = Some(function.get().to_vec());
        // SAFETY: the module is live and locked.
        self.with_raw(|module| unsafe { (backend().find_odd_landing_pad)(module, Callback::new(&mut keep)) });
        match odd {
            None => Ok(()),
            Some(function) => Err(error!(
                InvalidIr,
                "a landingpad in {} does not have two integers or pointers, for the exception and the selector",
                Quoted(&function)
            )),
        }
    }

    /// Its identifier.
    pub fn name(&self) -> Vec<u8> {
        self.with_facts(|facts| facts.name.get().to_vec())
    }

    /// Whether it has assembly outside functions, whose symbols only compiling reveals.
    pub fn has_assembly(&self) -> bool {
        self.with_facts(|facts| facts.has_assembly)
    }

    /// Whether its assembly, inside functions or outside, may take in other files.
    pub fn includes_files(&self) -> bool {
        // SAFETY: the module is live and locked.
        self.with_raw(|module| unsafe { (backend().includes_files)(module) })
    }

    /// Looks at the module as a whole. `work` must not change it.
    pub(super) fn with_facts<T>(&self, work: impl FnOnce(&ModuleFacts) -> T) -> T {
        // SAFETY: the module is live and locked.
        self.with_raw(|module| work(&unsafe { (backend().describe_module)(module) }))
    }

    /// Works on the module with its context locked.
    pub fn with_raw<T>(&self, work: impl FnOnce(ModuleRef) -> T) -> T {
        let _locked = self.0.context.lock.lock();
        work(self.0.module)
    }
}

/// LLVM's complaints about bitcode name its producer. If that is newer, it is the likely cause.
fn unreadable(message: &str) -> Error {
    let major = |version: &str| version.split('.').next()?.parse::<u32>().ok();
    let ours = backend().llvm_major;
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
