/* What compiles IR for a host that names no compiler. */
#include "hot.h"

#include <llvm-c/Core.h>
#include <llvm-c/IRReader.h>
#include <malloc.h>
#include <sys/mman.h>

typedef int (*Function)(void);

static void heat_until_optimized(Function f) {
  EQUAL(f(), 0);
  SOON(({
    for (int i = 0; i < 100000; i++) f();
    f();
  }));
}

static jitney_module_options *new_module_options(void) {
  jitney_module_options *options;
  OK(jitney_module_options_new(&options));
  OK(jitney_module_options_set_private(options, true));
  return options;
}

/* Consumes the options. Says whether LLVM has made the first code of QUICK. */
static bool starts_with_llvm(jitney_module_options *options) {
  jitney_module *module;
  uint64_t before = STATISTIC(BASELINE_MODULES);
  OK(jitney_library_add(main_library(), QUICK, strlen(QUICK), options, &module));
  jitney_module_options_free(options);
  call_in_module(module, "f");
  return STATISTIC(BASELINE_MODULES) == before;
}

static jitney_session_options *new_session_options(void) {
  jitney_session_options *options;
  OK(jitney_session_options_new(&options));
  return options;
}

static void start_with(jitney_session_options *options) {
  jitney_session *made;
  OK(jitney_session_new(options, &made));
  jitney_session_options_free(options);
  use_session(made);
}

TEST(text_starts_in_the_baseline_compiler_and_is_optimized_when_hot) {
  heat_until_optimized(add_quick(NULL));
  EQUAL(STATISTIC(BASELINE_MODULES), 1);
}

static LLVMModuleRef parse_quick(LLVMContextRef context) {
  LLVMModuleRef ir;
  CHECK(!LLVMParseIRInContext(context, LLVMCreateMemoryBufferWithMemoryRangeCopy(QUICK, strlen(QUICK), ""), &ir, NULL));
  return ir;
}

/* Their contexts would come to over 80 MiB. */
TEST(modules_that_are_handed_over_do_not_stay_in_llvms_memory) {
  enum { MODULES = 4000 };
  jitney_module_options *options = new_module_options();
  jitney_module *modules[MODULES];
  size_t before = mallinfo2().uordblks;
  for (int i = 0; i < MODULES; i++)
    OK(jitney_library_add_llvm_module(main_library(), parse_quick(LLVMContextCreate()), JITNEY_CONTEXT_HANDED_OVER, options,
                                      &modules[i]));
  jitney_module_options_free(options);
  SOON(mallinfo2().uordblks < before + (48 << 20));
  EITHER(is_last) {
    uint64_t f;
    OK(jitney_module_lookup(modules[is_last ? MODULES - 1 : 0], "f", &f));
    heat_until_optimized((Function)f);
  }
}

TEST(an_llvm_module_is_optimized_after_its_context_has_gone) {
  EITHER(is_kept) {
    LLVMContextRef context = LLVMContextCreate();
    LLVMModuleRef ir = parse_quick(context);
    OK(jitney_library_add_llvm_module(main_library(), ir, is_kept ? JITNEY_CONTEXT_KEPT : JITNEY_CONTEXT_HANDED_OVER, NULL,
                                      NULL));
    if (is_kept) LLVMContextDispose(context);
    heat_until_optimized((Function)lookup("f"));
    end_session();
  }
}

static jitney_packed_function entry;

static int call_entry(void) {
  int result;
  entry((void *[]){&result});
  return result;
}

TEST(an_engine_is_tiered) {
  jitney_engine *engine;
  OK(jitney_engine_new(QUICK, strlen(QUICK), "f", NULL, &engine));
  entry = jitney_engine_entry(engine);
  heat_until_optimized(call_entry);
  jitney_engine_free(engine);
}

TEST(what_is_saved_or_in_an_archive_is_optimized_from_the_start) {
  jitney_buffer *saved;
  OK(jitney_session_compile(session(), QUICK, strlen(QUICK), NULL, &saved));
  Blob object = {(char *)jitney_buffer_bytes(saved), jitney_buffer_size(saved), NULL};
  EQUAL(call_in_module(add_private(object), "f"), 1);
  jitney_buffer_free(saved);

  Blob member = compile(LLVM_TOOLS "/llvm-as", QUICK);
  add("archive", archive("rcS", &member, 1));
  EQUAL(call("f"), 1);
  EQUAL(STATISTIC(BASELINE_MODULES), 0);
}

static void see(void *, const char *, size_t) {}
static jitney_error *see_ir(void *, LLVMModuleRef) { return NULL; }

#define WITH(setting, ...) \
  ({ \
    jitney_module_options *options = new_module_options(); \
    OK(jitney_module_options_set_##setting(options, __VA_ARGS__)); \
    options; \
  })

TEST(a_module_that_steers_or_watches_llvm_gets_it) {
  CHECK(starts_with_llvm(WITH(compiler, JITNEY_COMPILER_LLVM)));
  CHECK(starts_with_llvm(WITH(optimization_level, 0)));
  CHECK(starts_with_llvm(WITH(optimization_level, 2)));
  CHECK(starts_with_llvm(WITH(passes, "")));
  CHECK(starts_with_llvm(WITH(codegen_level, 1)));
  CHECK(starts_with_llvm(WITH(relocation_model, JITNEY_RELOCATION_STATIC)));
  CHECK(starts_with_llvm(WITH(code_model, JITNEY_CODE_MODEL_LARGE)));
  CHECK(starts_with_llvm(WITH(fused_multiply_add, true)));
  CHECK(starts_with_llvm(WITH(vector_library, JITNEY_VECTOR_LIBRARY_LIBMVEC)));
  CHECK(starts_with_llvm(WITH(optimized_hook, see_ir, NULL, NULL)));
  CHECK(starts_with_llvm(WITH(assembly_hook, see, NULL, NULL)));
  CHECK(starts_with_llvm(WITH(object_hook, see, NULL, NULL)));
  CHECK(starts_with_llvm(WITH(warning_handler, see, NULL, NULL)));

  CHECK(!starts_with_llvm(WITH(transform, see_ir, NULL, NULL)));
  CHECK(!starts_with_llvm(WITH(cpu, BY_CPU("x86-64", "generic"))));
}

TEST(a_level_of_the_sessions_chooses_llvm_unless_tiering_is_named) {
  jitney_session_options *options = new_session_options();
  OK(jitney_session_options_set_optimization_level(options, 2));
  start_with(options);
  CHECK(starts_with_llvm(new_module_options()));
  CHECK(!starts_with_llvm(WITH(compiler, JITNEY_COMPILER_TIERED)));
}

TEST(the_fallback_is_off_only_for_a_compiler_that_is_named) {
  jitney_session_options *options = new_session_options();
  OK(jitney_session_options_set_fallback(options, false));
  start_with(options);
  add("assembly", text("define i32 @f() { %a = call i32 asm \"" BY_CPU("movl $$6, $0", "movz ${0:w}, 6") "\", \"=r\"()  ret i32 %a }"));
  EQUAL(call("f"), 6);
}

static jitney_error *map(void *, uint64_t size, uint64_t *address) {
  *address = (uint64_t)mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return NULL;
}

static jitney_error *protect(void *, uint64_t address, uint64_t size, jitney_protection protection) {
  EQUAL(mprotect((void *)address, size, PROT_READ | (protection & JITNEY_PROTECTION_EXECUTE ? PROT_EXEC : 0)), 0);
  return NULL;
}

static void unmap(void *, uint64_t address, uint64_t size) { munmap((void *)address, size); }
static jitney_error *take_table(void *, uint64_t, uint64_t, uint64_t, uint64_t) { return NULL; }
static void drop_table(void *, uint64_t) {}
static void put(void *, const char *, const void *, size_t) {}
static void hear(void *, const jitney_event *) {}

TEST(callbacks_get_no_call_from_a_thread_that_the_host_has_not_asked_for) {
  enum { MAPPER, REGISTRAR, CACHE, LISTENER };
  for (int kind = MAPPER; kind <= LISTENER; kind++) {
    jitney_session_options *options = new_session_options();
    if (kind == MAPPER) OK(jitney_session_options_set_memory_mapper(options, map, protect, unmap, NULL, NULL));
    if (kind == REGISTRAR) OK(jitney_session_options_set_unwind_registrar(options, take_table, drop_table, NULL, NULL));
    if (kind == CACHE) OK(jitney_session_options_set_cache(options, NULL, put, NULL, NULL));
    start_with(options);
    if (kind == LISTENER) OK(jitney_session_add_listener(session(), hear, NULL, NULL));
    CHECK(starts_with_llvm(new_module_options()));
    CHECK(!starts_with_llvm(WITH(compiler, JITNEY_COMPILER_TIERED)));
    end_session();
  }
}

TEST(only_an_executor_of_jitneys_gets_tiered_code) {
  EITHER(is_llvms) {
    jitney_session_options *options = new_session_options();
    OK(jitney_session_options_set_executor(options, is_llvms ? "llvm-jitlink-executor-22" : PROGRAMS "/jitney-executor"));
    start_with(options);
    add("quick", text(QUICK));
    EQUAL(call_with("f", 0), is_llvms);
    EQUAL(STATISTIC(BASELINE_MODULES), !is_llvms);
    end_session();
  }
}
