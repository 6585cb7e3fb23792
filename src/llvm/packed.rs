//! Packed entry points: `void jitney_packed_f(void **args)` loads each argument of `f` through its pointer, calls `f`,
//! and stores any result through one more.

use std::ffi::{CStr, c_char};

use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::llvm_sys::core::*;
use inkwell::llvm_sys::prelude::{LLVMAttributeRef, LLVMBuilderRef, LLVMModuleRef, LLVMTypeRef, LLVMValueRef};
use inkwell::llvm_sys::target::{LLVMGetModuleDataLayout, LLVMStoreSizeOfType};
use inkwell::llvm_sys::{LLVMAttributeFunctionIndex, LLVMLinkage, LLVMTypeKind};
use inkwell::values::{AsValueRef, FunctionValue};

use crate::globals::function_behind;
use crate::interface::{ModuleRef, Packing, ValueRef};

const NO_NAME: *const c_char = c"".as_ptr();

fn has_attribute(function: FunctionValue, parameter: u32, name: &str) -> bool {
    function.get_enum_attribute(AttributeLoc::Param(parameter), Attribute::get_named_enum_kind_id(name)).is_some()
}

pub unsafe extern "C" fn check_packing(callee: ValueRef) -> Packing {
    // SAFETY: the interface's contract.
    unsafe {
        let Some(function) = function_behind(callee.cast()) else { return Packing::NotInMemory };
        let raw = function.as_value_ref();
        if function.get_type().is_var_arg() {
            return Packing::Variadic;
        }
        let result = LLVMGetReturnType(LLVMGlobalGetValueType(raw));
        if !is_void(result) && LLVMTypeIsSized(result) == 0 {
            return Packing::NotInMemory;
        }
        for index in 0..function.count_params() {
            let has = |name| has_attribute(function, index, name);
            let is_sized = LLVMTypeIsSized(LLVMTypeOf(LLVMGetParam(raw, index))) != 0;
            if !is_sized || has("inalloca") || has("preallocated") || has("swifterror") {
                return Packing::NotInMemory;
            }
        }
        Packing::Possible
    }
}

/// # Safety
/// The type is live.
unsafe fn is_void(its_type: LLVMTypeRef) -> bool {
    // SAFETY: the caller's promise.
    unsafe { LLVMGetTypeKind(its_type) == LLVMTypeKind::LLVMVoidTypeKind }
}

/// # Safety
/// The function is live.
unsafe fn attributes(function: LLVMValueRef, index: u32) -> Vec<LLVMAttributeRef> {
    // SAFETY: the caller's promise, and there is room for them all.
    unsafe {
        let mut attributes = vec![std::ptr::null_mut(); LLVMGetAttributeCountAtIndex(function, index) as usize];
        LLVMGetAttributesAtIndex(function, index, attributes.as_mut_ptr());
        attributes
    }
}

pub unsafe extern "C" fn add_packed_entry(module: ModuleRef, callee: ValueRef, name: *const c_char) -> bool {
    // SAFETY: the interface's contract. The function has passed `check_packing`, so the IR that is built here is valid.
    unsafe {
        let (module, callee, name) = (module.cast(), callee.cast(), CStr::from_ptr(name));
        let Some(function) = function_behind(callee) else { return false };
        let (context, raw) = (LLVMGetModuleContext(module), function.as_value_ref());
        let mut array = LLVMPointerType(LLVMPointerType(LLVMInt8TypeInContext(context), 0), 0);
        let its_type = LLVMFunctionType(LLVMVoidTypeInContext(context), &mut array, 1, 0);
        let (entry, mut length) = (LLVMAddFunction(module, name.as_ptr(), its_type), 0);
        if CStr::from_ptr(LLVMGetValueName2(entry, &mut length)) != name {
            LLVMDeleteFunction(entry);
            return false;
        }
        if LLVMGetLinkage(callee) != LLVMLinkage::LLVMExternalLinkage {
            LLVMSetLinkage(entry, LLVMLinkage::LLVMWeakAnyLinkage);
        }
        LLVMSetVisibility(entry, LLVMGetVisibility(callee));
        // These decide which registers a vector is passed in.
        for key in ["target-cpu", "target-features", "min-legal-vector-width"] {
            if let Some(attribute) = function.get_string_attribute(AttributeLoc::Function, key) {
                LLVMAddAttributeAtIndex(entry, LLVMAttributeFunctionIndex, attribute.as_mut_ptr());
            }
        }

        let builder = LLVMCreateBuilderInContext(context);
        LLVMPositionBuilderAtEnd(builder, LLVMAppendBasicBlockInContext(context, entry, NO_NAME));
        let slots = Slots { module, builder, array: LLVMGetParam(entry, 0) };
        let (count, signature) = (function.count_params(), LLVMGlobalGetValueType(raw));
        let result_parameter = (0..count).find(|&index| has_attribute(function, index, "sret"));
        let result_slot = count - u32::from(result_parameter.is_some());
        let argument = |index: u32| {
            let its_type = LLVMTypeOf(LLVMGetParam(raw, index));
            let slot = index - u32::from(result_parameter.is_some_and(|result| result < index));
            if result_parameter == Some(index) {
                slots.pointer(result_slot, its_type)
            } else if has_attribute(function, index, "byval") {
                slots.pointer(slot, its_type)
            } else {
                slots.load(slot, its_type)
            }
        };
        let mut arguments: Vec<_> = (0..count).map(argument).collect();
        let callee = LLVMConstPointerCast(callee, LLVMTypeOf(raw));
        let call = LLVMBuildCall2(builder, signature, callee, arguments.as_mut_ptr(), count, NO_NAME);
        LLVMSetInstructionCallConv(call, function.get_call_conventions());
        for index in 0..=count {
            for attribute in attributes(raw, index) {
                LLVMAddCallSiteAttribute(call, index, attribute);
            }
        }
        // A copy of the body would double the time that it takes to compile.
        let no_inline = LLVMCreateEnumAttribute(context, Attribute::get_named_enum_kind_id("noinline"), 0);
        LLVMAddCallSiteAttribute(call, LLVMAttributeFunctionIndex, no_inline);
        if !is_void(LLVMTypeOf(call)) {
            slots.store(result_slot, call);
        }
        LLVMBuildRetVoid(builder);
        LLVMDisposeBuilder(builder);
    }
    true
}

/// Builds the accesses through the array of pointers. All are unsafe in one way: it and the arguments are live.
struct Slots {
    module: LLVMModuleRef,
    builder: LLVMBuilderRef,
    array: LLVMValueRef,
}

impl Slots {
    unsafe fn pointer(&self, slot: u32, pointer_type: LLVMTypeRef) -> LLVMValueRef {
        // SAFETY: the caller's promise.
        unsafe {
            let context = LLVMGetModuleContext(self.module);
            let element = LLVMPointerType(LLVMInt8TypeInContext(context), 0);
            let mut index = LLVMConstInt(LLVMInt64TypeInContext(context), slot.into(), 0);
            let place = LLVMBuildGEP2(self.builder, element, self.array, &mut index, 1, NO_NAME);
            LLVMBuildPointerCast(
                self.builder,
                LLVMBuildLoad2(self.builder, element, place, NO_NAME),
                pointer_type,
                NO_NAME,
            )
        }
    }

    /// An integer fills whole bytes, as C's `bool` does.
    unsafe fn in_memory(&self, its_type: LLVMTypeRef) -> LLVMTypeRef {
        // SAFETY: the caller's promise.
        unsafe {
            if LLVMGetTypeKind(its_type) != LLVMTypeKind::LLVMIntegerTypeKind {
                return its_type;
            }
            let bytes = LLVMStoreSizeOfType(LLVMGetModuleDataLayout(self.module), its_type);
            LLVMIntTypeInContext(LLVMGetTypeContext(its_type), 8 * bytes as u32)
        }
    }

    unsafe fn load(&self, slot: u32, its_type: LLVMTypeRef) -> LLVMValueRef {
        // SAFETY: the caller's promise.
        unsafe {
            let stored = self.in_memory(its_type);
            let value = LLVMBuildLoad2(self.builder, stored, self.pointer(slot, LLVMPointerType(stored, 0)), NO_NAME);
            LLVMSetAlignment(value, 1);
            if stored == its_type { value } else { LLVMBuildTrunc(self.builder, value, its_type, NO_NAME) }
        }
    }

    unsafe fn store(&self, slot: u32, value: LLVMValueRef) {
        // SAFETY: the caller's promise.
        unsafe {
            let stored = self.in_memory(LLVMTypeOf(value));
            let value =
                if stored == LLVMTypeOf(value) { value } else { LLVMBuildZExt(self.builder, value, stored, NO_NAME) };
            LLVMSetAlignment(LLVMBuildStore(self.builder, value, self.pointer(slot, LLVMPointerType(stored, 0))), 1);
        }
    }
}
