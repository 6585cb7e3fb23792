/* Jitney: LLVM IR or object files in, function addresses out. SPDX-License-Identifier: Apache-2.0
 *
 * - A call that can fail returns NULL, or an error that the caller frees. On failure it writes no output and leaves
 *   the session as it was.
 * - A pointer may be NULL only where that is stated, or for an array of no elements.
 * - A session and its handles may be used from any number of threads at once, except that nothing may be using a
 *   handle while it is removed or freed.
 * - Callbacks, constructors and destructors run with no lock held, on the thread whose call needs them, and may call
 *   back in.
 * - Addresses are integers, and hold until their module is removed.
 *
 * Generated from src/capi by `JITNEY_UPDATE_HEADER=1 cargo test --test header`. */

#ifndef JITNEY_H
#define JITNEY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct LLVMOpaqueModule;

/**
 * A failure, owned by whoever receives it. It does not refer to its session.
 */
typedef struct jitney_error jitney_error;

/**
 * A namespace of symbols, like a shared library. Its session owns it.
 */
typedef struct jitney_library jitney_library;

/**
 * Something that was added to a library. Its session owns it; the handle lasts until it is removed.
 */
typedef struct jitney_module jitney_module;

/**
 * Settings for adding a module. Any number of calls may read them at once, and none keeps them.
 */
typedef struct jitney_module_options jitney_module_options;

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
 * Why a call failed: one of the `JITNEY_ERROR_` values. Later releases may add more.
 */
typedef uint32_t jitney_code;

/**
 * Is asked for a name that `library` lacks. It may define the name, or add a module that does, or do nothing, in
 * which case the search goes on. It returns NULL, or an error that Jitney then owns and that fails the lookup.
 * It can be running on several threads at once, even for one name; if the second to define the name returns its
 * duplicate-symbol error, that is ignored. It may leave by `longjmp`.
 */
typedef jitney_error *(*jitney_generator)(void *user_data, jitney_library *library, const char *name);

/**
 * Frees a callback's `user_data` when Jitney has no more use for it.
 */
typedef void (*jitney_destructor)(void *user_data);

/**
 * What happens to an LLVM module's context: one of the `JITNEY_CONTEXT_` values.
 */
typedef uint32_t jitney_context_ownership;

/**
 * A figure about a session: one of the `JITNEY_STATISTIC_` values.
 */
typedef uint32_t jitney_statistic;

/**
 * A set of `JITNEY_SYMBOL_` bits. Later releases may add more.
 */
typedef uint32_t jitney_symbol_flags;

/**
 * An argument is NULL, out of range, or does not fit with another.
 */
#define JITNEY_ERROR_INVALID_ARGUMENT 1

/**
 * A file or shared library could not be read.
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
 * Jitney takes the context too, with any other module in it, and compiles when a symbol is first needed.
 */
#define JITNEY_CONTEXT_HANDED_OVER 1

/**
 * The context stays the host's. Jitney compiles and disposes of the module before the call returns.
 */
#define JITNEY_CONTEXT_KEPT 2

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
 * Frees an error. NULL is ignored.
 */
void jitney_error_free(jitney_error *error);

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
 * alignment. They are checked now, and compiled and linked when a lookup needs them; an archive gives only the
 * members that are needed. `options` and `out` may be NULL. The session owns the module.
 */
jitney_error *jitney_library_add(jitney_library *library,
                                 const void *bytes,
                                 size_t size,
                                 const jitney_module_options *options,
                                 jitney_module **out);

/**
 * Like `jitney_library_add` for a file. The module is named after it, unless the options give a name.
 */
jitney_error *jitney_library_add_file(jitney_library *library,
                                      const char *path,
                                      const jitney_module_options *options,
                                      jitney_module **out);

/**
 * Like `jitney_library_add` for an `LLVMModuleRef`, made with the same LLVM library that Jitney uses.
 * On success the module is Jitney's. On failure the module and its context stay the caller's, though the module may
 * have been changed. No other thread may use the context during the call.
 */
jitney_error *jitney_library_add_llvm_module(jitney_library *library,
                                             struct LLVMOpaqueModule *module,
                                             jitney_context_ownership context,
                                             const jitney_module_options *options,
                                             jitney_module **out);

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
 * For an archive these are the names in its index, with no flags.
 */
jitney_error *jitney_module_symbols(jitney_module *module, jitney_symbol_list **out);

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
 * Sets how much IR is optimized, from 0 to 3 as in `-O0` to `-O3`. The default is 2.
 */
jitney_error *jitney_session_options_set_optimization_level(jitney_session_options *options, uint32_t level);

/**
 * Sets whether a module's references that no library defines resolve in the process, libm, libstdc++ and the
 * compiler's helper functions. They do by default.
 */
jitney_error *jitney_session_options_set_process_symbols(jitney_session_options *options, bool enabled);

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
 * Sets how much the module's IR is optimized, from 0 to 3. The default is the session's level.
 */
jitney_error *jitney_module_options_set_optimization_level(jitney_module_options *options, uint32_t level);

/**
 * Makes a session with one empty library, "main". `options` may be NULL. The caller frees the session.
 */
jitney_error *jitney_session_new(const jitney_session_options *options, jitney_session **out);

/**
 * Runs every module's destructors, then frees the session with all its code and handles. NULL is ignored.
 * No other thread may be using the session or running its code.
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
 * The LLVM target triple that the session runs code for. The string lasts as long as the session.
 */
jitney_error *jitney_session_triple(jitney_session *session, const char **out);

/**
 * The data layout that IR is compiled with. The string lasts as long as the session. Needs LLVM.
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
 * The version of LLVM that Jitney was built with, such as "22.1.8", or NULL if it has none. A static string.
 */
const char *jitney_llvm_version(void);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* JITNEY_H */
