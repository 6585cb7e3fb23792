//! The interface between the core and an LLVM back end. Both compile this file.
//!
//! LLVM has no stable ABI, so the code that calls it is built once for each major version, as a *back end*: the package
//! in `src/llvm/`. A back end exports one symbol, [`TABLE_SYMBOL`], which is a [`Table`] of functions.
//!
//! - A back end only calls LLVM. Who owns a module, which lock guards it, and what a failure means to the host are the
//!   core's business.
//! - Every handle that is passed is live and was made by the back end's LLVM, and no other thread is using its context.
//! - The two sides have a Rust runtime each. So all types have C's layout, nothing unwinds from one side into the
//!   other, and memory is freed by the side that allocated it.
//!
//! To add a function:
//!
//! 1. Give [`Table`] a field for it, with a comment, and define here any type that it passes. C++ has its copies of
//!    such types in `src/llvm/interface.h`.
//! 2. Write it in `src/llvm/`: in Rust as an `extern "C" fn`, or in C++ as `extern "C" jitney_llvm_NAME`. A new C++ file
//!    goes into `SOURCES` in `build.rs` there, and a C++ function is declared at the top of `lib.rs`.
//! 3. Name it in `TABLE` in `lib.rs`, and call it as `(backend().NAME)(..)` from a safe wrapper in this folder.
//!
//! After a release, any change to a layout or a meaning here needs a new [`VERSION`].

#![allow(missing_docs, reason = "many fields need no more than their names")]
#![allow(dead_code, reason = "each side uses its own half")]

use std::ffi::{CStr, c_char, c_void};
use std::marker::PhantomData;

/// The version of this interface.
pub const VERSION: u32 = 2;

/// The name of a back end's [`Table`].
pub const TABLE_SYMBOL: &CStr = c"jitney_llvm_backend";

/// An `LLVMContextRef`.
pub type ContextRef = *mut c_void;
/// An `LLVMModuleRef`.
pub type ModuleRef = *mut c_void;
/// An `LLVMValueRef`.
pub type ValueRef = *mut c_void;
/// An `LLVMTargetMachineRef`.
pub type MachineRef = *mut c_void;
/// What the back end knows about a module that it has split; see `src/llvm/split/split.h`.
pub type SplitRef = *mut c_void;

/// A walk over a module; see `src/llvm/sweep.cpp`.
pub type SweepRef = *mut c_void;

/// Two runs of words. Neither pointer is null.
#[repr(C)]
pub struct Swept {
    pub definitions: *const u32,
    pub definition_count: usize,
    pub code: *const u32,
    pub code_count: usize,
}

/// All that a back end offers.
#[repr(C)]
pub struct Table {
    /// The [`VERSION`] that it was built with. This field stays first for good.
    pub version: u32,
    /// Such as 22.
    pub llvm_major: u32,
    /// Such as "22.1.8".
    pub llvm_version: *const c_char,

    // Targets.
    /// Registers this machine's code generator with LLVM, and names the CPU. It must come before `create_machine`.
    pub initialize: unsafe extern "C" fn() -> HostCpu,
    /// Whether it is the name of a 64-bit CPU.
    pub knows_cpu: unsafe extern "C" fn(cpu: *const c_char) -> bool,
    /// Says for each of `count` names whether a CPU has that feature, after changes such as "+avx2,-fma".
    pub test_features: unsafe extern "C" fn(
        cpu: *const c_char,
        changes: *const c_char,
        names: *const *const c_char,
        count: usize,
        results: *mut bool,
    ),
    pub create_machine: unsafe extern "C" fn(&MachineOptions) -> Outcome<MachineRef>,
    pub describe_machine: unsafe extern "C" fn(MachineRef) -> MachineFacts,
    pub dispose_machine: unsafe extern "C" fn(MachineRef),

    // Making, writing and freeing modules.
    /// It is LLVM's own `LLVMContextCreate`, so its address tells one copy of LLVM from another.
    pub create_context: unsafe extern "C" fn() -> ContextRef,
    pub dispose_context: unsafe extern "C" fn(ContextRef),
    /// Reads text or bitcode. Text that names no data layout gets the one given.
    pub read: unsafe extern "C" fn(ContextRef, Bytes, data_layout: *const c_char) -> Outcome<ModuleRef>,
    pub write_bitcode: unsafe extern "C" fn(ModuleRef) -> Buffer,
    pub write_text: unsafe extern "C" fn(ModuleRef) -> Buffer,
    pub dispose_module: unsafe extern "C" fn(ModuleRef),

    // Questions about a module.
    /// Whether it was made by the back end's copy of LLVM. This alone takes a module of any LLVM.
    pub is_own_module: unsafe extern "C" fn(ModuleRef) -> bool,
    /// The answer lasts until the module changes.
    pub describe_module: unsafe extern "C" fn(ModuleRef) -> ModuleFacts<'static>,
    /// Runs LLVM's verifier.
    pub verify: unsafe extern "C" fn(ModuleRef) -> Outcome<()>,
    /// Shows the name of a function whose landing pads do not hold two words, if there is one.
    pub find_odd_landing_pad: unsafe extern "C" fn(ModuleRef, show: Callback<Bytes<'static>>),
    /// Shows every function, variable, alias and IFUNC that it defines. The callback must not change the module.
    pub for_each_definition: unsafe extern "C" fn(ModuleRef, show: Callback<Definition<'static>>),
    /// Shows the name of each function that has no body.
    pub for_each_declaration: unsafe extern "C" fn(ModuleRef, show: Callback<Bytes<'static>>),
    /// Shows the CPU that each function asks for, but for those that are `available_externally`.
    pub for_each_cpu: unsafe extern "C" fn(ModuleRef, show: Callback<Cpu>),
    /// Whether its assembly, inside functions or outside, may take in other files.
    pub includes_files: unsafe extern "C" fn(ModuleRef) -> bool,
    /// Whether folding constants could show that some of its code is dead.
    pub may_branch_on_constants: unsafe extern "C" fn(ModuleRef) -> bool,

    // Reading a module into Jitney's own IR; see `src/ir/sweep.rs`. It need not be valid, and must not change meanwhile.
    pub begin_sweep: unsafe extern "C" fn(ModuleRef) -> SweepRef,
    /// Takes the index of a function that has a body, or first of all `u32::MAX`. One less than that asks where the last
    /// function is in the source. The answer lasts until the next call.
    pub sweep: unsafe extern "C" fn(SweepRef, function: u32) -> Swept,
    pub end_sweep: unsafe extern "C" fn(SweepRef),

    // Changes to a module.
    /// A null triple stays as it is.
    pub set_target: unsafe extern "C" fn(ModuleRef, triple: *const c_char, data_layout: *const c_char),
    /// Sets the CPU and the features of every function.
    pub set_cpu: unsafe extern "C" fn(ModuleRef, &CpuChoice),
    /// Lets every product be fused with a sum, or none.
    pub set_fusion: unsafe extern "C" fn(ModuleRef, is_allowed: bool),
    /// Leaves the passes no choice of how to round. `muladd` is asked about functions by name.
    pub fix_rounding: unsafe extern "C" fn(ModuleRef, keeps_maths: bool, muladd: &Callback<Bytes<'static>, MulAdd>),
    /// Gives its debug information a version if it has none, without which `read` would drop it.
    pub keep_debug_info: unsafe extern "C" fn(ModuleRef),
    /// Sees to it that each function gets a symbol, even one that is private or has no name.
    pub name_functions: unsafe extern "C" fn(ModuleRef),
    /// Names every definition, so that copies which are split later agree.
    pub name_definitions: unsafe extern "C" fn(ModuleRef),
    pub strip_debug_info: unsafe extern "C" fn(ModuleRef) -> i32,
    /// Has the module call one of its definitions by name, and assume nothing of the body.
    pub allow_preemption: unsafe extern "C" fn(definition: ValueRef),
    /// Takes a function or an alias of one.
    pub check_packing: unsafe extern "C" fn(ValueRef) -> Packing,
    /// Adds a packed entry point for one that can have it. Returns false if the name is taken.
    pub add_packed_entry: unsafe extern "C" fn(ModuleRef, ValueRef, name: *const c_char) -> bool,
    /// Inserts before an instruction a request to replace a version. Returns false if nothing can go there.
    pub insert_request: unsafe extern "C" fn(ModuleRef, before: ValueRef, version: u64) -> bool,
    /// Exports all that is local, with a suffix on each name. Returns false if something cannot be renamed.
    pub export_locals: unsafe extern "C" fn(ModuleRef, suffix: *const c_char) -> bool,
    /// Gives the module, for inlining, the bodies in the bitcode of a piece.
    pub import: unsafe extern "C" fn(ModuleRef, bitcode: Bytes, must_be_linked: bool) -> Outcome<()>,

    // Compiling.
    /// Runs a pipeline, which may be empty. A standard one keeps every exported definition.
    pub run_passes: unsafe extern "C" fn(ModuleRef, MachineRef, &Passes, warn: Callback<Bytes<'static>>) -> Outcome<()>,
    /// Generates code, which changes the module.
    pub emit: unsafe extern "C" fn(ModuleRef, MachineRef, Output, warn: Callback<Bytes<'static>>) -> Outcome<Buffer>,
    /// Calls `work`. Meanwhile LLVM skips what passes it can in the module's context, once that `is_cancelled`.
    pub interruptibly: unsafe extern "C" fn(ModuleRef, is_cancelled: Action<bool>, work: Action),

    // Split modules.
    /// Prepares a valid module, which must then stay unchanged for as long as the result lives.
    pub split: unsafe extern "C" fn(ModuleRef, &SplitOptions) -> SplitRef,
    pub dispose_split: unsafe extern "C" fn(SplitRef),
    /// Returns false past the last one.
    pub split_entry: unsafe extern "C" fn(SplitRef, index: u32, found: &mut NamedEntry) -> bool,
    /// Says why a loop can have no continuation. The text is empty if it can.
    pub find_obstacle: unsafe extern "C" fn(SplitRef, &LoopEntry) -> Bytes<'static>,
    /// A new module in the same context, without the bodies that can be compiled later.
    pub copy_without_bodies: unsafe extern "C" fn(SplitRef) -> ModuleRef,
    /// A new module in the same context, with the chosen bodies.
    pub copy_piece: unsafe extern "C" fn(SplitRef, &PieceSelection) -> ModuleRef,
    /// Sends a piece's calls through stubs. With a predicate they go, where that is allowed, straight to its own bodies
    /// and to the others that are accepted.
    pub seal_piece: unsafe extern "C" fn(SplitRef, piece: ModuleRef, is_in_reach: Option<&Callback<u32, bool>>),
    /// Makes a valid module into a piece of a swappable one.
    pub adapt_piece: unsafe extern "C" fn(SplitRef, replacement: ModuleRef) -> Outcome<()>,

    // For ORC's C API, which is handed things that LLVM's C API cannot look into.
    /// The name of an `LLVMMemoryBufferRef`, which holds it.
    pub buffer_name: unsafe extern "C" fn(buffer: *mut c_void) -> Bytes<'static>,
    /// Tells an `LLVMJITEventListenerRef` of an object. `placed` is a copy that has the address of each section.
    pub notify_loaded: unsafe extern "C" fn(listener: *mut c_void, key: u64, object: Bytes, placed: Bytes),
    /// Tells it that the object is gone.
    pub notify_freeing: unsafe extern "C" fn(listener: *mut c_void, key: u64),

    // For a module that both compilers work on.
    /// A new module in the same context with the marked definitions, or null if LLVM has to take them all. There is a mark
    /// for each global, in the sweep's order, and it marks those too that must go along.
    pub copy_part: unsafe extern "C" fn(ModuleRef, is_left: *mut bool, count: usize, shows_callees: bool) -> ModuleRef,

    /// Has LLVM make Jitney's engines in place of MCJIT's. It takes the table in `src/mcjit/interface.rs`.
    pub attach_mcjit: unsafe extern "C" fn(calls: *const c_void),

    // See `compile/review.rs`.
    pub make_interposable: unsafe extern "C" fn(ModuleRef),
    /// It leaves a variable as it is.
    pub keep_only_for_inlining: unsafe extern "C" fn(definition: ValueRef),

    /// Has an `LLJITBuilderState` put Jitney's layers in its JIT. It takes the table in `src/engine/lljit/interface.rs`.
    pub configure_lljit: unsafe extern "C" fn(calls: *const c_void, builder: *mut c_void),
}

// SAFETY: it never changes, and its one pointer is to a constant string.
unsafe impl Sync for Table {}

/// This machine's CPU in LLVM's terms.
#[repr(C)]
pub struct HostCpu {
    pub name: Buffer,
    /// Every feature that LLVM knows, each after `+` or `-`.
    pub features: Buffer,
}

/// A function's own choices. Each is null if it makes none.
#[repr(C)]
pub struct Cpu {
    pub name: *const c_char,
    pub features: *const c_char,
}

/// A function's features become `implied`, then those that it has, and then `changes`.
#[repr(C)]
pub struct CpuChoice<'a> {
    /// If empty, each function keeps its CPU.
    pub cpu: Bytes<'a>,
    pub implied: Bytes<'a>,
    pub changes: Bytes<'a>,
    /// What a function has that is left with no choice of either CPU or features.
    pub host_features: Bytes<'a>,
}

#[repr(C)]
pub struct MachineOptions {
    pub triple: *const c_char,
    pub cpu: *const c_char,
    pub features: *const c_char,
    /// From 0 to 3.
    pub level: u8,
    pub is_position_independent: bool,
    pub code_model: CodeModel,
}

#[repr(u8)]
#[derive(Clone, Copy)]
pub enum CodeModel {
    Small,
    Medium,
    Large,
}

#[repr(C)]
pub struct MachineFacts {
    pub triple: Buffer,
    pub data_layout: Buffer,
    /// Of its code generator, from 0 to 3.
    pub level: u8,
}

#[repr(C)]
pub struct ModuleFacts<'a> {
    pub context: ContextRef,
    pub name: Bytes<'a>,
    pub triple: Bytes<'a>,
    pub data_layout: Bytes<'a>,
    /// Outside functions.
    pub has_assembly: bool,
    /// Or destructors.
    pub has_constructors: bool,
}

/// A global that a module defines.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Definition<'a> {
    pub value: ValueRef,
    /// As the IR has it, and so perhaps empty.
    pub name: Bytes<'a>,
    pub kind: DefinitionKind,
    pub binding: Binding,
    /// All definitions of its name mean the same, as those of an inline function do.
    pub is_interchangeable: bool,
    pub is_hidden: bool,
    pub is_thread_local: bool,
    /// Whether its type is that of a function.
    pub is_code: bool,
    /// Only of a function.
    pub has_parameters: bool,
    /// Only of a common symbol.
    pub alignment: u32,
    /// Only of a common symbol.
    pub size: u64,
}

#[repr(u8)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DefinitionKind {
    /// Or an alias that leads straight to one.
    Function,
    IndirectFunction,
    Other,
}

#[repr(u8)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Binding {
    /// Other modules cannot refer to it.
    Local,
    Strong,
    Weak,
    Common,
}

/// Whether a function can have a packed entry point.
#[repr(u8)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Packing {
    Possible,
    Variadic,
    /// A parameter or the result cannot be kept in memory.
    NotInMemory,
}

#[repr(C)]
pub struct Passes {
    /// In the syntax of `opt -passes`.
    pub pipeline: *const c_char,
    pub vectorizes_blocks: bool,
    pub vector_library: VectorLibrary,
}

/// What vectorized loops may call. `src/llvm/passes.cpp` has it too.
#[repr(u8)]
#[derive(Clone, Copy)]
pub enum VectorLibrary {
    None,
    Libmvec,
    Svml,
}

/// What to generate.
#[repr(u8)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Output {
    Object,
    Assembly,
    /// The object that ORC would make. The module is taken just as it is, and a fatal error goes to the host's handler.
    OrcObject,
}

/// What `llvm.fmuladd` is to mean in a function.
#[derive(Clone, Copy)]
#[repr(u8)]
pub enum MulAdd {
    Either,
    Apart,
    Fused,
}

/// How to split a module.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct SplitOptions {
    /// If not, the module is in the session already, and every function gets an entry whether it has a stub or not.
    pub chooses_stubs: bool,
    /// Whether code is to be generated from the module itself, and not only from copies.
    pub is_compiled_whole: bool,
    /// No call may assume what any function does.
    pub is_swappable: bool,
    /// If not, it is dropped.
    pub keeps_debug_info: bool,
    /// A local variable that none of its code writes is taken for a constant.
    pub finds_constants: bool,
}

/// A name that leads to a stub.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Entry {
    /// The index of its function, which is the entry's own unless it is an alias.
    pub function: u32,
    /// The alignment that the function asks for.
    pub align: u32,
    /// Whether the function can have more than one version.
    pub is_copyable: bool,
    /// Whether it forbids optimization.
    pub is_optnone: bool,
    /// It is `available_externally`, so its stub is used only if nothing else defines the name.
    pub is_available: bool,
}

/// Where a continuation begins, and what it finds there.
#[repr(C)]
pub struct LoopEntry {
    /// The index of its function.
    pub function: u32,
    /// The position of the loop's head among the function's blocks.
    pub block: u32,
    /// These two show that LLVM has read the function as the baseline compiler did.
    pub block_count: u32,
    /// Of the arguments and the instructions that have a result. Values are numbered in that order.
    pub value_count: u32,
    /// Sorted by value. Whatever they leave out is zero.
    pub fragments: *const Fragment,
    pub fragment_count: usize,
}

/// Some bits of a value, and where version 1 of its function has them at the head of any loop.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[repr(C)]
pub struct Fragment {
    /// Its number, or for a label that of its block.
    pub value: u32,
    /// As the value would lie in memory.
    pub first_bit: u32,
    pub bits: u16,
    pub meaning: Meaning,
    pub source: FragmentSource,
    /// The constant, or an offset in bytes.
    pub number: i64,
}

/// What a fragment is a part of.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[repr(u8)]
pub enum Meaning {
    Itself,
    /// What an `alloca` holds, which has no address.
    Content,
    /// The address of a block in version 1.
    Label,
}

/// A continuation has three parameters, which the last three of these are offsets from.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[repr(u8)]
pub enum FragmentSource {
    Constant,
    /// The frame pointer and the offset, added up.
    FrameAddress,
    InFrame,
    /// The first word there is zero.
    InRegisters,
    NearSite,
}

#[repr(C)]
#[derive(Default)]
pub struct NamedEntry {
    /// The split holds it.
    pub name: Bytes<'static>,
    pub entry: Entry,
}

/// What to copy into a piece.
#[repr(C)]
pub struct PieceSelection<'a> {
    pub functions: *const u32,
    pub function_count: usize,
    /// A loop whose continuation is wanted.
    pub continued_loop: Option<&'a LoopEntry>,
    /// If so, nothing comes along that only an optimizer looks into.
    pub is_first_version: bool,
    /// Is asked about a function, by its index.
    pub describe: Callback<'a, u32, Description<'a>>,
}

/// What is known of a function that a piece has or refers to.
#[repr(C)]
pub struct Description<'a> {
    pub role: Role,
    /// Its profile. There is none if it has not run.
    pub counts: *const Count,
    pub count_count: usize,
    pub lifetime: PhantomData<&'a [Count]>,
}

/// What a piece may do with a function.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[repr(u8)]
pub enum Role {
    /// Only call it.
    Opaque,
    /// Inline it.
    Inlinable,
    /// Keep a copy to itself, as earlier pieces have: it is hot, and has no optimized body to call.
    Absorbed,
    /// Define it, but keep it to itself if the profile shows that only the piece calls it.
    Hot,
    /// Define it for all callers.
    Root,
}

/// How often something has happened in a function.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[repr(C)]
pub struct Count {
    pub count: u64,
    /// A position among its blocks.
    pub block: u32,
    /// The index of the function that was called.
    pub callee: u32,
    /// Which of the block's indirect calls that was.
    pub call: u16,
    pub what: Probed,
}

/// What a count is of.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[repr(u8)]
pub enum Probed {
    Block,
    /// An edge of the branch that ends the block.
    IfTrue,
    IfFalse,
    Callee,
}

/// A `Result` with C's layout.
#[repr(C, u8)]
#[must_use]
pub enum Outcome<T> {
    Done(T),
    Failed(Failure),
}

#[repr(C)]
pub struct Failure {
    /// In LLVM's words.
    pub message: Buffer,
    /// LLVM was left in the midst of its work. The context and the target machine must be neither used nor freed again.
    pub is_fatal: bool,
}

impl<T> From<Result<T, Failure>> for Outcome<T> {
    fn from(result: Result<T, Failure>) -> Self {
        match result {
            Ok(value) => Outcome::Done(value),
            Err(failure) => Outcome::Failed(failure),
        }
    }
}

/// A `&[u8]` with C's layout. In the table, `'static` stands for as long as the function says, or else the call.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Bytes<'a> {
    start: *const u8,
    size: usize,
    lifetime: PhantomData<&'a [u8]>,
}

impl<'a> Bytes<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Bytes { start: bytes.as_ptr(), size: bytes.len(), lifetime: PhantomData }
    }

    /// # Safety
    /// The size is zero, or that many bytes stay unchanged for as long as they are used.
    pub unsafe fn from_raw(start: *const u8, size: usize) -> Self {
        Bytes { start, size, lifetime: PhantomData }
    }

    pub fn get(self) -> &'a [u8] {
        if self.size == 0 {
            return &[];
        }
        // SAFETY: both constructors see to it.
        unsafe { std::slice::from_raw_parts(self.start, self.size) }
    }
}

/// Bytes that change hands. Dropping them calls back the side that made them.
#[repr(C)]
pub struct Buffer {
    bytes: Bytes<'static>,
    owner: *mut c_void,
    free: unsafe extern "C" fn(owner: *mut c_void),
}

impl Buffer {
    pub fn new<Owner: AsRef<[u8]> + 'static>(owner: Owner) -> Buffer {
        unsafe extern "C" fn free<Owner>(owner: *mut c_void) {
            // SAFETY: it is the box from below.
            drop(unsafe { Box::from_raw(owner.cast::<Owner>()) });
        }
        let owner = Box::into_raw(Box::new(owner));
        // SAFETY: the box stays where it is, and unchanged, until the buffer is dropped.
        let bytes = Bytes::new(unsafe { &*owner }.as_ref());
        Buffer { bytes, owner: owner.cast(), free: free::<Owner> }
    }

    pub fn get(&self) -> &[u8] {
        self.bytes.get()
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: the function came with the owner.
        unsafe { (self.free)(self.owner) };
    }
}

/// A `&mut dyn FnMut(Argument) -> Answer` with C's layout. The closure must not panic.
#[repr(C)]
pub struct Callback<'a, Argument, Answer = ()> {
    function: unsafe extern "C" fn(closure: *mut c_void, Argument) -> Answer,
    closure: *mut c_void,
    lifetime: PhantomData<&'a mut ()>,
}

impl<'a, Argument, Answer> Callback<'a, Argument, Answer> {
    pub fn new<F: FnMut(Argument) -> Answer>(closure: &'a mut F) -> Self {
        unsafe extern "C" fn call<F: FnMut(A) -> R, A, R>(closure: *mut c_void, argument: A) -> R {
            // SAFETY: it is the closure from below, which the callback borrows.
            unsafe { (*closure.cast::<F>())(argument) }
        }
        Callback { function: call::<F, Argument, Answer>, closure: (&raw mut *closure).cast(), lifetime: PhantomData }
    }

    pub fn call(&mut self, argument: Argument) -> Answer {
        // SAFETY: the function came with the closure.
        unsafe { (self.function)(self.closure, argument) }
    }
}

/// A [`Callback`] with no argument, which C has no type for.
#[repr(C)]
pub struct Action<'a, Answer = ()> {
    function: unsafe extern "C" fn(closure: *mut c_void) -> Answer,
    closure: *mut c_void,
    lifetime: PhantomData<&'a mut ()>,
}

impl<'a, Answer> Action<'a, Answer> {
    pub fn new<F: FnMut() -> Answer>(closure: &'a mut F) -> Self {
        unsafe extern "C" fn call<F: FnMut() -> R, R>(closure: *mut c_void) -> R {
            // SAFETY: it is the closure from below, which the action borrows.
            unsafe { (*closure.cast::<F>())() }
        }
        Action { function: call::<F, Answer>, closure: (&raw mut *closure).cast(), lifetime: PhantomData }
    }
}
