//! The bootstrap symbols that both sides of Jitney use.

#![allow(missing_docs)]

pub const DISPATCH_CONTEXT: &str = "__llvm_orc_SimpleRemoteEPC_dispatch_ctx";
pub const DISPATCH_FUNCTION: &str = "__llvm_orc_SimpleRemoteEPC_dispatch_fn";

pub const LIBRARIES: &str = "__llvm_orc_SimpleExecutorDylibManager_Instance";
pub const OPEN: &str = "__llvm_orc_SimpleExecutorDylibManager_open_wrapper";
pub const RESOLVE: &str = "__llvm_orc_SimpleExecutorDylibManager_resolve_wrapper";

pub const MEMORY_MANAGER: &str = "__llvm_orc_SimpleExecutorMemoryManager_Instance";
pub const RESERVE: &str = "__llvm_orc_SimpleExecutorMemoryManager_reserve_wrapper";
pub const INITIALIZE: &str = "__llvm_orc_SimpleExecutorMemoryManager_initialize_wrapper";
pub const RELEASE: &str = "__llvm_orc_SimpleExecutorMemoryManager_release_wrapper";

pub const READ_BUFFERS: &str = "__llvm_orc_bootstrap_mem_read_buffers_wrapper";
pub const WRITE_BUFFERS: &str = "__llvm_orc_bootstrap_mem_write_buffers_wrapper";
pub const WRITE_WORDS: &str = "__llvm_orc_bootstrap_mem_write_uint64s_wrapper";
pub const RUN_AS_MAIN: &str = "__llvm_orc_bootstrap_run_as_main_wrapper";
pub const RUN_AS_VOID: &str = "__llvm_orc_bootstrap_run_as_void_function_wrapper";
pub const RUN_AS_INT: &str = "__llvm_orc_bootstrap_run_as_int_function_wrapper";

pub const REGISTER_UNWIND_TABLE: &str = "llvm_orc_registerEHFrameAllocAction";
pub const DEREGISTER_UNWIND_TABLE: &str = "llvm_orc_deregisterEHFrameAllocAction";

// Jitney's own. What one of these takes and returns never changes: a new form gets a new name.
pub const MODULES: &str = "jitney_modules_Instance";
pub const AT_EXIT: &str = "jitney_modules_at_exit";
pub const AT_QUICK_EXIT: &str = "jitney_modules_at_quick_exit";
pub const AT_FORK: &str = "jitney_modules_at_fork";
pub const AT_THREAD_EXIT: &str = "jitney_modules_at_thread_exit";
pub const THREAD_ADDRESS: &str = "jitney_modules_thread_address";
pub const THREAD_OFFSET: &str = "jitney_modules_thread_offset";
pub const RESOLVER_ARGUMENTS: &str = "jitney_modules_resolver_arguments";
pub const REENTER: &str = "jitney_modules_reenter";
pub const RESOLVE_STUB: &str = "jitney_modules_ask";
pub const NOTIFY: &str = "jitney_modules_notify";
pub const WATCH: &str = "jitney_modules_watch_wrapper";
pub const MAP_SLAB: &str = "jitney_modules_map_slab_wrapper";
pub const MAP_PAGES: &str = "jitney_modules_map_pages_wrapper";
pub const UNMAP: &str = "jitney_modules_unmap_wrapper";
pub const DISCARD: &str = "jitney_modules_discard_wrapper";
pub const LOAD: &str = "jitney_modules_load_wrapper";
pub const SHOW_DEBUGGER: &str = "jitney_modules_show_debugger_wrapper";
pub const APPEND_TO_JITDUMP: &str = "jitney_modules_append_to_jitdump_wrapper";
pub const FIX_THREAD_BLOCK: &str = "jitney_modules_fix_thread_block_wrapper";
pub const UNLOAD: &str = "jitney_modules_unload_wrapper";
pub const START: &str = "jitney_modules_start_wrapper";
pub const STOP: &str = "jitney_modules_stop_wrapper";
pub const BEGIN_PROGRAM: &str = "jitney_modules_begin_program_wrapper";
pub const ADD_PROGRAM_SYMBOLS: &str = "jitney_modules_add_program_symbols_wrapper";
pub const OPEN_LIBRARY: &str = "jitney_modules_open_library_wrapper";
pub const FIND_SYMBOLS: &str = "jitney_modules_find_symbols_wrapper";
