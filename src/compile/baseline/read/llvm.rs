//! A view of LLVM's IR for reading.
//!
//! The handles are plain copies, and two things make their methods sound. All come from a [`Module`] that outlives
//! them, and each method says which kind of value or type it is for. LLVM's enumerations stay numbers here, since a
//! newer LLVM adds to them.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::NonNull;

use super::treatment::Subject;
use crate::compile::baseline::target::Tail;

macro_rules! handles {
    ($($name:ident),*) => {$(
        #[derive(Clone, Copy, PartialEq, Eq, Hash)]
        #[repr(transparent)]
        pub struct $name(NonNull<c_void>);
    )*};
}
handles!(Module, Value, Block, Type, Layout, Attribute, Comdat);

#[repr(C)]
struct Bytes(*const u8, usize);

impl Bytes {
    fn get(self) -> &'static [u8] {
        // SAFETY: LLVM holds them for as long as the module.
        if self.1 == 0 { &[] } else { unsafe { std::slice::from_raw_parts(self.0, self.1) } }
    }

    fn from(read: impl FnOnce(&mut usize) -> *const u8) -> &'static [u8] {
        let mut size = 0;
        Bytes(read(&mut size), size).get()
    }
}

/// Declares functions of the back end, each of which is looked up at its first call.
macro_rules! functions {
    ($(fn $name:ident($($argument:ident: $kind:ty),*) -> $result:ty;)*) => {$(
        #[allow(non_snake_case)]
        #[inline]
        unsafe fn $name($($argument: $kind),*) -> $result {
            type Function = unsafe extern "C" fn($($kind),*) -> $result;
            static FOUND: std::sync::OnceLock<Function> = std::sync::OnceLock::new();
            // SAFETY: the back end has a function of that name and type, and the caller promises the rest.
            unsafe {
                let name = concat!(stringify!($name), "\0").as_ptr().cast();
                let find = || (crate::compile::llvm::backend().find_reader_function)(name);
                FOUND.get_or_init(|| std::mem::transmute::<*mut c_void, Function>(find()))($($argument),*)
            }
        }
    )*};
}

/// Declares methods that each pass their receiver and arguments to one of LLVM's functions.
macro_rules! methods {
    ($receiver:ident { $($(#[$doc:meta])* $visible:vis $name:ident($($argument:ident: $kind:ty),*) -> $result:ty = $function:ident;)* }) => {
        impl $receiver {$(
            $(#[$doc])*
            #[inline]
            $visible fn $name(self, $($argument: $kind),*) -> $result {
                functions!(fn $function(receiver: $receiver $(, $argument: $kind)*) -> $result;);
                // SAFETY: see the top of the file.
                unsafe { $function(self, $($argument),*) }
            }
        )*}
    };
}

type ShowProperty = unsafe extern "C" fn(*mut c_void, Subject, Bytes, Bytes);

/// C's `int` as a truth value.
#[repr(transparent)]
pub struct Truth(i32);

impl Truth {
    pub fn holds(self) -> bool {
        self.0 != 0
    }
}

methods!(Module {
    pub layout() -> Layout = LLVMGetModuleDataLayout;
    first_function() -> Option<Value> = LLVMGetFirstFunction;
    first_variable() -> Option<Value> = LLVMGetFirstGlobal;
    first_alias() -> Option<Value> = LLVMGetFirstGlobalAlias;
    first_indirect_function() -> Option<Value> = LLVMGetFirstGlobalIFunc;
    pub function_named(name: *const c_char) -> Option<Value> = LLVMGetNamedFunction;
    assembly(size: &mut usize) -> *const u8 = LLVMGetModuleInlineAsm;
    metadata_count(name: *const c_char) -> u32 = LLVMGetNamedMetadataNumOperands;
    copy_flags(count: &mut usize) -> *mut c_void = LLVMCopyModuleFlagsMetadata;
});

methods!(Layout {
    pub size_of(kind: Type) -> u64 = LLVMABISizeOfType;
    pub align_of(kind: Type) -> u32 = LLVMABIAlignmentOfType;
    pub preferred_align_of(variable: Value) -> u32 = LLVMPreferredAlignmentOfGlobal;
    pub offset_of(structure: Type, field: u32) -> u64 = LLVMOffsetOfElement;
});

methods!(Type {
    pub kind() -> u32 = LLVMGetTypeKind;
    pub is_scalable() -> bool = jitney_llvm_is_scalable;
    pub integer_bits() -> u32 = LLVMGetIntTypeWidth;
    pub address_space() -> u32 = LLVMGetPointerAddressSpace;
    /// Of an array or a vector.
    pub element() -> Type = LLVMGetElementType;
    pub array_length() -> u32 = LLVMGetArrayLength;
    pub vector_length() -> u32 = LLVMGetVectorSize;
    pub field_count() -> u32 = LLVMCountStructElementTypes;
    pub field(index: u32) -> Type = LLVMStructGetTypeAtIndex;
    pub result() -> Type = LLVMGetReturnType;
    pub is_variadic() -> Truth = LLVMIsFunctionVarArg;
    print() -> *mut c_char = LLVMPrintTypeToString;
});

methods!(Block {
    pub first() -> Option<Value> = LLVMGetFirstInstruction;
    pub terminator() -> Value = LLVMGetBasicBlockTerminator;
});

methods!(Comdat {
    selection() -> u32 = LLVMGetComdatSelectionKind;
});

impl Comdat {
    /// Whether only one module's copy is kept.
    pub fn is_deduplicated(self) -> bool {
        const NO_DEDUPLICATE: u32 = 3;
        self.selection() != NO_DEDUPLICATE
    }
}

methods!(Attribute {
    raw_name() -> Bytes = jitney_llvm_attribute_name;
    pub is_text() -> Truth = LLVMIsStringAttribute;
    pub number() -> u64 = LLVMGetEnumAttributeValue;
    pub its_type() -> Type = LLVMGetTypeAttributeValue;
    raw_text(size: &mut u32) -> *const u8 = LLVMGetStringAttributeValue;
});

methods!(Value {
    pub kind() -> u32 = LLVMGetValueKind;
    pub its_type() -> Type = LLVMTypeOf;
    pub operand(index: u32) -> Value = LLVMGetOperand;
    pub operand_count() -> u32 = LLVMGetNumOperands;
    raw_name(size: &mut usize) -> *const u8 = LLVMGetValueName2;
    print() -> *mut c_char = LLVMPrintValueToString;
    /// Of a global or of an instruction on memory.
    pub align() -> u32 = LLVMGetAlignment;

    // Of globals.
    pub linkage() -> u32 = LLVMGetLinkage;
    pub visibility() -> u32 = LLVMGetVisibility;
    pub value_type() -> Type = LLVMGlobalGetValueType;
    is_declaration() -> Truth = LLVMIsDeclaration;
    raw_section() -> *const c_char = LLVMGetSection;
    pub comdat() -> Option<Comdat> = LLVMGetComdat;
    /// See `available.h`.
    pub is_available() -> bool = jitney_llvm_is_available;
    pub is_always_inlined() -> bool = jitney_llvm_is_always_inlined;
    /// It is a local function that only direct calls refer to, and that LLVM would inline into all of them.
    pub must_be_inlined() -> bool = jitney_llvm_must_be_inlined;
    show_properties(visit: ShowProperty, context: *mut c_void) -> () = jitney_llvm_for_each_property;
    pub is_thread_local() -> Truth = LLVMIsThreadLocal;
    pub is_constant_variable() -> Truth = LLVMIsGlobalConstant;
    next_function() -> Option<Value> = LLVMGetNextFunction;
    next_variable() -> Option<Value> = LLVMGetNextGlobal;
    next_alias() -> Option<Value> = LLVMGetNextGlobalAlias;
    next_indirect_function() -> Option<Value> = LLVMGetNextGlobalIFunc;

    // Of functions.
    pub prefetch() -> () = jitney_llvm_prefetch;
    pub entry() -> Block = LLVMGetEntryBasicBlock;
    pub parameter_count() -> u32 = LLVMCountParams;
    pub parameter(index: u32) -> Value = LLVMGetParam;
    pub convention() -> u32 = LLVMGetFunctionCallConv;
    pub personality() -> Value = LLVMGetPersonalityFn;
    pub has_address_taken() -> bool = jitney_llvm_has_address_taken;
    pub always_needs_personality() -> bool = jitney_llvm_always_needs_personality;
    intrinsic_id() -> u32 = LLVMGetIntrinsicID;
    own_attribute_count(index: u32) -> u32 = LLVMGetAttributeCountAtIndex;
    own_attributes(index: u32, out: *mut Option<Attribute>) -> () = LLVMGetAttributesAtIndex;
    /// Of a call too.
    pub attributes_key() -> usize = jitney_llvm_attributes_key;

    // Of constants.
    pub constant_opcode() -> u32 = LLVMGetConstOpcode;
    pub constant_element(index: u32) -> Option<Value> = jitney_llvm_constant_element;
    pub is_null() -> Truth = LLVMIsNull;
    pub addressed_block() -> Block = jitney_llvm_addressed_block;
    pub is_barrier_assembly() -> bool = jitney_llvm_is_barrier;
    pub without_casts() -> Value = jitney_llvm_without_casts;
    raw_bits(words: &mut [u64; 2]) -> () = jitney_llvm_constant_bits;
    raw_data() -> Bytes = jitney_llvm_constant_data;

    // Of instructions, each of those that have such a thing.
    pub opcode() -> u32 = LLVMGetInstructionOpcode;
    pub next() -> Option<Value> = LLVMGetNextInstruction;
    pub successor_count() -> u32 = LLVMGetNumSuccessors;
    pub successor(index: u32) -> Block = LLVMGetSuccessor;
    pub case_value(index: u32) -> Value = jitney_llvm_case_value;
    pub incoming_count() -> u32 = LLVMCountIncoming;
    pub incoming_block(index: u32) -> Block = LLVMGetIncomingBlock;
    pub integer_predicate() -> u32 = LLVMGetICmpPredicate;
    pub float_predicate() -> u32 = LLVMGetFCmpPredicate;
    pub allocated_type() -> Type = LLVMGetAllocatedType;
    pub indexed_type() -> Type = LLVMGetGEPSourceElementType;
    pub is_volatile() -> Truth = LLVMGetVolatile;
    pub ordering() -> u32 = LLVMGetOrdering;
    pub update_kind() -> u32 = LLVMGetAtomicRMWBinOp;
    pub mask_element(index: u32) -> i32 = LLVMGetMaskValue;
    pub is_cleanup() -> Truth = LLVMIsCleanup;
    index_count() -> u32 = LLVMGetNumIndices;
    raw_indices() -> *const u32 = LLVMGetIndices;
    pub callee() -> Value = LLVMGetCalledValue;
    pub called_type() -> Type = LLVMGetCalledFunctionType;
    pub argument_count() -> u32 = LLVMGetNumArgOperands;
    pub call_convention() -> u32 = LLVMGetInstructionCallConv;
    pub tail() -> Tail = jitney_llvm_tail;
    bundle_count() -> u32 = jitney_llvm_bundle_count;
    bundle_tag(index: u32) -> Bytes = jitney_llvm_bundle_tag;
    site_attribute_count(index: u32) -> u32 = LLVMGetCallSiteAttributeCount;
    site_attributes(index: u32, out: *mut Option<Attribute>) -> () = LLVMGetCallSiteAttributes;
});

functions! {
    fn jitney_llvm_intrinsic_name(id: u32) -> Bytes;
    fn LLVMModuleFlagEntriesGetKey(entries: *mut c_void, index: u32, size: &mut usize) -> *const u8;
    fn LLVMDisposeModuleFlagsMetadata(entries: *mut c_void) -> ();
    fn LLVMDisposeMessage(message: *mut c_char) -> ();
}

impl Module {
    /// # Safety
    /// It is a live `LLVMModuleRef` that nothing else uses, until all that is read from it is gone.
    pub unsafe fn new(module: *mut c_void) -> Module {
        // SAFETY: the caller's promise.
        Module(unsafe { NonNull::new_unchecked(module) })
    }

    pub fn functions(self) -> impl Iterator<Item = Value> {
        std::iter::successors(self.first_function(), |value| value.next_function())
    }

    pub fn variables(self) -> impl Iterator<Item = Value> {
        std::iter::successors(self.first_variable(), |value| value.next_variable())
    }

    /// Indirect functions, and then aliases, which may be of those.
    pub fn aliases(self) -> impl Iterator<Item = Value> {
        let indirect = std::iter::successors(self.first_indirect_function(), |value| value.next_indirect_function());
        indirect.chain(std::iter::successors(self.first_alias(), |value| value.next_alias()))
    }

    pub fn has_assembly(self) -> bool {
        !Bytes::from(|size| self.assembly(size)).is_empty()
    }

    pub fn has_metadata(self, name: &CStr) -> bool {
        self.metadata_count(name.as_ptr()) > 0
    }

    pub fn flag_names(self) -> Vec<&'static [u8]> {
        let mut count = 0;
        let entries = self.copy_flags(&mut count);
        // SAFETY: the array has that many entries and is ours. The names are the module's.
        unsafe {
            let names = (0..count as u32)
                .map(|it| Bytes::from(|size| LLVMModuleFlagEntriesGetKey(entries, it, size)))
                .collect();
            LLVMDisposeModuleFlagsMetadata(entries);
            names
        }
    }
}

impl Attribute {
    pub fn name(self) -> &'static [u8] {
        self.raw_name().get()
    }

    pub fn text(self) -> &'static [u8] {
        let mut size = 0;
        Bytes(self.raw_text(&mut size), size as usize).get()
    }
}

impl Value {
    pub fn name(self) -> &'static [u8] {
        Bytes::from(|size| self.raw_name(size))
    }

    /// Of a global: whether this module is the one to define it.
    pub fn has_body(self) -> bool {
        !self.is_declaration().holds() && self.linkage() != linkage::AVAILABLE_EXTERNALLY
    }

    pub fn section(self) -> Option<&'static [u8]> {
        // SAFETY: it is null or a C string of the module's.
        NonNull::new(self.raw_section().cast_mut())
            .map(|it| unsafe { CStr::from_ptr(it.as_ptr()) }.to_bytes())
            .filter(|it| !it.is_empty())
    }

    /// Of a global: shows the name and the value of whatever it has beyond what all have.
    pub fn for_each_property<F: FnMut(Subject, &[u8], &[u8])>(self, mut visit: F) {
        unsafe extern "C" fn show<F: FnMut(Subject, &[u8], &[u8])>(
            visit: *mut c_void,
            of: Subject,
            name: Bytes,
            value: Bytes,
        ) {
            // SAFETY: it is the closure, which is called only during the call below.
            unsafe { (*visit.cast::<F>())(of, name.get(), value.get()) }
        }
        self.show_properties(show::<F>, (&raw mut visit).cast());
    }

    /// Of a call.
    #[inline]
    pub fn bundle_tags(self) -> impl Iterator<Item = &'static [u8]> {
        (0..self.bundle_count()).map(move |index| self.bundle_tag(index).get())
    }

    /// Of a constant integer or float.
    #[inline]
    pub fn bits(self) -> u128 {
        let mut words = [0; 2];
        self.raw_bits(&mut words);
        u128::from(words[1]) << 64 | u128::from(words[0])
    }

    /// Of a constant array or vector of plain numbers.
    pub fn data(self) -> &'static [u8] {
        self.raw_data().get()
    }

    /// Of `extractvalue` or `insertvalue`, which have at least one.
    pub fn indices(self) -> &'static [u32] {
        // SAFETY: the instruction holds them.
        unsafe { std::slice::from_raw_parts(self.raw_indices(), self.index_count() as usize) }
    }

    /// Of a function: its name without "llvm." and without its types, if it is an intrinsic.
    #[inline]
    pub fn intrinsic(self) -> Option<&'static [u8]> {
        // SAFETY: the number is that of an intrinsic.
        Some(self.intrinsic_id())
            .filter(|&id| id != 0)
            .and_then(|id| unsafe { jitney_llvm_intrinsic_name(id) }.get().get(5..))
    }

    /// Of a function or a call. The index is 0 for the result, counts the parameters from 1, and is all ones for itself.
    pub fn attributes(self, index: u32) -> impl Iterator<Item = Attribute> {
        let is_call = self.kind() == kind::INSTRUCTION;
        let count = if is_call { self.site_attribute_count(index) } else { self.own_attribute_count(index) };
        let mut all = smallvec::SmallVec::<[_; 16]>::from_elem(None, count as usize);
        if is_call {
            self.site_attributes(index, all.as_mut_ptr())
        } else {
            self.own_attributes(index, all.as_mut_ptr())
        }
        all.into_iter().flatten()
    }

    /// For messages: an instruction's opcode, or the start of a constant.
    #[cold]
    pub fn describe(self) -> String {
        let text = take_text(self.print());
        let is_instruction = self.kind() == kind::INSTRUCTION;
        let text = text.split_once(" = ").filter(|_| is_instruction).map_or(&*text, |(_, rest)| rest);
        text.split_whitespace().take(if is_instruction { 1 } else { 2 }).collect::<Vec<_>>().join(" ")
    }
}

impl Type {
    #[cold]
    pub fn describe(self) -> String {
        take_text(self.print()).chars().take(80).collect()
    }
}

fn take_text(message: *mut c_char) -> String {
    // SAFETY: it is a C string that LLVM made for us.
    unsafe {
        let text = CStr::from_ptr(message).to_string_lossy().into_owned();
        LLVMDisposeMessage(message);
        text
    }
}

macro_rules! numbers {
    ($($module:ident { $($name:ident = $number:literal),* })*) => {$(
        pub mod $module {
            $(pub const $name: u32 = $number;)*
        }
    )*};
}

numbers! {
    kind {
        FUNCTION = 5, ALIAS = 6, INDIRECT_FUNCTION = 7, VARIABLE = 8, BLOCK_ADDRESS = 9, EXPRESSION = 10, ARRAY = 11,
        STRUCT = 12, VECTOR = 13, UNDEF = 14, ZEROS = 15, DATA_ARRAY = 16, DATA_VECTOR = 17, INTEGER = 18, FLOAT = 19,
        NULL = 20, ASSEMBLY = 23, INSTRUCTION = 24, POISON = 25
    }
    type_kind { VOID = 0, FLOAT = 2, DOUBLE = 3, X86_FP80 = 4, INTEGER = 8, STRUCT = 10, ARRAY = 11, POINTER = 12, VECTOR = 13 }
    linkage {
        EXTERNAL = 0, AVAILABLE_EXTERNALLY = 1, LINK_ONCE = 2, LINK_ONCE_ODR = 3, WEAK = 5, WEAK_ODR = 6, APPENDING = 7,
        INTERNAL = 8, PRIVATE = 9, EXTERNAL_WEAK = 12, COMMON = 14
    }
    ordering { NOT_ATOMIC = 0, SEQUENTIALLY_CONSISTENT = 7 }
    opcode {
        RET = 1, BR = 2, SWITCH = 3, INDIRECT_BR = 4, INVOKE = 5, UNREACHABLE = 7, ADD = 8, FADD = 9, SUB = 10, FSUB = 11,
        MUL = 12, FMUL = 13, UDIV = 14, SDIV = 15, FDIV = 16, UREM = 17, SREM = 18, FREM = 19, SHL = 20, LSHR = 21,
        ASHR = 22, AND = 23, OR = 24, XOR = 25, ALLOCA = 26, LOAD = 27, STORE = 28, GEP = 29, TRUNC = 30, ZEXT = 31,
        SEXT = 32, FP_TO_UI = 33, FP_TO_SI = 34, UI_TO_FP = 35, SI_TO_FP = 36, FP_TRUNC = 37, FP_EXT = 38,
        PTR_TO_INT = 39, INT_TO_PTR = 40, BITCAST = 41, ICMP = 42, FCMP = 43, PHI = 44, CALL = 45, SELECT = 46,
        VA_ARG = 49, EXTRACT_ELEMENT = 50, INSERT_ELEMENT = 51, SHUFFLE = 52, EXTRACT_VALUE = 53, INSERT_VALUE = 54,
        FENCE = 55, CMPXCHG = 56, ATOMIC_RMW = 57, RESUME = 58, LANDING_PAD = 59, FNEG = 66, FREEZE = 68, PTR_TO_ADDR = 69
    }
}
