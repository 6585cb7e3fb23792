//! A module's functions, variables, aliases and IFUNCs.

use inkwell::llvm_sys::LLVMLinkage::*;
use inkwell::llvm_sys::comdat::{LLVMComdatSelectionKind, LLVMGetComdat, LLVMGetComdatSelectionKind};
use inkwell::llvm_sys::core::*;
use inkwell::llvm_sys::prelude::{LLVMModuleRef, LLVMValueRef};
use inkwell::llvm_sys::target::{LLVMABISizeOfType, LLVMGetModuleDataLayout};
use inkwell::llvm_sys::{LLVMTypeKind, LLVMVisibility};
use inkwell::values::{AsValueRef, FunctionValue};

use crate::interface::{Binding, Bytes, Callback, Definition, DefinitionKind, ModuleRef};
use crate::module::borrow;

/// Visits every global that a module defines, its functions first.
///
/// # Safety
/// The module is live, no other thread uses its context, and `visit` removes nothing from it.
unsafe fn visit_definitions(module: LLVMModuleRef, mut visit: impl FnMut(LLVMValueRef)) {
    type First = unsafe extern "C" fn(LLVMModuleRef) -> LLVMValueRef;
    type Next = unsafe extern "C" fn(LLVMValueRef) -> LLVMValueRef;
    let lists: [(First, Next); 4] = [
        (LLVMGetFirstFunction, LLVMGetNextFunction),
        (LLVMGetFirstGlobal, LLVMGetNextGlobal),
        (LLVMGetFirstGlobalAlias, LLVMGetNextGlobalAlias),
        (LLVMGetFirstGlobalIFunc, LLVMGetNextGlobalIFunc),
    ];
    for (first, next) in lists {
        // SAFETY: the caller's promise, and each value is passed to its own list's function.
        unsafe {
            let mut value = first(module);
            while !value.is_null() {
                if LLVMIsDeclaration(value) == 0 {
                    visit(value);
                }
                value = next(value);
            }
        }
    }
}

/// # Safety
/// The value is live, and keeps its name while the result is used.
pub unsafe fn name_of(value: LLVMValueRef) -> Bytes<'static> {
    let mut size = 0;
    // SAFETY: the caller's promise.
    unsafe {
        let name = LLVMGetValueName2(value, &mut size);
        Bytes::from_raw(name.cast(), size)
    }
}

/// The function that a global is, or is an alias of.
///
/// # Safety
/// The global is live.
pub unsafe fn function_behind<'a>(global: LLVMValueRef) -> Option<FunctionValue<'a>> {
    // SAFETY: the caller's promise.
    unsafe {
        let aliased = if LLVMIsAGlobalAlias(global).is_null() { global } else { LLVMAliasGetAliasee(global) };
        FunctionValue::new(LLVMIsAFunction(aliased))
    }
}

pub unsafe extern "C" fn for_each_definition(module: ModuleRef, mut show: Callback<Definition<'static>>) {
    // SAFETY: the interface's contract.
    unsafe { visit_definitions(module.cast(), |value| show.call(describe(module.cast(), value))) };
}

pub unsafe extern "C" fn for_each_declaration(module: ModuleRef, mut show: Callback<Bytes<'static>>) {
    // SAFETY: the interface's contract.
    unsafe {
        for function in borrow(module).get_functions().filter(|function| function.count_basic_blocks() == 0) {
            show.call(name_of(function.as_value_ref()));
        }
    }
}

/// # Safety
/// `value` is a global that `module` defines.
unsafe fn describe(module: LLVMModuleRef, value: LLVMValueRef) -> Definition<'static> {
    // SAFETY: the caller's promise.
    unsafe {
        let is_comdat = is_deduplicated(value);
        let linkage = LLVMGetLinkage(value);
        let is_odr = matches!(linkage, LLVMLinkOnceODRLinkage | LLVMWeakODRLinkage);
        let binding = match linkage {
            LLVMExternalLinkage if !is_comdat => Binding::Strong,
            LLVMExternalLinkage | LLVMLinkOnceAnyLinkage | LLVMLinkOnceODRLinkage => Binding::Weak,
            LLVMWeakAnyLinkage | LLVMWeakODRLinkage => Binding::Weak,
            LLVMCommonLinkage => Binding::Common,
            _ => Binding::Local,
        };
        let function = function_behind(value);
        let kind = if function.is_some() {
            DefinitionKind::Function
        } else if !LLVMIsAGlobalIFunc(value).is_null() {
            DefinitionKind::IndirectFunction
        } else {
            DefinitionKind::Other
        };
        let its_type = LLVMGlobalGetValueType(value);
        let (size, alignment) = match binding {
            Binding::Common => (LLVMABISizeOfType(LLVMGetModuleDataLayout(module), its_type), LLVMGetAlignment(value)),
            _ => (0, 0),
        };
        Definition {
            value: value.cast(),
            name: name_of(value),
            kind,
            binding,
            is_interchangeable: is_comdat || is_odr,
            is_hidden: LLVMGetVisibility(value) == LLVMVisibility::LLVMHiddenVisibility,
            is_thread_local: !LLVMIsAGlobalVariable(value).is_null() && LLVMIsThreadLocal(value) != 0,
            is_code: LLVMGetTypeKind(its_type) == LLVMTypeKind::LLVMFunctionTypeKind,
            has_parameters: function.is_some_and(|function| function.count_params() > 0),
            alignment,
            size,
        }
    }
}

/// Whether a global is in a COMDAT group of which only one copy is kept.
///
/// # Safety
/// It is live.
unsafe fn is_deduplicated(value: LLVMValueRef) -> bool {
    // SAFETY: the caller's promise.
    unsafe {
        if LLVMIsAGlobalObject(value).is_null() {
            return false;
        }
        let group = LLVMGetComdat(value);
        !group.is_null()
            && !matches!(
                LLVMGetComdatSelectionKind(group),
                LLVMComdatSelectionKind::LLVMNoDuplicatesComdatSelectionKind
            )
    }
}

/// The optimizer may drop a `linkonce` definition that its own module does not need. Other modules may count on it.
///
/// # Safety
/// The module is live, and no other thread uses its context.
pub unsafe fn keep_definitions(module: LLVMModuleRef) {
    // SAFETY: the caller's promise.
    unsafe {
        visit_definitions(module, |value| match LLVMGetLinkage(value) {
            LLVMLinkOnceAnyLinkage => LLVMSetLinkage(value, LLVMWeakAnyLinkage),
            LLVMLinkOnceODRLinkage => LLVMSetLinkage(value, LLVMWeakODRLinkage),
            _ => {}
        });
    }
}

pub unsafe extern "C" fn name_functions(module: ModuleRef) {
    let mut index = 0;
    // SAFETY: the interface's contract.
    unsafe {
        visit_definitions(module.cast(), |value| {
            if LLVMIsAFunction(value).is_null() {
                return;
            }
            if LLVMGetLinkage(value) == LLVMPrivateLinkage {
                LLVMSetLinkage(value, LLVMInternalLinkage);
            }
            if name_of(value).get().is_empty() && LLVMGetLinkage(value) == LLVMInternalLinkage {
                let name = format!("anonymous.{index}");
                LLVMSetValueName2(value, name.as_ptr().cast(), name.len());
            }
            index += 1;
        });
    }
}
