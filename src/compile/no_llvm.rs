//! Stands in for `llvm/` in a build without LLVM. No IR module can be made, so nothing is ever compiled.

use std::convert::Infallible;
use std::ffi::{CStr, CString, c_void};

use super::split::{Entry, Loop, Selection, SplitOptions, Upcall};
use super::{Controls, OptimizationLevel, Target};
use crate::error::{Error, Result, error};
use crate::link::SymbolList;

/// There is no LLVM.
pub const LLVM_VERSION: Option<&CStr> = None;

fn no_llvm() -> Error {
    error!(NoLlvm, "this Jitney was built without LLVM (JITNEY_LLVM=OFF), so it takes objects and archives but not IR")
}

/// Always fails.
pub fn host_target() -> Result<&'static Target> {
    Err(no_llvm())
}

/// Has no values.
#[derive(Clone)]
pub struct IrModule(Infallible);

#[allow(missing_docs)]
impl IrModule {
    pub fn parse(_bytes: &[u8]) -> Result<IrModule> {
        Err(no_llvm())
    }

    /// # Safety
    /// None is needed here.
    pub unsafe fn borrow(_module: *mut c_void) -> Result<IrModule> {
        Err(no_llvm())
    }

    pub fn adopt(&self, _with_context: bool) {
        match self.0 {}
    }

    pub fn symbols(&self) -> Result<SymbolList> {
        match self.0 {}
    }

    pub fn verify(&self) -> Result<()> {
        match self.0 {}
    }

    pub fn includes_files(&self) -> bool {
        match self.0 {}
    }

    pub fn may_branch_on_constants(&self) -> bool {
        match self.0 {}
    }

    pub fn text(&self) -> Vec<u8> {
        match self.0 {}
    }

    pub fn allow_preemption(&self) {
        match self.0 {}
    }

    pub fn set_fusion(&self, _is_allowed: bool) {
        match self.0 {}
    }

    pub fn has_assembly(&self) -> bool {
        match self.0 {}
    }

    pub fn private_copy(&self) -> Result<IrModule> {
        match self.0 {}
    }

    pub fn expendable(self) -> Result<IrModule> {
        self.private_copy()
    }

    pub fn bitcode(&self) -> Vec<u8> {
        match self.0 {}
    }

    pub fn functions(&self) -> Vec<(CString, bool)> {
        match self.0 {}
    }

    pub fn name_functions(&self) {
        match self.0 {}
    }

    pub fn add_packed_entries(&self, _names: &[CString], _all: bool) -> Result<()> {
        match self.0 {}
    }

    pub fn choose_cpu(&self, _cpu: Option<&CStr>, _changes: Option<&CStr>) -> Result<()> {
        match self.0 {}
    }

    pub fn needed_features(&self) -> Result<Vec<&'static CStr>> {
        match self.0 {}
    }

    pub fn interruptibly<T>(&self, _is_cancelled: &dyn Fn() -> bool, _work: impl FnMut() -> Result<T>) -> Result<T> {
        match self.0 {}
    }

    pub fn raw(&self) -> *mut c_void {
        match self.0 {}
    }

    pub fn name_definitions(&self) {
        match self.0 {}
    }

    pub fn lets_labels_out(&self) -> bool {
        match self.0 {}
    }

    /// # Safety
    /// None is needed here.
    pub unsafe fn insert_upcall(&self, _before: *mut c_void, _teller: &Upcall, _message: u64) -> Result<()> {
        match self.0 {}
    }
}

/// Has no values.
#[allow(missing_docs)]
pub struct Split {
    module: IrModule,
    pub entries: SymbolList<Entry>,
    pub loops: Vec<Loop>,
}

#[allow(missing_docs)]
impl Split {
    pub fn new(module: IrModule, _options: &SplitOptions) -> Result<Split> {
        match module.0 {}
    }

    pub fn whole(&self) -> IrModule {
        match self.module.0 {}
    }

    pub fn without_bodies(&self) -> IrModule {
        match self.module.0 {}
    }

    pub fn copy(&self, _selection: Selection) -> IrModule {
        match self.module.0 {}
    }

    pub fn seal(&self, piece: &IrModule, _is_in_reach: Option<&dyn Fn(u32) -> bool>) {
        match piece.0 {}
    }

    pub fn adapt(&self, replacement: &IrModule) -> Result<()> {
        match replacement.0 {}
    }
}

/// Has no values.
pub struct Inlinable(IrModule);

#[allow(missing_docs)]
impl Inlinable {
    pub fn new(library: &IrModule, _tag: u128) -> Result<Inlinable> {
        match library.0 {}
    }

    pub fn import_into(&self, _module: &IrModule) -> Result<()> {
        match self.0.0 {}
    }
}

/// Is never called.
#[derive(Default)]
pub struct Compiler {}

#[allow(missing_docs)]
impl Compiler {
    pub fn run_passes(
        &self,
        module: &IrModule,
        _level: OptimizationLevel,
        _passes: &str,
        _controls: &Controls,
    ) -> Result<()> {
        match module.0 {}
    }

    pub fn emit(&self, module: &IrModule, _level: OptimizationLevel, _controls: &Controls) -> Result<Vec<u8>> {
        match module.0 {}
    }
}

/// Is never called.
pub mod baseline {
    #[allow(missing_docs)]
    pub fn compile(
        module: &super::IrModule,
        _options: crate::compile::BaselineOptions,
    ) -> Result<Vec<u8>, Box<crate::compile::Refusal>> {
        match module.0 {}
    }
}
