//! A host's callbacks, and what they are shown.

use std::ffi::{CStr, c_void};
use std::sync::Arc;

use super::Task;
use super::counts::Profile;
use super::module::StubbedModule;
use crate::compile::{CompileOptions, IrModule, OptimizationLevel, llvm};
use crate::error::{Error, Quoted, Result, error};
use crate::session::{LibraryId, ModuleId, Session};

/// Works on the IR of a module's next version.
pub type RevisionHook = dyn Fn(&Revision) -> Result<()> + Send + Sync;

/// Gives an object that defines the named functions of a module's bitcode, and refers to version 1 for all else.
pub type CodeGenerator = dyn Fn(&[u8], &[&[u8]]) -> Result<Vec<u8>> + Send + Sync;

/// Each may be called on any thread, and with no lock held.
#[allow(clippy::type_complexity)]
#[derive(Clone, Default)]
pub struct Hooks {
    /// Decides when the first version asks to be reoptimized, in place of the thresholds.
    pub profiler: Option<Arc<RevisionHook>>,
    /// Makes the next version, in place of LLVM's pipeline on what is hot.
    pub reoptimizer: Option<Arc<RevisionHook>>,
    /// Makes the pieces, in place of the back end.
    pub code_generator: Option<Arc<CodeGenerator>>,
    /// Says where a call goes whose function, which is named, could not be compiled or linked.
    pub lazy_failure: Option<Arc<dyn Fn(&CStr, Error) -> u64 + Send + Sync>>,
    /// Is told of the failures that no call can return.
    pub reporter: Option<Arc<dyn Fn(Error) + Send + Sync>>,
    /// Takes the tasks.
    pub queue: Option<Arc<dyn Fn(Task) + Send + Sync>>,
}

/// The IR of a module's next version, in a context of its own.
pub struct Revision<'a> {
    pub(super) session: &'a Session,
    pub(super) ir: &'a IrModule,
    pub(super) unit: u64,
    /// That of the code which it is to replace, or zero.
    pub version: u64,
    /// `None` for the first version.
    pub(super) running: Option<(&'a StubbedModule, &'a [Profile])>,
}

impl Revision<'_> {
    /// What [`super::Runtime::identify`] gives for the module.
    pub fn unit_id(&self) -> u64 {
        self.unit
    }

    /// `None` while the module is being added.
    pub fn module(&self) -> Option<(LibraryId, ModuleId)> {
        let (module, _) = self.running?;
        module.place().map(|place| (place.library, place.module))
    }

    /// Its `LLVMModuleRef`.
    pub fn raw(&self) -> *mut c_void {
        self.ir.raw()
    }

    /// How often a function's first version was called, and how often its loops went round.
    pub fn counts(&self, name: &[u8]) -> Result<(u64, u64)> {
        let Some((module, profiles)) = self.running else { return Ok((0, 0)) };
        let function = module
            .functions()
            .get(name)
            .ok_or_else(|| error!(SymbolNotFound, "no function {} is counted", Quoted(name)))?;
        let Profile { calls, iterations, .. } = profiles[*function as usize];
        Ok((calls, iterations))
    }

    /// Inserts a request to reoptimize the version that this will be.
    ///
    /// # Safety
    /// `before` is a live `LLVMValueRef`.
    pub unsafe fn insert_request(&self, before: *mut c_void) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.ir.insert_request(before, self.version + 1) }
    }

    /// Runs LLVM's standard passes, if the IR is still valid.
    pub fn optimize(&self, level: OptimizationLevel) -> Result<()> {
        self.ir.verify()?;
        let options = match self.running {
            Some((module, _)) => module.compile_options(),
            None => &CompileOptions::default(),
        };
        let is_cancelled = || self.running.is_some_and(|(module, _)| module.tiers.is_cancelled());
        llvm::in_background(|| {
            self.ir.interruptibly(&is_cancelled, || self.session.driver().optimize(self.ir, level, options))
        })
    }
}
