//! The symbols that an IR module will define, read without compiling it.

use std::ffi::CString;

use hashbrown::HashSet;
use inkwell::llvm_sys::core::{
    LLVMAliasGetAliasee, LLVMGetAlignment, LLVMGetFirstFunction, LLVMGetFirstGlobal, LLVMGetFirstGlobalAlias,
    LLVMGetFirstGlobalIFunc, LLVMGetLinkage, LLVMGetNextFunction, LLVMGetNextGlobal, LLVMGetNextGlobalAlias,
    LLVMGetNextGlobalIFunc, LLVMGetTypeKind, LLVMGetValueName2, LLVMGetVisibility, LLVMGlobalGetValueType,
    LLVMIsAFunction, LLVMIsAGlobalAlias, LLVMIsAGlobalIFunc, LLVMIsAGlobalObject, LLVMIsAGlobalVariable,
    LLVMIsDeclaration, LLVMIsThreadLocal, LLVMSetLinkage, LLVMSetValueName2,
};
use inkwell::llvm_sys::prelude::{LLVMModuleRef, LLVMValueRef};
use inkwell::llvm_sys::target::{LLVMABISizeOfType, LLVMGetModuleDataLayout};
use inkwell::llvm_sys::{
    LLVMLinkage, LLVMTypeKind, LLVMVisibility,
    comdat::{LLVMComdatSelectionKind, LLVMGetComdat, LLVMGetComdatSelectionKind},
};
use inkwell::module::Module;
use inkwell::values::FunctionValue;

use super::IrModule;
use crate::error::{Quoted, Result, error};
use crate::link::{Strength, Symbol, SymbolList};

/// Every function, variable, alias and IFUNC that the module defines.
pub fn definitions(module: &Module) -> impl Iterator<Item = LLVMValueRef> {
    type First = unsafe extern "C" fn(LLVMModuleRef) -> LLVMValueRef;
    type Next = unsafe extern "C" fn(LLVMValueRef) -> LLVMValueRef;
    let lists: [(First, Next); 4] = [
        (LLVMGetFirstFunction, LLVMGetNextFunction),
        (LLVMGetFirstGlobal, LLVMGetNextGlobal),
        (LLVMGetFirstGlobalAlias, LLVMGetNextGlobalAlias),
        (LLVMGetFirstGlobalIFunc, LLVMGetNextGlobalIFunc),
    ];
    let unless_null = |value: LLVMValueRef| (!value.is_null()).then_some(value);
    // SAFETY: the module is live while it is borrowed, and each value is passed to its own list's function.
    lists.into_iter().flat_map(move |(first, next)| unsafe {
        std::iter::successors(unless_null(first(module.as_mut_ptr())), move |&value| unless_null(next(value)))
            .filter(|&value| LLVMIsDeclaration(value) == 0)
    })
}

/// # Safety
/// The value is live, and keeps its name while the result is used.
pub unsafe fn name_of<'a>(value: LLVMValueRef) -> &'a [u8] {
    let mut length = 0;
    // SAFETY: the caller's promise. Even an empty name has an address.
    unsafe {
        let name = LLVMGetValueName2(value, &mut length);
        std::slice::from_raw_parts(name.cast(), length)
    }
}

pub fn symbols(module: &Module) -> Result<SymbolList> {
    let mut symbols = SymbolList::default();
    // SAFETY: each value is a global of this module.
    for (name, symbol) in definitions(module).filter_map(|value| unsafe { describe(module, value) }) {
        if name.contains(&0) {
            return Err(error!(InvalidIr, "the name {} has a zero byte", Quoted(name)));
        }
        symbols.push(name, symbol)?;
    }
    Ok(symbols)
}

/// # Safety
/// `value` is a global that `module` defines.
unsafe fn describe<'a>(module: &'a Module, value: LLVMValueRef) -> Option<(&'a [u8], Symbol)> {
    use LLVMLinkage::*;
    // SAFETY: the caller's promise. The name belongs to the module.
    unsafe {
        let is_comdat = is_deduplicated(value);
        let strength = match LLVMGetLinkage(value) {
            LLVMExternalLinkage if !is_comdat => Strength::Strong,
            LLVMExternalLinkage | LLVMLinkOnceAnyLinkage | LLVMLinkOnceODRLinkage => Strength::Weak,
            LLVMWeakAnyLinkage | LLVMWeakODRLinkage => Strength::Weak,
            LLVMCommonLinkage => Strength::Common,
            _ => return None,
        };
        let name = Some(name_of(value)).filter(|name| !name.is_empty())?;
        let its_type = LLVMGlobalGetValueType(value);
        let symbol = Symbol {
            size: match strength {
                Strength::Common => LLVMABISizeOfType(LLVMGetModuleDataLayout(module.as_mut_ptr()), its_type),
                _ => 0,
            },
            strength,
            alignment_bits: if strength == Strength::Common { LLVMGetAlignment(value).max(1).ilog2() as u8 } else { 0 },
            is_interchangeable: is_comdat
                || matches!(LLVMGetLinkage(value), LLVMLinkOnceODRLinkage | LLVMWeakODRLinkage),
            is_hidden: LLVMGetVisibility(value) == LLVMVisibility::LLVMHiddenVisibility,
            is_thread_local: !LLVMIsAGlobalVariable(value).is_null() && LLVMIsThreadLocal(value) != 0,
            is_function: LLVMGetTypeKind(its_type) == LLVMTypeKind::LLVMFunctionTypeKind,
            ..Symbol::absolute(0)
        };
        // A leading byte of one tells LLVM not to mangle the rest.
        Some((name.strip_prefix(b"\x01").unwrap_or(name), symbol))
    }
}

/// Whether a global is in a COMDAT group of which only one copy is kept.
///
/// # Safety
/// It is live.
unsafe fn is_deduplicated(value: LLVMValueRef) -> bool {
    // SAFETY: the caller's promise.
    unsafe {
        let group = if LLVMIsAGlobalObject(value).is_null() { std::ptr::null_mut() } else { LLVMGetComdat(value) };
        !group.is_null()
            && LLVMGetComdatSelectionKind(group) as u32
                != LLVMComdatSelectionKind::LLVMNoDuplicatesComdatSelectionKind as u32
    }
}

/// The optimizer may drop a `linkonce` definition that its own module does not need. Others may have been promised it.
pub fn keep_definitions(module: &Module) {
    for value in definitions(module) {
        // SAFETY: the value is a global of this module.
        unsafe {
            match LLVMGetLinkage(value) {
                LLVMLinkage::LLVMLinkOnceAnyLinkage => LLVMSetLinkage(value, LLVMLinkage::LLVMWeakAnyLinkage),
                LLVMLinkage::LLVMLinkOnceODRLinkage => LLVMSetLinkage(value, LLVMLinkage::LLVMWeakODRLinkage),
                _ => {}
            }
        }
    }
}

/// A function that other modules can call.
pub struct Exported<'a> {
    pub name: CString,
    /// The function, or an alias of it.
    pub value: LLVMValueRef,
    pub function: FunctionValue<'a>,
    is_interchangeable: bool,
}

pub fn exported_functions<'a>(module: &'a Module) -> impl Iterator<Item = Exported<'a>> {
    // SAFETY: each value is a global of this module.
    definitions(module).filter_map(|value| unsafe {
        let (name, Symbol { is_interchangeable, .. }) = describe(module, value)?;
        let aliased = if LLVMIsAGlobalAlias(value).is_null() { value } else { LLVMAliasGetAliasee(value) };
        let function = FunctionValue::new(LLVMIsAFunction(aliased))?;
        Some(Exported { name: CString::new(name).ok()?, value, function, is_interchangeable })
    })
}

impl IrModule {
    /// Each exported function, and whether it has parameters. Inline ones, and what an IFUNC chooses from, are left out.
    pub fn functions(&self) -> Vec<(CString, bool)> {
        self.with(|module| {
            // SAFETY: each value is a global of this module.
            let indirect = |value| unsafe { describe(module, value).filter(|_| !LLVMIsAGlobalIFunc(value).is_null()) };
            let stem = |name: &[u8]| name.split(|&byte| byte == b'.').next().map(Vec::from);
            let indirect: HashSet<_> = definitions(module).filter_map(indirect).map(|(name, _)| stem(name)).collect();
            let is_plain = |it: &Exported| !it.is_interchangeable && !indirect.contains(&stem(it.name.as_bytes()));
            let functions = exported_functions(module).filter(is_plain);
            functions.map(|it| (it.name, it.function.count_params() > 0)).collect()
        })
    }

    /// Sees to it that each function gets a symbol, even one that is private or has no name.
    pub fn name_functions(&self) {
        // SAFETY: each value is a global of this module.
        let name = |module: &Module| unsafe {
            for (function, index) in definitions(module).filter(|&it| !LLVMIsAFunction(it).is_null()).zip(0..) {
                if LLVMGetLinkage(function) == LLVMLinkage::LLVMPrivateLinkage {
                    LLVMSetLinkage(function, LLVMLinkage::LLVMInternalLinkage);
                }
                if name_of(function).is_empty() && LLVMGetLinkage(function) == LLVMLinkage::LLVMInternalLinkage {
                    let name = format!("anonymous.{index}");
                    LLVMSetValueName2(function, name.as_ptr().cast(), name.len());
                }
            }
        };
        self.with(name);
    }
}
