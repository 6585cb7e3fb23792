/* Jitney: LLVM IR or object files in, function addresses out. SPDX-License-Identifier: Apache-2.0
 *
 * - A call that can fail returns NULL, or an error that the caller frees. On failure it writes no output and leaves
 *   the session as it was, apart from what its callbacks did, and IR that has failed to compile.
 * - A pointer may be NULL only where that is stated, or for an array of no elements.
 * - A session and its handles may be used from any number of threads at once, except that nothing may be using a
 *   handle while it is removed or freed.
 * - Callbacks, constructors and destructors run with no lock held and may call back in. Unless stated, they run on the
 *   thread whose call needs them.
 * - Addresses are integers, and hold until their module is removed.
 *
 * Generated from src/capi by `JITNEY_UPDATE_HEADER=1 cargo test --test header`. */

#ifndef JITNEY_H
#define JITNEY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct LLVMOpaqueModule;
struct LLVMOpaqueValue;

/**
 * Indexes the parts of a block: constants.
 */
#define JITNEY_PART_READ_ONLY 0

/**
 * Indexes the parts of a block: code.
 */
#define JITNEY_PART_CODE 1

/**
 * Indexes the parts of a block: variables.
 */
#define JITNEY_PART_DATA 2

/**
 * The number of elements in an array with one for each part.
 */
#define JITNEY_PART_COUNT 3

/**
 * What was at an address. Its strings are copies, valid until it is freed.
 */
typedef struct jitney_address_info jitney_address_info;

/**
 * The memory of one module: three parts that are near each other. One thread at a time may use it.
 */
typedef struct jitney_block jitney_block;

/**
 * The symbols and values that an executor announces to its controller. Any number of threads may read a table, or one
 * may change it. Names and bytes that it gives out last as long as it does.
 */
typedef struct jitney_bootstrap jitney_bootstrap;

/**
 * Some bytes, owned by whoever receives them. They do not refer to a session.
 */
typedef struct jitney_buffer jitney_buffer;

/**
 * A thread that runs a session's code, and says when it is in none.
 */
typedef struct jitney_caller jitney_caller;

/**
 * One module, linked and constructed in a session of its own, in this process.
 */
typedef struct jitney_engine jitney_engine;

/**
 * Settings for making an engine. Any number of calls may read them at once.
 */
typedef struct jitney_engine_options jitney_engine_options;

/**
 * A failure, owned by whoever receives it. It does not refer to its session.
 */
typedef struct jitney_error jitney_error;

/**
 * What a listener is told. It and what is read from it last until the listener returns.
 */
typedef struct jitney_event jitney_event;

/**
 * One run of a function under a host context, with the tasks that it enqueues. Any thread may use it until all of those
 * have ended.
 */
typedef struct jitney_execution jitney_execution;

/**
 * Packs small blocks of code and data into shared pages of this process. It is thread-safe and needs no session.
 */
typedef struct jitney_heap jitney_heap;

/**
 * An allocator and a work queue for the modules of a library in this process. Any number of threads may use it.
 */
typedef struct jitney_host_context jitney_host_context;

/**
 * Settings for `jitney_host_context_new`. Any number of calls may read them at once.
 */
typedef struct jitney_host_context_options jitney_host_context_options;

/**
 * A task that was enqueued and is yet to be awaited.
 */
typedef struct jitney_job jitney_job;

/**
 * A namespace of symbols, like a shared library. Its session owns it.
 */
typedef struct jitney_library jitney_library;

/**
 * Reserves pages in this process and makes regions of code and data in them. It is thread-safe and needs no session.
 */
typedef struct jitney_memory_manager jitney_memory_manager;

/**
 * Something that was added to a library. Its session owns it; the handle lasts until it is removed.
 */
typedef struct jitney_module jitney_module;

/**
 * Settings for adding a module. Any number of calls may read them at once, and none keeps them.
 */
typedef struct jitney_module_options jitney_module_options;

/**
 * Names for function pointers, to send work to a process where addresses differ. Any number of threads may use it.
 */
typedef struct jitney_registry jitney_registry;

/**
 * A tiered module's next version, as a hook sees it. It lasts until the hook returns.
 */
typedef struct jitney_revision jitney_revision;

/**
 * One JIT, with its libraries, modules and memory.
 */
typedef struct jitney_session jitney_session;

/**
 * Settings for `jitney_session_new`. Any number of calls may read them at once, and none keeps them.
 */
typedef struct jitney_session_options jitney_session_options;

/**
 * A copy of a module's symbols. It does not refer to its session.
 */
typedef struct jitney_symbol_list jitney_symbol_list;

/**
 * Work that a session wants done, such as a reoptimization.
 */
typedef struct jitney_task jitney_task;

/**
 * Why a call failed: one of the `JITNEY_ERROR_` values. Later releases may add more.
 */
typedef uint32_t jitney_code;

/**
 * A figure about a session: one of the `JITNEY_STATISTIC_` values.
 */
typedef uint32_t jitney_statistic;

/**
 * What happens to an LLVM module's context: one of the `JITNEY_CONTEXT_` values.
 */
typedef uint32_t jitney_context_ownership;

/**
 * What generates code from IR: one of the `JITNEY_COMPILER_` values.
 */
typedef uint32_t jitney_compiler;

/**
 * Is asked for a name that `library` lacks. It may define the name, or add a module that does, or do nothing, in
 * which case the search goes on. It returns NULL, or an error that Jitney then owns and that fails the lookup.
 * It can be running on several threads at once, even for one name; if the second to define the name returns its
 * duplicate-symbol error, that is ignored. It may leave by `longjmp` or `siglongjmp`, even from a first call.
 */
typedef jitney_error *(*jitney_generator)(void *user_data, jitney_library *library, const char *name);

/**
 * Frees a callback's `user_data` when Jitney has no more use for it.
 */
typedef void (*jitney_destructor)(void *user_data);

/**
 * Something that a session limits: one of the `JITNEY_LIMIT_` values.
 */
typedef uint32_t jitney_limit;

/**
 * A set of `JITNEY_SYMBOL_` bits. Later releases may add more.
 */
typedef uint32_t jitney_symbol_flags;

/**
 * Changes an `LLVMModuleRef`, which stays Jitney's. It may return an error from `jitney_error_new`.
 */
typedef jitney_error *(*jitney_transform)(void *user_data, struct LLVMOpaqueModule *module);

/**
 * How code refers to addresses: one of the `JITNEY_RELOCATION_` values.
 */
typedef uint32_t jitney_relocation_model;

/**
 * As for `-mcmodel`: one of the `JITNEY_CODE_MODEL_` values.
 */
typedef uint32_t jitney_code_model;

/**
 * Functions such as `sin` for whole vectors: one of the `JITNEY_VECTOR_LIBRARY_` values.
 */
typedef uint32_t jitney_vector_library;

/**
 * Is shown text, which a zero follows, or an object. The bytes last until it returns.
 */
typedef void (*jitney_observer)(void *user_data, const char *bytes, size_t size);

/**
 * Sets `object` to a buffer, which Jitney then owns, with an ELF object; or returns an error from `jitney_error_new`.
 * `version` is 1, and the object defines every declared symbol, unless a tiered module is being reoptimized. A later
 * version defines any of the functions, and refers to the declared variables as external ones.
 */
typedef jitney_error *(*jitney_compile_function)(void *user_data, uint64_t version, jitney_buffer **object);

/**
 * Takes a task, to pass it to `jitney_task_run` once: at once or later, on any thread. It is called on a thread of
 * the session's, or with no background thread from within JIT code, and may be called on several threads at once.
 */
typedef void (*jitney_work_queue)(void *user_data, jitney_task *task);

/**
 * Gets the outcome of `jitney_library_lookup_async`: an error that it then owns, or NULL and an address for each name.
 * The array lasts until it returns.
 */
typedef void (*jitney_lookup_callback)(void *user_data, jitney_error *error, const uint64_t *addresses, size_t count);

/**
 * Returns the bytes that were put under a key, in a buffer that Jitney then owns, or NULL. They are checked, so they
 * may be damaged; but they get executed, so they must come from a place that is trusted.
 */
typedef jitney_buffer *(*jitney_cache_getter)(void *user_data, const char *key);

/**
 * Keeps a copy of some bytes under a key of 64 hexadecimal digits, or does not.
 */
typedef void (*jitney_cache_putter)(void *user_data, const char *key, const void *bytes, size_t size);

/**
 * Is told that a lazy function could not be compiled or linked, and returns the address that this one call goes to
 * with its arguments. The next call tries again. The name and the error last until it returns.
 */
typedef uint64_t (*jitney_lazy_failure_handler)(void *user_data, const char *function, const jitney_error *error);

/**
 * Is told of a failure that no call can return, on the thread that met it. The error lasts until it returns.
 */
typedef void (*jitney_error_reporter)(void *user_data, const jitney_error *error);

/**
 * Works on the IR of a tiered module's next version. It may return an error from `jitney_error_new`.
 */
typedef jitney_error *(*jitney_revision_hook)(void *user_data, jitney_revision *revision);

/**
 * Is told of an event, on the thread that caused it, so perhaps on several at once.
 */
typedef void (*jitney_listener)(void *user_data, const jitney_event *event);

/**
 * What happened: one of the `JITNEY_EVENT_` values. Later releases may add more, which a listener must ignore.
 */
typedef uint32_t jitney_event_type;

/**
 * Gives the address of `size` bytes of writable pages, or returns an error from `jitney_error_new`.
 */
typedef jitney_error *(*jitney_map_function)(void *user_data, uint64_t size, uint64_t *address);

/**
 * A set of `JITNEY_PROTECTION_` bits, which must include reading.
 */
typedef uint32_t jitney_protection;

/**
 * Changes the protection of some of those pages, or returns an error from `jitney_error_new`.
 */
typedef jitney_error *(*jitney_protect_function)(void *user_data,
                                                 uint64_t address,
                                                 uint64_t size,
                                                 jitney_protection protection);

/**
 * Takes back what one call mapped.
 */
typedef void (*jitney_unmap_function)(void *user_data, uint64_t address, uint64_t size);

/**
 * Is given the `.eh_frame` of some code, which is checked and followed by a zero word, and stays until it is withdrawn.
 * It may return an error from `jitney_error_new`, which fails the lookup.
 */
typedef jitney_error *(*jitney_unwind_register_function)(void *user_data,
                                                         uint64_t table,
                                                         uint64_t table_size,
                                                         uint64_t code,
                                                         uint64_t code_size);

/**
 * Withdraws such a table.
 */
typedef void (*jitney_unwind_deregister_function)(void *user_data, uint64_t table);

/**
 * Gets an engine's session before the module is added, as for making a registry or a host context. It may return an
 * error from `jitney_error_new`.
 */
typedef jitney_error *(*jitney_engine_setup)(void *user_data, jitney_session *session);

/**
 * A packed entry point. It calls its function with the values that `args[0]` and those after it point to, and stores
 * any result through the next pointer. They are the parameters as the IR has them, except that the pointer for a
 * `byval` one is to the struct itself, and that an `sret` one counts as the result. Exceptions pass through.
 */
typedef void (*jitney_packed_function)(void **args);

/**
 * What serves `malloc`, its family and `new`: one of the `JITNEY_ALLOCATOR_` values. The memory is always the
 * process's own, so any library may free it.
 */
typedef uint32_t jitney_allocator;

/**
 * Is told of an error that a kernel reports, on the kernel's thread. The strings last until it returns.
 */
typedef void (*jitney_kernel_error_handler)(void *user_data,
                                            const char *file,
                                            uint32_t line,
                                            uint32_t column,
                                            int32_t code,
                                            const char *message);

/**
 * Makes the host's part of a fresh execution, for `jitney_execution_data`, and may set what frees it when the execution
 * has ended. It may return an error from `jitney_error_new`, and the function is then not run.
 */
typedef jitney_error *(*jitney_execution_maker)(void *user_data,
                                                const char *name,
                                                void **data,
                                                jitney_destructor *destructor);

/**
 * A function or a task. An exception that leaves it calls `std::terminate`.
 */
typedef void (*jitney_kernel)(void *argument);

/**
 * Something that an allocator counts: one of the `JITNEY_HOST_STATISTIC_` values.
 */
typedef uint32_t jitney_host_statistic;

/**
 * Is told of a live block. `function` made it; it is NULL if that is not known, and lasts until this returns.
 */
typedef void (*jitney_leak_visitor)(void *user_data, uint64_t size, const char *function);

/**
 * The first half of a `jitney_wrapper_result`.
 */
typedef union {
  char *pointer;
  char bytes[8];
} jitney_wrapper_data;

/**
 * What a wrapper function returns, laid out as in LLVM. Up to 8 bytes are in `data.bytes`, and more are behind
 * `data.pointer`, from `malloc`. With a size of 0, a pointer that is not NULL is a failure's message, from `malloc`.
 * Whoever receives one frees it.
 */
typedef struct {
  jitney_wrapper_data data;
  size_t size;
} jitney_wrapper_result;

/**
 * Answers a call that JIT code made through `__orc_rt_jit_dispatch`. Jitney frees the result.
 */
typedef jitney_wrapper_result (*jitney_wrapper_handler)(void *user_data, const void *arguments, size_t size);

/**
 * A set of `JITNEY_MEMORY_` bits.
 */
typedef uint32_t jitney_memory_flags;

/**
 * `size` bytes at `address`: the content, then zeros.
 */
typedef struct {
  uint64_t address;
  uint64_t size;
  const void *content;
  size_t content_size;
  jitney_protection protection;
} jitney_segment;

/**
 * Returns NULL, or an error that Jitney then owns.
 */
typedef jitney_error *(*jitney_action)(void *user_data);

/**
 * `finalize` runs once a region is in place, and if it succeeds, `dealloc` runs when the region goes. `destructor`
 * gets `user_data` when neither can run any more, even if the request failed. Any of them may be NULL.
 */
typedef struct {
  jitney_action finalize;
  jitney_action dealloc;
  void *user_data;
  jitney_destructor destructor;
} jitney_action_pair;

/**
 * An argument is NULL, out of range, or does not fit with another.
 */
#define JITNEY_ERROR_INVALID_ARGUMENT 1

/**
 * A file, a folder, a shared library or a program could not be used.
 */
#define JITNEY_ERROR_IO 2

/**
 * The input is a damaged object or archive, or nothing that Jitney recognises.
 */
#define JITNEY_ERROR_INVALID_OBJECT 3

/**
 * The IR does not parse or verify, or is bitcode from a newer LLVM.
 */
#define JITNEY_ERROR_INVALID_IR 4

/**
 * The input was made for another CPU or operating system.
 */
#define JITNEY_ERROR_WRONG_TARGET 5

/**
 * The input is valid, but uses something that Jitney cannot link.
 */
#define JITNEY_ERROR_UNSUPPORTED 6

/**
 * The call needs LLVM, and this build has none.
 */
#define JITNEY_ERROR_NO_LLVM 7

/**
 * Valid IR could not be compiled, for instance because of its inline assembly.
 */
#define JITNEY_ERROR_COMPILE_FAILED 8

/**
 * Nothing defines a name that the host looked up.
 */
#define JITNEY_ERROR_SYMBOL_NOT_FOUND 9

/**
 * Nothing defines a name that a module needs.
 */
#define JITNEY_ERROR_UNDEFINED_SYMBOL 10

/**
 * A name is defined twice in one library.
 */
#define JITNEY_ERROR_DUPLICATE_SYMBOL 11

/**
 * A reference cannot reach its target from anywhere that the module could be placed.
 */
#define JITNEY_ERROR_RELOCATION_OUT_OF_RANGE 12

/**
 * Memory could not be allocated, mapped or protected.
 */
#define JITNEY_ERROR_OUT_OF_MEMORY 13

/**
 * Something else still needs what the call would remove or overwrite.
 */
#define JITNEY_ERROR_IN_USE 14

/**
 * A callback of the host's failed, with an error from `jitney_error_new`.
 */
#define JITNEY_ERROR_HOST 15

/**
 * A bug in Jitney.
 */
#define JITNEY_ERROR_INTERNAL 16

/**
 * A wrapper function or an action reported a failure, or returned something malformed.
 */
#define JITNEY_ERROR_CALL_FAILED 17

/**
 * The executor or controller crashed, exited, hung up or broke the protocol. The connection is over.
 */
#define JITNEY_ERROR_DISCONNECTED 18

/**
 * A compile helper or the executor missed a deadline. An executor's connection is then over.
 */
#define JITNEY_ERROR_TIMED_OUT 19

/**
 * A module, or the session with it, is over one of the `JITNEY_LIMIT_` limits.
 */
#define JITNEY_ERROR_OVER_LIMIT 20

/**
 * Live modules of IR, objects and archives, linked or not.
 */
#define JITNEY_STATISTIC_MODULES 1

/**
 * Defined names, apart from those found in the process by default.
 */
#define JITNEY_STATISTIC_SYMBOLS 2

/**
 * Live bytes of code.
 */
#define JITNEY_STATISTIC_CODE_BYTES 3

/**
 * Live bytes of constants and unwind tables.
 */
#define JITNEY_STATISTIC_READ_ONLY_BYTES 4

/**
 * Live bytes of variables.
 */
#define JITNEY_STATISTIC_DATA_BYTES 5

/**
 * Time spent parsing and checking inputs. Times are totals over all threads.
 */
#define JITNEY_STATISTIC_READ_NANOSECONDS 6

/**
 * Time spent optimizing IR.
 */
#define JITNEY_STATISTIC_OPTIMIZE_NANOSECONDS 7

/**
 * Time spent generating code from IR.
 */
#define JITNEY_STATISTIC_CODEGEN_NANOSECONDS 8

/**
 * Time spent allocating and relocating.
 */
#define JITNEY_STATISTIC_LINK_NANOSECONDS 9

/**
 * Time spent in constructors.
 */
#define JITNEY_STATISTIC_CONSTRUCTOR_NANOSECONDS 10

/**
 * Modules that the baseline compiler has compiled by itself so far.
 */
#define JITNEY_STATISTIC_BASELINE_MODULES 11

/**
 * Modules that it has left to LLVM, wholly or in part; `jitney_session_fallback_reason` says why.
 */
#define JITNEY_STATISTIC_FALLBACKS 12

/**
 * Functions that have been compiled at their first call.
 */
#define JITNEY_STATISTIC_LAZY_FUNCTIONS 13

/**
 * Versions that tiered modules have got from being reoptimized.
 */
#define JITNEY_STATISTIC_REOPTIMIZATIONS 14

/**
 * Loops that have got optimized code to move to while they run.
 */
#define JITNEY_STATISTIC_LOOP_REPLACEMENTS 15

/**
 * Modules whose object came from the cache.
 */
#define JITNEY_STATISTIC_CACHE_HITS 16

/**
 * Modules that were looked for there in vain.
 */
#define JITNEY_STATISTIC_CACHE_MISSES 17

/**
 * Times that a hot function of a tiered module has stayed in version 1; `jitney_session_stuck_function` says why.
 */
#define JITNEY_STATISTIC_STUCK_FUNCTIONS 18

/**
 * Jitney takes the context too, with any other module in it, and disposes of both when it has no more use for them.
 */
#define JITNEY_CONTEXT_HANDED_OVER 1

/**
 * The context stays the host's. Jitney compiles or copies the module, and disposes of it, before the call returns.
 */
#define JITNEY_CONTEXT_KEPT 2

/**
 * LLVM, after its IR passes.
 */
#define JITNEY_COMPILER_LLVM 1

/**
 * Jitney's own, which is far quicker. It runs no passes, whatever the optimization level.
 */
#define JITNEY_COMPILER_BASELINE 2

/**
 * The baseline compiler first, and LLVM at the optimization level for what turns out to be hot.
 */
#define JITNEY_COMPILER_TIERED 3

/**
 * The size of an input, or of an object that is made from it. The default is 4 GiB.
 */
#define JITNEY_LIMIT_MODULE_BYTES 1

/**
 * The sections of an object. The default is 2^24.
 */
#define JITNEY_LIMIT_SECTIONS 2

/**
 * The symbols of an object. The default is 2^26.
 */
#define JITNEY_LIMIT_SYMBOLS 3

/**
 * The alignment of a section or a common symbol. The default is 1 GiB.
 */
#define JITNEY_LIMIT_ALIGNMENT 4

/**
 * The depth of brackets in text IR, and of linker scripts that name each other. The default is 256.
 */
#define JITNEY_LIMIT_NESTING 5

/**
 * The live code and data of all modules, touched or not. The default is 1 TiB.
 */
#define JITNEY_LIMIT_SESSION_BYTES 6

/**
 * The symbol is code.
 */
#define JITNEY_SYMBOL_FUNCTION 1

/**
 * The definition is weak or common, so another may be used instead.
 */
#define JITNEY_SYMBOL_WEAK 2

/**
 * Other libraries do not see the symbol.
 */
#define JITNEY_SYMBOL_HIDDEN 4

/**
 * As with `-fPIC`.
 */
#define JITNEY_RELOCATION_PIC 1

/**
 * As with `-fno-pic`.
 */
#define JITNEY_RELOCATION_STATIC 2

/**
 * A module takes at most 2 GiB.
 */
#define JITNEY_CODE_MODEL_SMALL 1

/**
 * Its large variables may take more.
 */
#define JITNEY_CODE_MODEL_MEDIUM 2

/**
 * Nothing is assumed.
 */
#define JITNEY_CODE_MODEL_LARGE 3

/**
 * glibc's, which is found like libm.
 */
#define JITNEY_VECTOR_LIBRARY_LIBMVEC 1

/**
 * Intel's, which the host has to supply.
 */
#define JITNEY_VECTOR_LIBRARY_SVML 2

/**
 * An object was linked, and none of its code has run. An archive has one for each member that is used.
 */
#define JITNEY_EVENT_LOAD 1

/**
 * A loaded object's destructors have run, and its memory is about to be freed.
 */
#define JITNEY_EVENT_UNLOAD 2

/**
 * The process's own functions, with nothing counted.
 */
#define JITNEY_ALLOCATOR_MALLOC 1

/**
 * Counts, and fails past a capacity.
 */
#define JITNEY_ALLOCATOR_FIXED_SIZE 2

/**
 * Counts.
 */
#define JITNEY_ALLOCATOR_PROFILED 3

/**
 * Counts, and knows the function that made each block.
 */
#define JITNEY_ALLOCATOR_LEAK_CHECK 4

/**
 * Blocks that have been allocated so far.
 */
#define JITNEY_HOST_STATISTIC_ALLOCATIONS 1

/**
 * The sum of their sizes.
 */
#define JITNEY_HOST_STATISTIC_ALLOCATED_BYTES 2

/**
 * Those that have not been freed.
 */
#define JITNEY_HOST_STATISTIC_LIVE_BLOCKS 3

/**
 * The sum of their sizes.
 */
#define JITNEY_HOST_STATISTIC_LIVE_BYTES 4

/**
 * The most that this has been.
 */
#define JITNEY_HOST_STATISTIC_PEAK_BYTES 5

/**
 * Accept segments that are both writable and executable.
 */
#define JITNEY_MEMORY_ALLOW_WRITABLE_CODE 1

/**
 * The segment can be read.
 */
#define JITNEY_PROTECTION_READ 1

/**
 * The segment can be written.
 */
#define JITNEY_PROTECTION_WRITE 2

/**
 * The segment can be run.
 */
#define JITNEY_PROTECTION_EXECUTE 4

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Makes an error with the code `JITNEY_ERROR_HOST`, for a callback to return. The message is copied.
 */
jitney_error *jitney_error_new(const char *message);

/**
 * The error's code, or 0 for NULL.
 */
jitney_code jitney_error_code(const jitney_error *error);

/**
 * The root cause, then where it happened; a line for each if there are several. Valid until the error is freed.
 * Empty for NULL.
 */
const char *jitney_error_message(const jitney_error *error);

/**
 * The name, as an object has it, of a symbol that the error says is missing or defined twice. Indices go from 0 through
 * all of those, even the ones that the message has no room for; past the end the result is NULL. Valid until the error
 * is freed.
 */
const char *jitney_error_symbol(const jitney_error *error, size_t index);

/**
 * Frees an error. NULL is ignored.
 */
void jitney_error_free(jitney_error *error);

/**
 * Makes a session with one empty library, "main". `options` may be NULL. The caller frees the session.
 */
jitney_error *jitney_session_new(const jitney_session_options *options, jitney_session **out);

/**
 * Runs every module's destructors, then frees the session with all its code and handles. NULL is ignored.
 * No other thread may be using the session or running its code, but tasks may be running: they are cut short.
 */
void jitney_session_free(jitney_session *session);

/**
 * The library "main", which lasts as long as the session. NULL for NULL.
 */
jitney_library *jitney_session_main_library(jitney_session *session);

/**
 * Makes an empty library with a name that the session does not have yet. The session owns it.
 */
jitney_error *jitney_session_create_library(jitney_session *session, const char *name, jitney_library **out);

/**
 * The library of that name, or NULL if there is none.
 */
jitney_library *jitney_session_find_library(jitney_session *session, const char *name);

/**
 * Links modules now, as a system linker would link them into a program: constructors of equal priority run in the
 * order that the modules were added. All are linked, or none.
 */
jitney_error *jitney_session_link_modules(jitney_session *session, jitney_module *const *modules, size_t count);

/**
 * Like `jitney_module_remove` for several modules at once, which may be bound to each other. All are removed, or none.
 */
jitney_error *jitney_session_remove_modules(jitney_session *session, jitney_module *const *modules, size_t count);

/**
 * Reads one figure.
 */
jitney_error *jitney_session_statistic(jitney_session *session, jitney_statistic statistic, uint64_t *value);

/**
 * A construct for which the baseline compiler has left modules to LLVM, such as "inline assembly", and in `count`,
 * unless that is NULL, how many. Indices go from 0 in the order that they were met; past the end the result is NULL.
 * The string lasts as long as the session.
 */
const char *jitney_session_fallback_reason(jitney_session *session, size_t index, uint64_t *count);

/**
 * The LLVM target triple that the session runs code for. The string lasts as long as the session.
 */
jitney_error *jitney_session_triple(jitney_session *session, const char **out);

/**
 * The data layout that IR is compiled with. The string lasts as long as the session.
 */
jitney_error *jitney_session_data_layout(jitney_session *session, const char **out);

/**
 * The CPU that IR is compiled for, such as "znver3". The string lasts as long as the session. Needs LLVM.
 */
jitney_error *jitney_session_cpu(jitney_session *session, const char **out);

/**
 * That CPU's features, such as "+avx2,-avx512f". The string lasts as long as the session. Needs LLVM.
 */
jitney_error *jitney_session_cpu_features(jitney_session *session, const char **out);

/**
 * The library's name, valid as long as the library. NULL for NULL.
 */
const char *jitney_library_name(const jitney_library *library);

/**
 * Sets the libraries that are searched, in order, after this one. Their own link orders are not followed, and their
 * hidden symbols are not seen. Modules that are already linked stay as they are.
 */
jitney_error *jitney_library_set_link_order(jitney_library *library, jitney_library *const *libraries, size_t count);

/**
 * Adds text IR, bitcode, an object or an archive, told apart by content. The bytes stay the caller's, at any
 * alignment. They are checked now, and linked when a lookup needs them; an archive gives only the members that are
 * needed. IR gets its first code now, unless LLVM is its compiler or it is lazy. `options` and `out` may be NULL.
 * The session owns the module.
 */
jitney_error *jitney_library_add(jitney_library *library,
                                 const void *bytes,
                                 size_t size,
                                 const jitney_module_options *options,
                                 jitney_module **out);

/**
 * Like `jitney_library_add` for a file, which may also be a thin archive, a shared library, or a linker script
 * that lists libraries. The module is named after it, unless the options give a name.
 */
jitney_error *jitney_library_add_file(jitney_library *library,
                                      const char *path,
                                      const jitney_module_options *options,
                                      jitney_module **out);

/**
 * Like `jitney_library_add` for an `LLVMModuleRef`, made with the same LLVM library that Jitney uses; one
 * from another copy is refused with `JITNEY_ERROR_INVALID_ARGUMENT`.
 * On success the module is Jitney's. On failure the module and its context stay the caller's, though the module may
 * have been changed: one that was to be tiered, lazy or swappable can then only be disposed of.
 * No other thread may use the context during the call.
 */
jitney_error *jitney_library_add_llvm_module(jitney_library *library,
                                             struct LLVMOpaqueModule *module,
                                             jitney_context_ownership context,
                                             const jitney_module_options *options,
                                             jitney_module **out);

/**
 * Like `jitney_library_add` for text IR or bitcode that is a runtime for other IR. Until it is removed, each IR module
 * that is added to the library, or compiled with `jitney_session_compile` if that is the main one, gets the bodies that it
 * calls, for LLVM to inline. The runtime is compiled only if a call or a variable is still needed after that.
 */
jitney_error *jitney_library_add_inlinable(jitney_library *library,
                                           const void *bytes,
                                           size_t size,
                                           const jitney_module_options *options,
                                           jitney_module **out);

/**
 * Whether a module of the library or its link order defines a name, be it an archive's member. Nothing is compiled or
 * linked, and no generator or process is asked. False for NULL.
 */
bool jitney_library_has_symbol(jitney_library *library, const char *name);

/**
 * Defines a name as a fixed address. If `out` is not NULL it gets a module whose removal undoes this.
 */
jitney_error *jitney_library_define(jitney_library *library, const char *name, uint64_t address, jitney_module **out);

/**
 * Like `jitney_library_define` for `count` names and addresses. All are defined, or none.
 */
jitney_error *jitney_library_define_many(jitney_library *library,
                                         const char *const *names,
                                         const uint64_t *addresses,
                                         size_t count,
                                         jitney_module **out);

/**
 * Finds a name in the library or its link order, compiles and links what it needs, and runs those modules'
 * constructors, once. The process is not searched for the name itself, unless a generator does so.
 * For a symbol that is ready, this takes no exclusive lock and allocates nothing.
 */
jitney_error *jitney_library_lookup(jitney_library *library, const char *name, uint64_t *address);

/**
 * Like `jitney_library_lookup` for `count` names. If any fails, nothing is linked.
 */
jitney_error *jitney_library_lookup_many(jitney_library *library,
                                         const char *const *names,
                                         size_t count,
                                         uint64_t *addresses);

/**
 * Removes all the library's modules as `jitney_session_remove_modules` does, then its generators and the library.
 * Its handle and those of its modules are consumed only on success. The main library cannot be removed.
 */
jitney_error *jitney_library_remove(jitney_library *library);

/**
 * Like `jitney_library_lookup` for a name that this module defines, whether or not the module is private.
 */
jitney_error *jitney_module_lookup(jitney_module *module, const char *name, uint64_t *address);

/**
 * The same, for an address that must hold for as long as this module. Where its weak definition has lost to another
 * module's, `jitney_module_lookup` gives an address in that one. This also binds the module to it, so that it cannot go first.
 */
jitney_error *jitney_module_lookup_for_good(jitney_module *module,
                                            const char *name,
                                            uint64_t *address);

/**
 * Compiles and links the module and what it needs now, and runs their constructors, unless that was done before.
 * Of an archive, every member is linked.
 */
jitney_error *jitney_module_link(jitney_module *module);

/**
 * The bytes of code and data that the module occupies: 0 until it is linked.
 */
jitney_error *jitney_module_size(jitney_module *module, uint64_t *size);

/**
 * Lists the symbols that the module defines for others, without compiling it. The caller frees the list.
 * For an archive these are the names in its index, with no flags. A shared library or a linker script lists none.
 */
jitney_error *jitney_module_symbols(jitney_module *module, jitney_symbol_list **out);

/**
 * Gives the type of a function or a variable that the module exports or imports, as IR writes it, in a buffer that the
 * caller frees: "double (i32, ptr)" or "[4 x i64]". Named structs are spelled out. A function has what a call must
 * repeat, as in "cc8 zeroext i8 (i16 signext, ...)". The session needs `jitney_session_options_set_symbol_types`.
 *
 * Fails with `JITNEY_ERROR_SYMBOL_NOT_FOUND` for any other name. Fails with `JITNEY_ERROR_UNSUPPORTED` for a type of over
 * 4096 bytes, and for a module that has no types: an object, an archive, or IR that only LLVM or a helper has read.
 */
jitney_error *jitney_module_symbol_type(jitney_module *module,
                                        const char *name,
                                        jitney_buffer **out);

/**
 * Lists the names that the module's IR declares and does not define, with no flags. The caller frees the list. This needs
 * the module's types, as `jitney_module_symbol_type` does.
 */
jitney_error *jitney_module_imports(jitney_module *module,
                                    jitney_symbol_list **out);

/**
 * Makes a module go, with all its versions and its handle, when `owner` does. It stays in its library, and can still
 * be transferred again or removed alone.
 */
jitney_error *jitney_module_transfer(jitney_module *module, jitney_module *owner);

/**
 * Runs the module's destructors and frees its code, which no thread may still be running. The handle is consumed only
 * on success. Fails with `JITNEY_ERROR_IN_USE` if another linked module is bound to one of its strong symbols.
 * If others share its weak definitions, those stay, with its memory, until the last of them goes.
 */
jitney_error *jitney_module_remove(jitney_module *module);

/**
 * Makes session options with the defaults. The caller frees them.
 */
jitney_error *jitney_session_options_new(jitney_session_options **out);

/**
 * Frees session options. NULL is ignored.
 */
void jitney_session_options_free(jitney_session_options *options);

/**
 * Sets how much IR is optimized, from 0 to 3 as in `-O0` to `-O3`. The default is 2. Unless a compiler is set too,
 * setting a level chooses LLVM.
 */
jitney_error *jitney_session_options_set_optimization_level(jitney_session_options *options, uint32_t level);

/**
 * Sets what compiles IR. By default it is tiered. The default is LLVM instead:
 *
 * - for a module that has an optimization level, passes, a control such as a code model or a hook, or an inlinable
 *   runtime in its library;
 * - in a session with gdb, or with an executor that cannot run tiered code;
 * - in a session with a listener, a memory mapper, an unwind registrar or callbacks for the cache, since tiering
 *   calls those from a thread of its own.
 *
 * A Jitney that has no LLVM uses the baseline compiler unless LLVM is set.
 */
jitney_error *jitney_session_options_set_compiler(jitney_session_options *options, jitney_compiler compiler);

/**
 * Sets whether what the baseline compiler does not take of a module goes to LLVM at level 0, as it does by default. If
 * not, compiling it fails with `JITNEY_ERROR_UNSUPPORTED` and names the construct. This holds only where a compiler
 * is set.
 */
jitney_error *jitney_session_options_set_fallback(jitney_session_options *options, bool enabled);

/**
 * Sets whether IR is checked when it is added, as it is by default. Invalid IR that is not checked may crash the
 * process. Unless LLVM compiles it, a lazy function of text or bitcode is read and checked at its first call.
 */
jitney_error *jitney_session_options_set_verification(jitney_session_options *options, bool enabled);

/**
 * Sets whether each function of an IR module is compiled and linked at its first call, on the calling thread. The
 * default is off. See `jitney_session_set_lazy_failure_handler`.
 */
jitney_error *jitney_session_options_set_lazy(jitney_session_options *options, bool enabled);

/**
 * Sets how many calls make a tiered function hot, and how many iterations a loop. Neither may be 0. By default there are
 * no fixed counts, and code is optimized when the time that it has taken pays for that.
 */
jitney_error *jitney_session_options_set_tier_thresholds(jitney_session_options *options,
                                                         uint64_t calls,
                                                         uint64_t iterations);

/**
 * Sets whether a thread of the session's watches for hot code, as one does by default from the first tiered module on.
 * If not, hot code calls into Jitney, and its thread does the work or submits it before it goes on. Such code must not
 * run in a signal handler or in a child of `vfork`, and needs the stack that LLVM does. Jitney then starts no helper
 * process, and the baseline compiler no second thread for a large module.
 */
jitney_error *jitney_session_options_set_background_thread(jitney_session_options *options, bool enabled);

/**
 * Sets whether a module's references that no library defines resolve in the process, libm, libstdc++ and the
 * compiler's helper functions. They do by default.
 */
jitney_error *jitney_session_options_set_process_symbols(jitney_session_options *options, bool enabled);

/**
 * Makes the session run its code in another process. `executor` is a program to start, such as "jitney-executor" or
 * LLVM 22's "llvm-jitlink-executor", or the address of one that is listening: "tcp:[HOST:]PORT" or "unix:PATH".
 * NULL, the default, means this process. Unless there is a secret, one that is listening must be on this machine, and
 * belong to this user or root.
 */
jitney_error *jitney_session_options_set_executor(jitney_session_options *options, const char *executor);

/**
 * Sets the secret of an executor that is listening: 16 bytes or more that nobody can guess, which are not kept. Each
 * side proves that it has the secret, which then admits any user and any address. Nothing is encrypted. With a size of
 * 0, the default, there is none.
 */
jitney_error *jitney_session_options_set_executor_secret(jitney_session_options *options,
                                                         const void *secret,
                                                         size_t size);

/**
 * Sets whether gdb is told about each module, with any debug information that it has. Modules then share no pages.
 * The default is off.
 */
jitney_error *jitney_session_options_set_gdb(jitney_session_options *options, bool enabled);

/**
 * Sets whether each function is appended to /tmp/perf-PID.map, where perf looks for the names of JIT code. Modules
 * then share no pages. The default is off.
 */
jitney_error *jitney_session_options_set_perf_map(jitney_session_options *options, bool enabled);

/**
 * Makes the session write each function's code and source lines to jit-PID.dump in a folder, for `perf inject --jit`.
 * The path is copied. NULL, the default, turns this off.
 */
jitney_error *jitney_session_options_set_jitdump_folder(jitney_session_options *options, const char *folder);

/**
 * Sets whether the session keeps the names and addresses of all functions and variables, for
 * `jitney_session_describe_address`. The default is off.
 */
jitney_error *jitney_session_options_set_address_index(jitney_session_options *options, bool enabled);

/**
 * Sets whether the session keeps the types that IR gives its symbols, for `jitney_module_symbol_type`. The default is
 * off.
 */
jitney_error *jitney_session_options_set_symbol_types(jitney_session_options *options, bool enabled);

/**
 * Makes module options with the defaults. The caller frees them.
 */
jitney_error *jitney_module_options_new(jitney_module_options **out);

/**
 * Frees module options. NULL is ignored.
 */
void jitney_module_options_free(jitney_module_options *options);

/**
 * Sets the name that messages call the module by. It is copied, and need not be unique.
 */
jitney_error *jitney_module_options_set_name(jitney_module_options *options, const char *name);

/**
 * Sets whether the module's symbols are private: found only by `jitney_module_lookup`, invisible to other modules,
 * and free to repeat their names. The module still uses its library's symbols. The default is public.
 */
jitney_error *jitney_module_options_set_private(jitney_module_options *options, bool is_private);

/**
 * Sets how much the module's IR is optimized, from 0 to 3. The default is the session's level. Unless the module or
 * the session has a compiler set, setting a level chooses LLVM.
 */
jitney_error *jitney_module_options_set_optimization_level(jitney_module_options *options, uint32_t level);

/**
 * Sets what compiles the module's IR. The default is the session's choice.
 */
jitney_error *jitney_module_options_set_compiler(jitney_module_options *options, jitney_compiler compiler);

/**
 * Like `jitney_session_options_set_fallback` for one module. The default is the session's choice.
 */
jitney_error *jitney_module_options_set_fallback(jitney_module_options *options, bool enabled);

/**
 * Like `jitney_session_options_set_verification` for one module. The default is the session's choice.
 */
jitney_error *jitney_module_options_set_verification(jitney_module_options *options, bool enabled);

/**
 * Like `jitney_session_options_set_lazy` for one module. The default is the session's choice.
 */
jitney_error *jitney_module_options_set_lazy(jitney_module_options *options, bool enabled);

/**
 * Sets whether the functions of an IR module can be replaced and redirected. They are then always called through
 * their stubs, and never inlined. The default is off.
 */
jitney_error *jitney_module_options_set_swappable(jitney_module_options *options, bool enabled);

/**
 * Makes a buffer with a copy of some bytes. The caller frees it.
 */
jitney_error *jitney_buffer_new(const void *bytes, size_t size, jitney_buffer **out);

/**
 * The bytes, valid as long as the buffer. A zero follows them, so a name can be used as a C string. NULL for NULL.
 */
const void *jitney_buffer_bytes(const jitney_buffer *buffer);

/**
 * Their number, or 0 for NULL.
 */
size_t jitney_buffer_size(const jitney_buffer *buffer);

/**
 * Frees a buffer. NULL is ignored.
 */
void jitney_buffer_free(jitney_buffer *buffer);

/**
 * Adds a generator, which is asked after the library's definitions, its archives and its earlier generators.
 * On success the library owns `user_data`, and passes it to `destructor`, unless that is NULL, when it goes.
 */
jitney_error *jitney_library_add_generator(jitney_library *library,
                                           jitney_generator generator,
                                           void *user_data,
                                           jitney_destructor destructor);

/**
 * Adds a generator of the symbols of the process, libm, libstdc++ and the compiler's helper functions.
 */
jitney_error *jitney_library_add_process_generator(jitney_library *library);

/**
 * Loads a shared library as `dlopen` does, and adds a generator of its symbols and those of the libraries that it
 * needs. It stays loaded until the session is freed.
 */
jitney_error *jitney_library_add_shared_library_generator(jitney_library *library, const char *path);

/**
 * Sets the most that is allowed of something. Adding or linking a module that has more fails with
 * `JITNEY_ERROR_OVER_LIMIT`.
 */
jitney_error *jitney_session_options_set_limit(jitney_session_options *options, jitney_limit limit, uint64_t most);

/**
 * Has a new process compile each IR module as it is added, so that the session itself never parses IR. `program` is
 * "jitney" or a path to it, and may have LLVM where this library has none. NULL, the default, means no helper.
 *
 * A module that takes more `milliseconds` fails with `JITNEY_ERROR_TIMED_OUT`. One that takes more `bytes` of memory or
 * crashes LLVM fails with `JITNEY_ERROR_COMPILE_FAILED`. For either number, 0 means no limit. Modules are compiled as by
 * `jitney_session_compile`, but never cached. A swappable or inlinable module is refused, as are a transform and the
 * hooks on optimized IR and on assembly.
 */
jitney_error *jitney_session_options_set_compile_helper(jitney_session_options *options,
                                                        const char *program,
                                                        uint64_t milliseconds,
                                                        uint64_t bytes);

/**
 * Sets whether linking and removal run the modules' IFUNC resolvers, constructors and destructors, as they do by
 * default. If not, none of a module's code runs until the host calls it, and an IFUNC must not be called.
 */
jitney_error *jitney_session_options_set_constructors(jitney_session_options *options, bool enabled);

/**
 * The number of symbols, or 0 for NULL.
 */
size_t jitney_symbol_list_count(const jitney_symbol_list *list);

/**
 * A symbol's name, valid as long as the list. NULL past the end.
 */
const char *jitney_symbol_list_name(const jitney_symbol_list *list, size_t index);

/**
 * A symbol's flags. 0 past the end.
 */
jitney_symbol_flags jitney_symbol_list_flags(const jitney_symbol_list *list, size_t index);

/**
 * Frees a list. NULL is ignored.
 */
void jitney_symbol_list_free(jitney_symbol_list *list);

/**
 * Jitney's version, such as "1.0.0". A static string.
 */
const char *jitney_version(void);

/**
 * The version of LLVM that Jitney uses, such as "22.1.8", or NULL if it has none. A static string. This loads LLVM.
 */
const char *jitney_llvm_version(void);

/**
 * Sets what is called on IR before anything else is done to it, or with NULL nothing. The IR is then parsed even if
 * the cache has its object. On success `user_data` is passed to `destructor`, unless that is NULL, when the options
 * and the modules that were added with them no longer use it.
 */
jitney_error *jitney_module_options_set_transform(jitney_module_options *options,
                                                  jitney_transform transform,
                                                  void *user_data,
                                                  jitney_destructor destructor);

/**
 * Gives an exported function of the IR a packed entry point, named `jitney_packed_` and its name; see
 * `jitney_packed_function`. Adding the module fails if there is no such function, or if it is variadic.
 */
jitney_error *jitney_module_options_add_entry(jitney_module_options *options, const char *function);

/**
 * Sets whether every exported function that can have a packed entry point gets one. The default is off.
 */
jitney_error *jitney_module_options_set_all_entries(jitney_module_options *options, bool enabled);

/**
 * Sets the CPU that every function is compiled for, such as "x86-64-v3", "znver4" or "native". Features that a function
 * names itself stay on. With NULL, the default, it is the function's own `target-cpu`, or else this machine's.
 *
 * Here and in the next two functions the text is copied, and checked when a module is added.
 */
jitney_error *jitney_module_options_set_cpu(jitney_module_options *options, const char *cpu);

/**
 * Turns CPU features on or off for every function, as in "+avx2,-fma". NULL, the default, changes none.
 */
jitney_error *jitney_module_options_set_cpu_features(jitney_module_options *options, const char *features);

/**
 * Sets LLVM passes, written as for `opt -passes`, that run when the module is added, whatever compiles it. They take
 * the place of the optimization level's, except for what tiering or a lazy first call optimizes. "" means none, and
 * NULL, the default, the level's.
 */
jitney_error *jitney_module_options_set_passes(jitney_module_options *options, const char *passes);

/**
 * Makes the transform, the CPU and its features, the passes and the controls of `defaults`, as they are now, hold for
 * all IR whose own options do not set them, and for the members of archives. NULL, the default, means none.
 */
jitney_error *jitney_session_options_set_module_defaults(jitney_session_options *options,
                                                         const jitney_module_options *defaults);

/**
 * Sets how hard LLVM's code generator tries, from 0 to 3, apart from the IR passes. The default is the optimization
 * level. This is the first of the *controls*, which end with `jitney_module_options_set_warning_handler`.
 */
jitney_error *jitney_module_options_set_codegen_level(jitney_module_options *options, uint32_t level);

/**
 * Sets the relocation model. The default is PIC. The baseline compiler's code, and tiered, lazy and swappable code, is
 * always PIC and of the small model.
 */
jitney_error *jitney_module_options_set_relocation_model(jitney_module_options *options, jitney_relocation_model model);

/**
 * Sets the code model. The default is the small one.
 */
jitney_error *jitney_module_options_set_code_model(jitney_module_options *options, jitney_code_model model);

/**
 * Sets whether every product may be fused with a sum, if the CPU can, or none may. By default the IR says which.
 * `llvm.fma` is always fused.
 */
jitney_error *jitney_module_options_set_fused_multiply_add(jitney_module_options *options, bool enabled);

/**
 * Sets the library that vectorized loops may call for functions such as `sin`. By default there is none.
 */
jitney_error *jitney_module_options_set_vector_library(jitney_module_options *options, jitney_vector_library library);

/**
 * Sets what is called on IR after its passes, just before LLVM generates code from it, or with NULL nothing. It may
 * change the IR, but must keep its symbols. A module in a context of the host's has been copied to another by then.
 *
 * Here and in the next three functions, the callback runs on whichever thread compiles, for each piece of a tiered or
 * lazy module too, and `user_data` is kept as for `jitney_module_options_set_transform`. A module that has one of the
 * three hooks does not use the cache.
 */
jitney_error *jitney_module_options_set_optimized_hook(jitney_module_options *options,
                                                       jitney_transform hook,
                                                       void *user_data,
                                                       jitney_destructor destructor);

/**
 * Sets what is shown the assembly of the code that LLVM generates, which it then does twice.
 */
jitney_error *jitney_module_options_set_assembly_hook(jitney_module_options *options,
                                                      jitney_observer hook,
                                                      void *user_data,
                                                      jitney_destructor destructor);

/**
 * Sets what is shown each object that either compiler makes.
 */
jitney_error *jitney_module_options_set_object_hook(jitney_module_options *options,
                                                    jitney_observer hook,
                                                    void *user_data,
                                                    jitney_destructor destructor);

/**
 * Sets what is shown each warning of LLVM's passes and code generator. By default they are dropped.
 */
jitney_error *jitney_module_options_set_warning_handler(jitney_module_options *options,
                                                        jitney_observer handler,
                                                        void *user_data,
                                                        jitney_destructor destructor);

/**
 * Adds a module that defines `count` names, and whose object `compile` is asked for when one of them is needed. This
 * works without LLVM. `flags` may be NULL if all are ordinary functions; `options` and `out` may be NULL.
 *
 * If its own options say so, the module is lazy, and compiled at the first call of any function; or swappable, for
 * `jitney_module_redirect`; or tiered, and version 2 is asked for when its calls from outside reach the threshold.
 * On success `user_data` is passed to `destructor`, unless that is NULL, when no more objects can be asked for.
 */
jitney_error *jitney_library_add_source(jitney_library *library,
                                        const char *const *names,
                                        const jitney_symbol_flags *flags,
                                        size_t count,
                                        jitney_compile_function compile,
                                        void *user_data,
                                        jitney_destructor destructor,
                                        const jitney_module_options *options,
                                        jitney_module **out);

/**
 * Lets the session's cache keep the objects of a module from `jitney_library_add_source`. The key is copied. It must
 * cover all that they depend on, such as the source and the compiler, apart from the version and this machine's CPU
 * features. With a size of 0, the default, they are not kept.
 */
jitney_error *jitney_module_options_set_cache_key(jitney_module_options *options, const void *key, size_t size);

/**
 * Lets lookups compile modules at the same time: each that one needs becomes a task for `dispatcher`, which may also
 * run it at once. A lookup that would have to wait first compiles those that have not begun, so it does not depend on a
 * free thread. NULL, the default, means that a lookup compiles them in turn. The session owns `user_data` as for
 * `jitney_session_set_work_queue`. A task that is run after its session has been freed does nothing.
 */
jitney_error *jitney_session_set_dispatcher(jitney_session *session,
                                            jitney_work_queue dispatcher,
                                            void *user_data,
                                            jitney_destructor destructor);

/**
 * Like `jitney_library_lookup_many`, but never waits for another thread. Unless this call fails, `callback` is called
 * once: before it returns, or by the thread that ends the last compilation, which then also links and runs the
 * constructors. Without a dispatcher the caller compiles. If the session is freed first, the callback gets an error.
 * The callback is part of a task, which `exit` and `jitney_session_free` wait for: it must not free the session.
 */
jitney_error *jitney_library_lookup_async(jitney_library *library,
                                          const char *const *names,
                                          size_t count,
                                          jitney_lookup_callback callback,
                                          void *user_data);

/**
 * Makes the session keep what it compiles in a folder, which processes may share, and look there before it parses IR.
 * A tiered module is kept with what has been optimized of it; lazy and swappable modules are not kept.
 * `capacity` is in bytes, and 0 means 1 GiB.
 *
 * The folder is made now. If it cannot be, or is full or read-only, modules are compiled all the same. One that other
 * users can write to is refused with `JITNEY_ERROR_IO`. NULL, the default, means no cache.
 */
jitney_error *jitney_session_options_set_cache_folder(jitney_session_options *options,
                                                      const char *folder,
                                                      uint64_t capacity);

/**
 * Like `jitney_session_options_set_cache_folder`, and in its place, for a cache of the host's. Either callback may be
 * NULL, and both may run on several threads at once. On success `user_data` is passed to `destructor`, unless that is
 * NULL, when the options and the sessions that were made with them no longer use it.
 */
jitney_error *jitney_session_options_set_cache(jitney_session_options *options,
                                               jitney_cache_getter get,
                                               jitney_cache_putter put,
                                               void *user_data,
                                               jitney_destructor destructor);

/**
 * Compiles text IR or bitcode to an ordinary ELF object, and adds nothing to the session. The object lists the CPU
 * features that it needs, and adding it on a CPU without them fails with `JITNEY_ERROR_WRONG_TARGET`. What would be
 * tiered, lazy or swappable is compiled whole. `options` may be NULL. The caller frees the buffer.
 */
jitney_error *jitney_session_compile(jitney_session *session,
                                     const void *bytes,
                                     size_t size,
                                     const jitney_module_options *options,
                                     jitney_buffer **out);

/**
 * Like `jitney_session_compile` for an `LLVMModuleRef`, made with the same LLVM library that Jitney uses. The module
 * stays the caller's, but is changed. No other thread may use its context during the call.
 */
jitney_error *jitney_session_compile_llvm_module(jitney_session *session,
                                                 struct LLVMOpaqueModule *module,
                                                 const jitney_module_options *options,
                                                 jitney_buffer **out);

/**
 * Defines a name as a stub that jumps to an address, and gives a module for `jitney_module_redirect`. Removing the
 * module undoes this.
 */
jitney_error *jitney_library_define_redirectable(jitney_library *library,
                                                 const char *name,
                                                 uint64_t address,
                                                 jitney_module **out);

/**
 * Sends later calls of a redirectable symbol, or of a swappable module's function, to an address. Other threads may
 * be calling it. The module is linked first, if it was not. Nothing keeps the code at that address from being removed.
 */
jitney_error *jitney_module_redirect(jitney_module *module, const char *name, uint64_t address);

/**
 * Makes a new version of a swappable module from text IR or bitcode, whose bytes stay the caller's. Its functions
 * replace those of the same names, static ones too, and must have their types. Other threads may be calling them, and
 * see each change on its own. The module is linked first, if it was not.
 *
 * A variable whose name the module has is that variable, unless it is a local constant. Whatever else the IR defines
 * is seen by no other module, and goes with this version's code. Its constructors and destructors do not run.
 */
jitney_error *jitney_module_replace(jitney_module *module, const void *bytes, size_t size);

/**
 * Like `jitney_module_replace` for an `LLVMModuleRef`, made with the same LLVM library that Jitney uses. It is copied,
 * and stays the caller's. No other thread may use its context during the call.
 */
jitney_error *jitney_module_replace_llvm_module(jitney_module *module, struct LLVMOpaqueModule *replacement);

/**
 * The number that hooks know a tiered, lazy or swappable module by. A session never gives one twice.
 */
jitney_error *jitney_module_unit_id(jitney_module *module, uint64_t *id);

/**
 * The version of such a module: 1 at first, and one more after each reoptimization or replacement.
 */
jitney_error *jitney_module_version(jitney_module *module, uint64_t *version);

/**
 * Requests that all functions of a tiered module be reoptimized, after linking it if it was not. That is a task like
 * any other, so a failure goes to the error reporter. The request is ignored if the module no longer has `version`
 * when its turn comes.
 */
jitney_error *jitney_module_reoptimize(jitney_module *module, uint64_t version);

/**
 * Frees the module's replaced code of `version` and earlier, or with `UINT64_MAX` all. No thread may be in that code.
 * Version 1 of a module that is not lazy shares its memory with the variables, and stays.
 */
jitney_error *jitney_module_release_code(jitney_module *module, uint64_t version);

/**
 * The name of a function that became hot and has stayed in version 1, and in `reason`, unless that is NULL, why.
 * Indices go from 0 in the order that they were found; past the end the result is NULL. The session keeps the first
 * 1,000 distinct pairs, even of modules that have been removed, and the strings last as long as it does.
 */
const char *jitney_session_stuck_function(jitney_session *session, size_t index, const char **reason);

/**
 * Makes a caller, which the host frees. Once a session has one, every thread that runs its code must have one, and
 * replaced code is freed when each has quiesced since, or been freed.
 */
jitney_error *jitney_caller_new(jitney_session *session, jitney_caller **out);

/**
 * Says that no JIT code is on the stack of the caller's thread. It takes no lock unless code was replaced since the
 * last time, and then may free that. NULL is ignored.
 */
void jitney_caller_quiesce(jitney_caller *caller);

/**
 * Says that the caller's thread is done with JIT code, and frees the caller, before or after its session. NULL is
 * ignored.
 */
void jitney_caller_free(jitney_caller *caller);

/**
 * Gives the session's tasks to the host. NULL restores what `jitney_session_options_set_background_thread` chose.
 *
 * Here and in the next four functions, the session owns `user_data` on success, and passes it to `destructor`, unless
 * that is NULL, when the callback has been replaced or the session is freed.
 */
jitney_error *jitney_session_set_work_queue(jitney_session *session,
                                            jitney_work_queue queue,
                                            void *user_data,
                                            jitney_destructor destructor);

/**
 * Sets what becomes of a call whose lazy function fails. With NULL, or if the handler returns 0, the call has nowhere
 * to go, and its thread gets `SIGILL`. With NULL the error is first printed on standard error.
 */
jitney_error *jitney_session_set_lazy_failure_handler(jitney_session *session,
                                                      jitney_lazy_failure_handler handler,
                                                      void *user_data,
                                                      jitney_destructor destructor);

/**
 * Sets who is told when a reoptimization fails, or with NULL nobody. The old version goes on running.
 */
jitney_error *jitney_session_set_error_reporter(jitney_session *session,
                                                jitney_error_reporter reporter,
                                                void *user_data,
                                                jitney_destructor destructor);

/**
 * Sets what instruments the first version of the tiered modules that are added from now on. It is called inside the
 * call that adds one, which fails if it does. Such a module still has its counters, but is reoptimized only at a
 * request. NULL restores the thresholds.
 */
jitney_error *jitney_session_set_profiler_hook(jitney_session *session,
                                               jitney_revision_hook hook,
                                               void *user_data,
                                               jitney_destructor destructor);

/**
 * Sets what makes a tiered module's next version. It is called in a task, with a fresh copy of the original functions.
 * Those that it leaves defined are compiled with no further passes, and must keep their types. Those that it leaves
 * declared keep their code. NULL restores the default, which runs LLVM's passes on what is hot.
 */
jitney_error *jitney_session_set_reoptimize_hook(jitney_session *session,
                                                 jitney_revision_hook hook,
                                                 void *user_data,
                                                 jitney_destructor destructor);

/**
 * Runs a task and frees it. If its module or its session is gone, it is only freed. NULL is ignored.
 */
void jitney_task_run(jitney_task *task);

/**
 * Returns when no reoptimization is queued or running, or due for code that is hot by now. A task must not call it.
 * In a forked child, code is not optimized until the child has called this or added a tiered module.
 */
jitney_error *jitney_session_wait_for_tasks(jitney_session *session);

/**
 * Makes a library a REPL's. From now on, each module of IR that is added to it, and is not private, is an *input*: it is
 * linked and constructed at once, or else the call fails and nothing has changed.
 *
 * An input may define a name that an earlier input has. A function of the same signature, or the value of a plain
 * variable of the same type, then takes the old one's place for old code too. Otherwise old code keeps the old one.
 * An input may also call a function that nothing defines yet; if the call comes first, it goes to the
 * `jitney_lazy_failure_handler`. Removing an input brings back the definitions before it.
 *
 * Each name keeps `undo_depth` earlier definitions. An input that has none left is removed once every `jitney_caller` has
 * quiesced, and stays if there is none. A handle of an input lasts until it is passed to `jitney_module_remove`, even if
 * its module has gone, so ask for one only where that will happen.
 */
jitney_error *jitney_library_allow_redefinition(jitney_library *library,
                                                size_t undo_depth);

/**
 * Removes the last input that such a library still has, whose code no thread may be running. Its names mean again what
 * they did, and a variable that it gave a new value gets back the one that it had. Fails, changing nothing, if there is no
 * input or an earlier definition has not been kept.
 */
jitney_error *jitney_library_undo(jitney_library *library);

/**
 * What `jitney_module_unit_id` gives for the module. 0 for NULL.
 */
uint64_t jitney_revision_unit_id(const jitney_revision *revision);

/**
 * The version that is being replaced, which names the old code for `jitney_module_release_code`. 0 in the profiler
 * hook, and for NULL.
 */
uint64_t jitney_revision_version(const jitney_revision *revision);

/**
 * The module. NULL in the profiler hook, and if the module was removed.
 */
jitney_module *jitney_revision_module(const jitney_revision *revision);

/**
 * The IR, for the hook to change. It is Jitney's, in a context that nothing else uses. NULL for NULL.
 */
struct LLVMOpaqueModule *jitney_revision_llvm_module(const jitney_revision *revision);

/**
 * How often a function's first version has been called, and how often its loops have gone round. Threads that count
 * at once may lose some. Both are 0 in the profiler hook.
 */
jitney_error *jitney_revision_counts(const jitney_revision *revision,
                                     const char *function,
                                     uint64_t *calls,
                                     uint64_t *iterations);

/**
 * Inserts, before an instruction of the IR, a request to reoptimize all of the module. Code that runs it after this
 * version has been replaced requests nothing, but still makes a call to the host, so guard it with a condition.
 */
jitney_error *jitney_revision_insert_request(jitney_revision *revision, struct LLVMOpaqueValue *before);

/**
 * Verifies the IR and runs LLVM's passes on it, at a level from 0 to 3.
 */
jitney_error *jitney_revision_optimize(jitney_revision *revision, uint32_t level);

/**
 * Finds the module, and the function or variable, local or not, that an address lies in. The session needs
 * `jitney_session_options_set_address_index`. Fails with `JITNEY_ERROR_SYMBOL_NOT_FOUND` if no module holds the
 * address. The caller frees the result. This locks and allocates, so it is not for signal handlers.
 */
jitney_error *jitney_session_describe_address(jitney_session *session, uint64_t address, jitney_address_info **out);

/**
 * The symbol's name. NULL if the address is in none, as in a stub or a string literal, and for NULL.
 */
const char *jitney_address_info_symbol(const jitney_address_info *info);

/**
 * The address's distance from the symbol, or with none from the start of the object's code, constants or data.
 */
uint64_t jitney_address_info_offset(const jitney_address_info *info);

/**
 * The module, which the session owns. NULL if it had been removed, and only its shared definitions were left.
 */
jitney_module *jitney_address_info_module(const jitney_address_info *info);

/**
 * The module's name, as `jitney_event_module_name` gives it.
 */
const char *jitney_address_info_module_name(const jitney_address_info *info);

/**
 * Frees the result. NULL is ignored.
 */
void jitney_address_info_free(jitney_address_info *info);

/**
 * Adds a listener for the objects that are linked from now on. Each load is followed by its unload, at the latest
 * when the session is freed. On success the session owns `user_data`, and passes it to `destructor`, unless that is
 * NULL, after the last event.
 */
jitney_error *jitney_session_add_listener(jitney_session *session,
                                          jitney_listener listener,
                                          void *user_data,
                                          jitney_destructor destructor);

/**
 * What happened. 0 for NULL, as with the other properties.
 */
jitney_event_type jitney_event_kind(const jitney_event *event);

/**
 * A number that a load shares with its unload, and with no other object of the session that is loaded meanwhile.
 */
uint64_t jitney_event_id(const jitney_event *event);

/**
 * The module that was loaded. NULL for an unload, since the handle may be gone.
 */
jitney_module *jitney_event_module(const jitney_event *event);

/**
 * The module's name, as in "libz.a(crc32.o)" for a member of an archive. NULL if it has none.
 */
const char *jitney_event_module_name(const jitney_event *event);

/**
 * Where the object's code begins.
 */
uint64_t jitney_event_code_address(const jitney_event *event);

/**
 * The bytes of its code.
 */
uint64_t jitney_event_code_size(const jitney_event *event);

/**
 * For a load, the ELF object with each section's address filled in, and its length in `size`. NULL for an unload.
 */
const void *jitney_event_object(const jitney_event *event, size_t *size);

/**
 * Has the host map the memory of a session in this process, once for each module. Jitney then cannot choose where code
 * goes, so objects should be built with `-fPIC`. The functions may run on several threads at once. On success
 * `user_data` is passed to `destructor`, unless that is NULL, when the options and their sessions no longer use it.
 */
jitney_error *jitney_session_options_set_memory_mapper(jitney_session_options *options,
                                                       jitney_map_function map,
                                                       jitney_protect_function protect,
                                                       jitney_unmap_function unmap,
                                                       void *user_data,
                                                       jitney_destructor destructor);

/**
 * Gives static thread-local storage to all sessions of this process, for good. Thread-locals that fit there are as
 * fast as the host's own. `storage` is the calling thread's copy of an array that nothing else uses, in the program or
 * in a library that stays loaded:
 *
 *     static __thread char reserve[16384] __attribute__((aligned(64), tls_model("initial-exec"))) = {1};
 *
 * Without the initializer, it can hold only variables that start as zero.
 */
jitney_error *jitney_thread_storage_donate(void *storage, size_t size);

/**
 * Sets whether Jitney tells the process's unwinder, libgcc's or LLVM's, about the code of a session in this process. It
 * does by default. If nobody does, an exception that reaches JIT code calls `std::terminate`, and a backtrace ends there.
 * A session with an executor can neither turn this off nor replace it.
 */
jitney_error *jitney_session_options_set_unwind_registration(jitney_session_options *options,
                                                             bool enabled);

/**
 * Has the host do that in Jitney's place. The functions may run on several threads at once. On success `user_data` is
 * passed to `destructor`, unless that is NULL, when the options and their sessions no longer use it.
 */
jitney_error *jitney_session_options_set_unwind_registrar(jitney_session_options *options,
                                                          jitney_unwind_register_function register_table,
                                                          jitney_unwind_deregister_function deregister_table,
                                                          void *user_data,
                                                          jitney_destructor destructor);

/**
 * Makes engine options with the defaults. The caller frees them.
 */
jitney_error *jitney_engine_options_new(jitney_engine_options **out);

/**
 * Frees engine options. NULL is ignored.
 */
void jitney_engine_options_free(jitney_engine_options *options);

/**
 * The part of the options that is for the session: the compiler and its level, process symbols, the memory mapper, the
 * cache, gdb and perf. It may be changed, but not freed. NULL for NULL.
 */
jitney_session_options *jitney_engine_options_session(jitney_engine_options *options);

/**
 * Likewise the part for the module: the passes, the transform, the CPU, and more entry points.
 */
jitney_module_options *jitney_engine_options_module(jitney_engine_options *options);

/**
 * Adds a set of `count` names, which are copied, and their addresses. Of several for one name the first wins. They come
 * after the module's own definitions, and before the process's.
 */
jitney_error *jitney_engine_options_add_bindings(jitney_engine_options *options,
                                                 const char *const *names,
                                                 const uint64_t *addresses,
                                                 size_t count);

/**
 * Sets whether IR is compiled as by `jitney_session_compile`, and the object kept for `jitney_engine_object`. The
 * default is off.
 */
jitney_error *jitney_engine_options_set_keep_object(jitney_engine_options *options, bool enabled);

/**
 * Sets what is called for each engine that is made, or with NULL nothing. On success `user_data` is passed to
 * `destructor`, unless that is NULL, when the options no longer use it.
 */
jitney_error *jitney_engine_options_set_setup(jitney_engine_options *options,
                                              jitney_engine_setup setup,
                                              void *user_data,
                                              jitney_destructor destructor);

/**
 * Makes an engine from text IR, bitcode or a saved object, which stay the caller's. `entry` names the function for
 * `jitney_engine_entry`; an object must have been compiled with that entry point. `entry` and `options` may be NULL.
 * The caller frees the engine.
 */
jitney_error *jitney_engine_new(const void *bytes,
                                size_t size,
                                const char *entry,
                                const jitney_engine_options *options,
                                jitney_engine **out);

/**
 * Like `jitney_engine_new` for a file.
 */
jitney_error *jitney_engine_new_from_file(const char *path,
                                          const char *entry,
                                          const jitney_engine_options *options,
                                          jitney_engine **out);

/**
 * Like `jitney_engine_new` for an `LLVMModuleRef`, as for `jitney_session_compile_llvm_module`: it stays the caller's,
 * but is changed.
 */
jitney_error *jitney_engine_new_from_llvm_module(struct LLVMOpaqueModule *module,
                                                 const char *entry,
                                                 const jitney_engine_options *options,
                                                 jitney_engine **out);

/**
 * Frees an engine, as `jitney_session_free` does its session. NULL is ignored.
 */
void jitney_engine_free(jitney_engine *engine);

/**
 * The entry point that the engine was made with, valid as long as the engine. NULL if there was none, and for NULL.
 */
jitney_packed_function jitney_engine_entry(const jitney_engine *engine);

/**
 * The packed entry point of any function that has one.
 */
jitney_error *jitney_engine_lookup_entry(jitney_engine *engine, const char *function, jitney_packed_function *out);

/**
 * The engine's session, which has the module in its main library. The engine owns it. NULL for NULL.
 */
jitney_session *jitney_engine_session(jitney_engine *engine);

/**
 * The object, which the engine owns. NULL unless the options said to keep it, and for NULL.
 */
const jitney_buffer *jitney_engine_object(const jitney_engine *engine);

/**
 * Makes host options with the defaults. The caller frees them.
 */
jitney_error *jitney_host_context_options_new(jitney_host_context_options **out);

/**
 * Frees host options. NULL is ignored.
 */
void jitney_host_context_options_free(jitney_host_context_options *options);

/**
 * Sets the allocator. The default is `JITNEY_ALLOCATOR_MALLOC`.
 */
jitney_error *jitney_host_context_options_set_allocator(jitney_host_context_options *options,
                                                        jitney_allocator allocator);

/**
 * Sets the live bytes that the fixed-size allocator allows. The default is 1 GiB.
 */
jitney_error *jitney_host_context_options_set_capacity(jitney_host_context_options *options, uint64_t bytes);

/**
 * Sets how many threads may run tasks; they live only while there is work. With 0, a kernel's task runs when it is
 * awaited or its function has returned. So it does by default, but once this is set, the context also becomes the
 * session's work queue and dispatcher, in place of any other.
 */
jitney_error *jitney_host_context_options_set_threads(jitney_host_context_options *options, uint32_t count);

/**
 * Sets who is told of each error that a kernel reports, or with NULL nobody.
 *
 * Here and in the next function, on success `user_data` is passed to `destructor`, unless that is NULL, when the
 * options and the contexts that were made with them no longer use it.
 */
jitney_error *jitney_host_context_options_set_error_handler(jitney_host_context_options *options,
                                                            jitney_kernel_error_handler handler,
                                                            void *user_data,
                                                            jitney_destructor destructor);

/**
 * Sets what is called before each function runs, or with NULL nothing.
 */
jitney_error *jitney_host_context_options_set_execution_maker(jitney_host_context_options *options,
                                                              jitney_execution_maker maker,
                                                              void *user_data,
                                                              jitney_destructor destructor);

/**
 * Makes a host context. Its allocator serves the library's modules for as long as they last, so make it before any is
 * linked; it prevails over a `malloc` that they define. `options` may be NULL. The caller frees the context,
 * before or after the session.
 */
jitney_error *jitney_host_context_new(jitney_library *library,
                                      const jitney_host_context_options *options,
                                      jitney_host_context **out);

/**
 * Frees a host context. NULL is ignored.
 */
void jitney_host_context_free(jitney_host_context *host);

/**
 * Calls `function(argument)` in a fresh execution, and returns when that and all its tasks have ended. The function
 * may be a packed entry point, or take nothing. `name` is for the execution maker. If a kernel reports an error, this
 * fails with `JITNEY_ERROR_CALL_FAILED` and the first such message.
 */
jitney_error *jitney_host_context_run(jitney_host_context *host,
                                      const char *name,
                                      jitney_kernel function,
                                      void *argument);

/**
 * Reads one figure of the allocator's.
 */
jitney_error *jitney_host_context_statistic(jitney_host_context *host,
                                            jitney_host_statistic statistic,
                                            uint64_t *value);

/**
 * Calls `visitor` for each live block, the oldest first. The functions are known to the leak-checking allocator, for as
 * long as their modules are there.
 */
jitney_error *jitney_host_context_visit_leaks(jitney_host_context *host, jitney_leak_visitor visitor, void *user_data);

/**
 * Says that a block is about to be freed or moved by the host or by a shared library; otherwise the allocator goes on
 * counting it. Any pointer may be given, even from within a replacement of `free`. NULL is ignored.
 */
void jitney_host_context_notice_free(jitney_host_context *host, const void *block);

/**
 * The execution of the function or task that the calling thread is in, or NULL.
 */
jitney_execution *jitney_execution_current(void);

/**
 * What the host's execution maker gave. NULL if there is none, and for NULL.
 */
void *jitney_execution_data(const jitney_execution *execution);

/**
 * Has the work queue call `task(argument)`. If `out` is not NULL it gets a job, which the caller must await once.
 */
jitney_error *jitney_execution_enqueue(jitney_execution *execution,
                                       jitney_kernel task,
                                       void *argument,
                                       jitney_job **out);

/**
 * Returns when the job's task has ended, and frees the job. If the task has not begun, this thread runs it. NULL is
 * ignored.
 */
void jitney_job_await(jitney_job *job);

/**
 * Reports an error at a place in the kernel's source, with a code of the kernel's own choosing. The kernel goes on, but
 * its run fails.
 */
jitney_error *jitney_execution_report_error(jitney_execution *execution,
                                            const char *file,
                                            uint32_t line,
                                            uint32_t column,
                                            int32_t code,
                                            const char *message);

/**
 * Makes a registry for a session in this process. It can name the functions of the modules that are added from now
 * on, and forgets them when they are removed. The caller frees it, before or after the session.
 */
jitney_error *jitney_registry_new(jitney_session *session, jitney_registry **out);

/**
 * Frees a registry. NULL is ignored.
 */
void jitney_registry_free(jitney_registry *registry);

/**
 * Gives a function a name, which is copied. If the name was registered before, the first address stays; and an address
 * is called by its first name. A name for JIT code goes when that code does.
 */
jitney_error *jitney_registry_register(jitney_registry *registry, const char *name, uint64_t address);

/**
 * Loads a shared library as `dlopen` does, until the session is freed, and lets its names be found.
 */
jitney_error *jitney_registry_add_shared_library(jitney_registry *registry, const char *path);

/**
 * Finds a name among those that were registered, the internal functions of linked modules, the main library as by
 * `jitney_library_lookup`, the added shared libraries and the process, in that order. Fails with
 * `JITNEY_ERROR_SYMBOL_NOT_FOUND` if none has it.
 */
jitney_error *jitney_registry_lookup(jitney_registry *registry, const char *name, uint64_t *address);

/**
 * Gives a name that leads back to exactly this address, in a buffer that the caller frees. A JIT function that a
 * lookup would not find has one that is the same in every process that added the same bytes. An address that nothing
 * knows gets a name that is of no use to another process; `is_local`, unless it is NULL, says whether this is one.
 */
jitney_error *jitney_registry_name_of(jitney_registry *registry,
                                      uint64_t address,
                                      jitney_buffer **name,
                                      bool *is_local);

/**
 * Calls `int function(int argc, char **argv)` in the executor with copies of the `count` arguments, the first of
 * which is the program's name. The copies last as long as the process.
 */
jitney_error *jitney_session_run_main(jitney_session *session,
                                      uint64_t function,
                                      const char *const *arguments,
                                      size_t count,
                                      int32_t *result);

/**
 * Calls `int function(int)` in the executor. The function may also take or return nothing; `result` may be NULL.
 */
jitney_error *jitney_session_call_function(jitney_session *session,
                                           uint64_t function,
                                           int32_t argument,
                                           int32_t *result);

/**
 * Like `jitney_wrapper_call`, in the executor. In another process, a failure arrives as an empty result.
 */
jitney_error *jitney_session_call_wrapper(jitney_session *session,
                                          uint64_t function,
                                          const void *arguments,
                                          size_t size,
                                          jitney_wrapper_result *out);

/**
 * Copies bytes out of the executor. A bad address crashes it, as it would any program.
 */
jitney_error *jitney_session_read_memory(jitney_session *session, uint64_t address, size_t size, void *buffer);

/**
 * Copies bytes into the executor's writable memory. A bad address crashes it, as it would any program.
 */
jitney_error *jitney_session_write_memory(jitney_session *session, uint64_t address, const void *bytes, size_t size);

/**
 * Sets the handler that JIT code reaches with `__orc_rt_jit_dispatch(&__orc_rt_jit_dispatch_ctx, tag, arguments,
 * size)`, in place of any earlier one; NULL removes it. On success the session owns `user_data`, and passes it to
 * `destructor`, unless that is NULL, when the handler goes. If the executor is another process, this starts a thread
 * that listens to it, and each call of a handler gets a thread of its own.
 */
jitney_error *jitney_session_set_wrapper_handler(jitney_session *session,
                                                 uint64_t tag,
                                                 jitney_wrapper_handler handler,
                                                 void *user_data,
                                                 jitney_destructor destructor);

/**
 * Limits how long each later call into an executor in another process may take, constructors and linking included.
 * 0, the default, means no limit. A call that is late fails with `JITNEY_ERROR_TIMED_OUT` and ends the connection; an
 * executor that the session started is killed.
 */
jitney_error *jitney_session_set_executor_timeout(jitney_session *session, uint64_t milliseconds);

/**
 * The process ID of the executor if the session started one, and otherwise 0.
 */
int32_t jitney_session_executor_pid(jitney_session *session);

/**
 * The symbols and values that the executor announced. The session owns them. NULL for NULL.
 */
const jitney_bootstrap *jitney_session_bootstrap(jitney_session *session);

/**
 * A result with a copy of some bytes.
 */
jitney_wrapper_result jitney_wrapper_result_new(const void *bytes, size_t size);

/**
 * A result that is a failure, with a copy of the message. Between processes it arrives as an empty result.
 */
jitney_wrapper_result jitney_wrapper_result_new_failure(const char *message);

/**
 * The result's `size` bytes, valid until it is moved or freed. NULL for NULL or a failure.
 */
const void *jitney_wrapper_result_bytes(const jitney_wrapper_result *result);

/**
 * Frees what a result holds, and leaves it empty. NULL is ignored.
 */
void jitney_wrapper_result_free(jitney_wrapper_result *result);

/**
 * Calls `jitney_wrapper_result function(const char *arguments, size_t size)` in this process. A result that is a
 * failure becomes an error; otherwise the caller frees `out`.
 */
jitney_error *jitney_wrapper_call(uint64_t function, const void *arguments, size_t size, jitney_wrapper_result *out);

/**
 * Makes an empty heap. The caller frees it.
 */
jitney_error *jitney_heap_new(jitney_heap **out);

/**
 * Frees the handle. The heap goes with its last block. NULL is ignored.
 */
void jitney_heap_free(jitney_heap *heap);

/**
 * Finds room for a block, given a size and a power-of-two alignment for each part. The caller frees the block.
 */
jitney_error *jitney_heap_allocate(jitney_heap *heap,
                                   const uint64_t *sizes,
                                   const uint64_t *alignments,
                                   jitney_block **out);

/**
 * Where a part will run. 0 for NULL or an unknown part.
 */
uint64_t jitney_block_address(const jitney_block *block, uint32_t part);

/**
 * Gives each part its content, followed by zeros, and makes the block ready to run. This can be done once.
 */
jitney_error *jitney_block_initialize(jitney_block *block, const void *const *contents, const size_t *content_sizes);

/**
 * Frees a block, whose code no thread may still be running. NULL is ignored.
 */
void jitney_block_free(jitney_block *block);

/**
 * Makes an empty table. The caller frees it.
 */
jitney_error *jitney_bootstrap_new(jitney_bootstrap **out);

/**
 * Frees a table with the services that it made, and the code that was loaded through them. NULL is ignored.
 */
void jitney_bootstrap_free(jitney_bootstrap *bootstrap);

/**
 * Adds a symbol with a new name, such as a wrapper function of the host's.
 */
jitney_error *jitney_bootstrap_add_symbol(jitney_bootstrap *bootstrap, const char *name, uint64_t address);

/**
 * Adds a value with a new name. The bytes are copied.
 */
jitney_error *jitney_bootstrap_add_value(jitney_bootstrap *bootstrap, const char *name, const void *bytes, size_t size);

/**
 * Adds a memory manager's instance and wrapper functions under LLVM's names. The table keeps the manager alive.
 */
jitney_error *jitney_bootstrap_add_memory_manager(jitney_bootstrap *bootstrap, jitney_memory_manager *manager);

/**
 * Adds every service of `jitney-executor`, with a new memory manager unless the table has one.
 */
jitney_error *jitney_bootstrap_add_default_services(jitney_bootstrap *bootstrap);

/**
 * The address of a symbol.
 */
jitney_error *jitney_bootstrap_lookup_symbol(const jitney_bootstrap *bootstrap, const char *name, uint64_t *address);

/**
 * The bytes of a value.
 */
jitney_error *jitney_bootstrap_lookup_value(const jitney_bootstrap *bootstrap,
                                            const char *name,
                                            const void **bytes,
                                            size_t *size);

/**
 * The name of the symbol that was added `index`th, counting from 0, or NULL past the end.
 */
const char *jitney_bootstrap_symbol_name(const jitney_bootstrap *bootstrap, size_t index);

/**
 * The name of the value that was added `index`th, counting from 0, or NULL past the end.
 */
const char *jitney_bootstrap_value_name(const jitney_bootstrap *bootstrap, size_t index);

/**
 * Makes this process an executor: announces the table and the dispatch function, then runs whatever the controller
 * sends, on this thread and on others that it starts. When the controller hangs up, it waits for running calls, shuts
 * the table's memory managers down and returns. The descriptors, which may be one socket, stay the caller's.
 */
jitney_error *jitney_bootstrap_serve(const jitney_bootstrap *bootstrap,
                                     int32_t input_descriptor,
                                     int32_t output_descriptor);

/**
 * Like `jitney_bootstrap_serve` for the first connection from this user or root to "unix:PATH", or to
 * "[tcp:][HOST:]PORT" on a loopback address, by default 127.0.0.1. Other connections are turned away meanwhile.
 */
jitney_error *jitney_bootstrap_listen(const jitney_bootstrap *bootstrap, const char *address);

/**
 * The same on any address, for the first controller of any user that proves to have the secret, as given to
 * `jitney_session_options_set_executor_secret`. It can then run anything. Nothing is encrypted.
 */
jitney_error *jitney_bootstrap_listen_with_secret(const jitney_bootstrap *bootstrap,
                                                  const char *address,
                                                  const void *secret,
                                                  size_t size);

/**
 * Makes a memory manager. The caller frees it.
 */
jitney_error *jitney_memory_manager_new(jitney_memory_flags flags, jitney_memory_manager **out);

/**
 * Frees the handle. Unless a bootstrap table still has the manager, it is shut down, and errors are dropped.
 * NULL is ignored.
 */
void jitney_memory_manager_free(jitney_memory_manager *manager);

/**
 * Reserves whole pages, zeroed and writable, that hold at least `size` bytes. A size of 0 gives the base 0.
 */
jitney_error *jitney_memory_manager_reserve(jitney_memory_manager *manager, uint64_t size, uint64_t *base);

/**
 * Makes a region: writes and protects the segments, then runs the finalize actions in order. The segments must lie
 * in one reservation, on pages that no other region touches, and may share a page only if they have one protection.
 * All that is checked first. If an action fails, those before it are undone and the pages are free again.
 * The region's key is its lowest address.
 */
jitney_error *jitney_memory_manager_initialize(jitney_memory_manager *manager,
                                               const jitney_segment *segments,
                                               size_t segment_count,
                                               const jitney_action_pair *actions,
                                               size_t action_count,
                                               uint64_t *key);

/**
 * Ends regions, the last key first: runs their dealloc actions in reverse and frees their pages for another region.
 * A failure does not stop the rest, and the error has a line for each.
 */
jitney_error *jitney_memory_manager_deinitialize(jitney_memory_manager *manager, const uint64_t *keys, size_t count);

/**
 * Unmaps reservations, the last base first, after ending their regions, the newest first.
 * A failure does not stop the rest, and the error has a line for each.
 */
jitney_error *jitney_memory_manager_release(jitney_memory_manager *manager, const uint64_t *bases, size_t count);

/**
 * Ends every region, the newest first, and then unmaps every reservation. The manager can be used again.
 */
jitney_error *jitney_memory_manager_shutdown(jitney_memory_manager *manager);

/**
 * Not for hosts. Jitney starts `bin/jitney` of its install to optimize hot code, and to have LLVM read unknown IR. An install
 * that is short of room, such as Python's wheel, has a program there that only passes its two arguments to this, and exits
 * with the result.
 */
int jitney_helper_main(const char *task,
                       uint32_t llvm_major);

/**
 * What `jitney_orc.hpp` calls Jitney through, or NULL if that header is of a later release. It is of no other use.
 */
const void *jitney_orc_calls(uint32_t version);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* JITNEY_H */
