//! Jitney's back end for one major version of LLVM: all the code that calls LLVM, behind one table of functions.
//!
//! `compile/llvm/interface.rs` says what each function does. Its rules are "the interface's contract" in the `SAFETY`
//! comments. What LLVM's C API can do is written in Rust, and the rest in C++.

mod compile;
mod cpu;
mod diagnostics;
mod fatal;
mod floats;
mod globals;
#[path = "../compile/llvm/interface.rs"]
mod interface;
mod module;
mod packed;

use std::ffi::{c_char, c_void};

use self::interface::*;

unsafe extern "C" {
    #[allow(clashing_extern_declarations, reason = "the interface has no types of LLVM's")]
    fn LLVMContextCreate() -> ContextRef;
}

// The entries that are C++ from start to end.
unsafe extern "C" {
    fn jitney_llvm_knows_cpu(cpu: *const c_char) -> bool;
    fn jitney_llvm_test_features(
        cpu: *const c_char,
        changes: *const c_char,
        names: *const *const c_char,
        count: usize,
        results: *mut bool,
    );
    fn jitney_llvm_dispose(module: ModuleRef);
    fn jitney_llvm_is_ours(module: ModuleRef) -> bool;
    fn jitney_llvm_includes_files(module: ModuleRef) -> bool;
    fn jitney_llvm_may_branch_on_constants(module: ModuleRef) -> bool;
    fn jitney_llvm_begin_sweep(module: ModuleRef) -> SweepRef;
    fn jitney_llvm_sweep(sweep: SweepRef, function: u32) -> Swept;
    fn jitney_llvm_end_sweep(sweep: SweepRef);
    fn jitney_llvm_set_fusion(module: ModuleRef, is_allowed: bool);
    fn jitney_llvm_fix_rounding(module: ModuleRef, keeps_maths: bool, muladd: &Callback<Bytes<'static>, MulAdd>);
    fn jitney_llvm_name_definitions(module: ModuleRef);
    fn LLVMStripModuleDebugInfo(module: ModuleRef) -> i32;
    fn jitney_llvm_set_target(module: ModuleRef, triple: *const c_char, data_layout: *const c_char);
    fn jitney_llvm_allow_preemption(definition: ValueRef);
    fn jitney_llvm_make_interposable(module: ModuleRef);
    fn jitney_llvm_keep_only_for_inlining(definition: ValueRef);
    fn jitney_llvm_insert_request(module: ModuleRef, before: ValueRef, version: u64) -> bool;
    fn jitney_llvm_export_locals(module: ModuleRef, suffix: *const c_char) -> bool;
    fn jitney_llvm_interruptibly(module: ModuleRef, is_cancelled: Action<bool>, work: Action);
    fn jitney_llvm_split(module: ModuleRef, options: &SplitOptions) -> SplitRef;
    fn jitney_llvm_split_free(split: SplitRef);
    fn jitney_llvm_split_entry(split: SplitRef, index: u32, found: &mut NamedEntry) -> bool;
    fn jitney_llvm_find_obstacle(split: SplitRef, entry: &LoopEntry) -> Bytes<'static>;
    fn jitney_llvm_split_without_bodies(split: SplitRef) -> ModuleRef;
    fn jitney_llvm_split_copy(split: SplitRef, selection: &PieceSelection) -> ModuleRef;
    fn jitney_llvm_split_seal(split: SplitRef, piece: ModuleRef, is_in_reach: Option<&Callback<u32, bool>>);
    fn jitney_llvm_copy_part(module: ModuleRef, is_left: *mut bool, count: usize, shows_callees: bool) -> ModuleRef;
    fn jitney_llvm_buffer_name(buffer: *mut c_void) -> Bytes<'static>;
    fn jitney_llvm_notify_loaded(listener: *mut c_void, key: u64, object: Bytes, placed: Bytes);
    fn jitney_llvm_notify_freeing(listener: *mut c_void, key: u64);
    fn jitney_llvm_attach_mcjit(calls: *const c_void);
    fn jitney_llvm_configure_lljit(calls: *const c_void, builder: *mut c_void);
}

const LLVM_VERSION: &str = concat!(env!("JITNEY_LLVM_VERSION"), "\0");

const LLVM_MAJOR: u32 = match u32::from_str_radix(LLVM_VERSION.split_at(2).0, 10) {
    Ok(major) => major,
    Err(_) => panic!("LLVM's version begins with two digits"),
};

#[unsafe(export_name = "jitney_llvm_backend")]
static TABLE: Table = Table {
    version: VERSION,
    llvm_major: LLVM_MAJOR,
    llvm_version: LLVM_VERSION.as_ptr().cast(),

    initialize: cpu::initialize,
    knows_cpu: jitney_llvm_knows_cpu,
    test_features: jitney_llvm_test_features,
    create_machine: cpu::create_machine,
    describe_machine: cpu::describe_machine,
    dispose_machine: cpu::dispose_machine,

    create_context: LLVMContextCreate,
    dispose_context: module::dispose_context,
    read: module::read,
    write_bitcode: module::write_bitcode,
    write_text: module::write_text,
    dispose_module: jitney_llvm_dispose,

    is_own_module: jitney_llvm_is_ours,
    describe_module: module::describe,
    verify: module::verify,
    find_odd_landing_pad: module::find_odd_landing_pad,
    for_each_definition: globals::for_each_definition,
    for_each_declaration: globals::for_each_declaration,
    for_each_cpu: cpu::for_each_cpu,
    includes_files: jitney_llvm_includes_files,
    may_branch_on_constants: jitney_llvm_may_branch_on_constants,

    begin_sweep: jitney_llvm_begin_sweep,
    sweep: jitney_llvm_sweep,
    end_sweep: jitney_llvm_end_sweep,

    set_target: jitney_llvm_set_target,
    set_cpu: cpu::set_cpu,
    set_fusion: jitney_llvm_set_fusion,
    fix_rounding: jitney_llvm_fix_rounding,
    keep_debug_info: module::keep_debug_info,
    name_functions: globals::name_functions,
    name_definitions: jitney_llvm_name_definitions,
    strip_debug_info: LLVMStripModuleDebugInfo,
    allow_preemption: jitney_llvm_allow_preemption,
    check_packing: packed::check_packing,
    add_packed_entry: packed::add_packed_entry,
    insert_request: jitney_llvm_insert_request,
    export_locals: jitney_llvm_export_locals,
    import: module::import,

    run_passes: compile::run_passes,
    emit: compile::emit,
    interruptibly: jitney_llvm_interruptibly,

    split: jitney_llvm_split,
    dispose_split: jitney_llvm_split_free,
    split_entry: jitney_llvm_split_entry,
    find_obstacle: jitney_llvm_find_obstacle,
    copy_without_bodies: jitney_llvm_split_without_bodies,
    copy_piece: jitney_llvm_split_copy,
    seal_piece: jitney_llvm_split_seal,
    adapt_piece: module::adapt_piece,

    buffer_name: jitney_llvm_buffer_name,
    notify_loaded: jitney_llvm_notify_loaded,
    notify_freeing: jitney_llvm_notify_freeing,

    copy_part: jitney_llvm_copy_part,

    attach_mcjit: jitney_llvm_attach_mcjit,

    make_interposable: jitney_llvm_make_interposable,
    keep_only_for_inlining: jitney_llvm_keep_only_for_inlining,

    configure_lljit: jitney_llvm_configure_lljit,
};
