/* Definition generators. The script puts libfixture.so and libfixture.a in the parent folder. */
#include "support.h"

#include <pthread.h>
#include <setjmp.h>
#include <unistd.h>

/* Some versions declare this function and do not export it. */
#define EXPORTS_STATIC_GENERATOR (LLVM < 17 || LLVM > 20)
#if !EXPORTS_STATIC_GENERATOR
#pragma weak LLVMOrcCreateStaticLibrarySearchGeneratorForPath
#endif

typedef struct {
  const char *label;
  /* Called for each name. May be null. */
  LLVMErrorRef (*act)(Dylib dylib, const char *name, LLVMOrcLookupStateRef *state);
  int calls, disposals;
  LLVMOrcDefinitionGeneratorRef handle;
} Generator;

static LLVMErrorRef generate(LLVMOrcDefinitionGeneratorRef handle, void *context, LLVMOrcLookupStateRef *state,
                             LLVMOrcLookupKind kind, Dylib dylib, LLVMOrcJITDylibLookupFlags flags,
                             LLVMOrcCLookupSet set, size_t count) {
  Generator *generator = context;
  CHECK(handle == generator->handle && *state && count > 0);
  generator->calls++;
  const char *words[count];
  for (size_t i = 0; i < count; i++)
    words[i] = format("%s%s", text_of(set[i].Name), set[i].LookupFlags ? "?" : "");
  trace("%s: %s lookup of %s symbols in %s: %s", generator->label, kind == LLVMOrcLookupKindStatic ? "static" : "dlsym",
        flags == LLVMOrcJITDylibLookupFlagsMatchAllSymbols ? "all" : "exported",
        dylib == main_dylib ? "main" : "another dylib", sorted(words, count));
  LLVMErrorRef error = NULL;
  for (size_t i = 0; i < count && generator->act && !error; i++)
    error = generator->act(dylib, text_of(set[i].Name), state);
  return error;
}

#if LLVM > 14
static void dispose(void *context) {
  Generator *generator = context;
  generator->disposals++;
  trace("dispose %s", generator->label);
}
#endif

static LLVMOrcDefinitionGeneratorRef create(Generator *generator) {
#if LLVM == 14
  return generator->handle = LLVMOrcCreateCustomCAPIDefinitionGenerator(generate, generator);
#else
  return generator->handle = LLVMOrcCreateCustomCAPIDefinitionGenerator(generate, generator, dispose);
#endif
}

static Generator *attach(Dylib dylib, Generator description) {
  static Generator generators[8];
  static size_t count;
  generators[count] = description;
  LLVMOrcJITDylibAddGenerator(dylib, create(&generators[count]));
  return &generators[count++];
}
#define ATTACH(dylib, name, action) attach(dylib, (Generator){.label = name, .act = action})

static int seven(void) { return 7; }

static LLVMErrorRef define_sevens(Dylib dylib, const char *name, UNUSED LLVMOrcLookupStateRef *state) {
  if (strstr(name, "seven") != name) return NULL;
  return LLVMOrcJITDylibDefine(dylib, absolute(name, (uintptr_t)seven, EXPORTED));
}

CASE(generators_run_in_order_on_what_is_missing) {
  Generator *first = ATTACH(main_dylib, "first", NULL), *second = ATTACH(main_dylib, "second", define_sevens);
  Generator *third = ATTACH(main_dylib, "third", NULL);
  add(returning("defined", 1));
  CHECK(call("defined") == 1 && first->calls == 0);
  CHECK(call("seven") == 7 && call("seven") == 7);
  CHECK(first->calls == 1 && second->calls == 1 && third->calls == 0);
  NOT_FOUND("missing");
  NOT_FOUND("missing");
  CHECK(third->calls == 2);
}

CASE(a_link_asks_for_all_its_symbols_at_once) {
  Generator *generator = ATTACH(main_dylib, "generator", define_sevens);
  add("declare i32 @seven_a() declare i32 @seven_b()"
      "define i32 @f() { %a = call i32 @seven_a() %b = call i32 @seven_b() %c = add i32 %a, %b ret i32 %c }");
  CHECK(call("f") == 14 && generator->calls == 1);
}

CASE(generators_come_before_the_process) {
  Generator *generator = ATTACH(main_dylib, "generator", NULL);
  add(calling("f", "getpid"));
  trace("%s", outcome(try_lookup("f")));
  CHECK(generator->calls == 1);
}

static LLVMErrorRef define_null(Dylib dylib, const char *name, UNUSED LLVMOrcLookupStateRef *state) {
  return LLVMOrcJITDylibDefine(dylib, absolute(name, 0, EXPORTED));
}

CASE(a_generator_defines_address_zero) {
  ATTACH(main_dylib, "generator", define_null);
  CHECK(lookup("null") == 0);
}

/* Before 17, LLVM's linker ends the process when a symbol's address is 0. */
CASE_WITH_ORACLE_IF(LLVM >= 17, code_links_to_address_zero) {
  ATTACH(main_dylib, "generator", define_null);
  add("@nothing = external global i8 @pointer = global i8* @nothing");
  void **pointer = (void **)lookup("pointer");
  CHECK(pointer && !*pointer);
}

static LLVMErrorRef add_module(Dylib dylib, const char *name, UNUSED LLVMOrcLookupStateRef *state) {
  const char *ir = name[1] ? calling(name, name + 1) : returning(name, 1);
  return LLVMOrcLLJITAddLLVMIRModule(jit, dylib, module(ir));
}

CASE(a_generator_adds_modules_that_need_it_again) {
  trace_compilations();
  ATTACH(main_dylib, "generator", add_module);
  CHECK(call("abc") == 3);
}

static LLVMErrorRef refuse(UNUSED Dylib dylib, UNUSED const char *name, UNUSED LLVMOrcLookupStateRef *state) {
  return host_error();
}

CASE(a_generator_fails) {
  ATTACH(main_dylib, "refusing", refuse);
  Generator *next = ATTACH(main_dylib, "next", define_sevens);
  FAILS(try_lookup("seven"), "the host refuses");
  CHECK(reports == 0);
  add(calling("user", "seven"));
  FAILS(try_lookup("user"), "user");
  CHECK(reports == 1 && next->calls == 0);
}

static LLVMErrorRef refuse_all_but_seven(Dylib dylib, const char *name, LLVMOrcLookupStateRef *state) {
  return strcmp(name, "seven") ? host_error() : define_sevens(dylib, name, state);
}

/* LLVM links the two modules in the order of a hash table. */
JITNEY_CASE(a_generator_fails_only_the_module_that_asked) {
  ATTACH(main_dylib, "generator", refuse_all_but_seven);
  add(calling("innocent", "seven"));
  add(calling("guilty", "refused"));
  add("declare i32 @innocent() declare i32 @guilty()"
      "define i32 @both() { call i32 @innocent() %a = call i32 @guilty() ret i32 %a }");
  FAILS(try_lookup("both"), "");
  CHECK(call("innocent") == 8);
  FAILS(try_lookup("guilty"), "guilty");
}

CASE(generated_symbols_belong_to_the_default_tracker) {
  Generator *generator = ATTACH(main_dylib, "generator", define_sevens);
  Tracker tracker = add_tracked(calling("f", "seven"));
  CHECK(call("f") == 8);
  remove_and_release(tracker);
  CHECK(call("seven") == 7 && generator->calls == 1);
  OK(LLVMOrcJITDylibClear(main_dylib));
  CHECK(call("seven") == 7 && generator->calls == 2);
}

/* LLVM 15 to 17 dispose of dylibs in the other order. */
CASE_WITH_ORACLE_IF(LLVM == 14 || LLVM >= 18, disposing_of_generators) {
  Generator loose = {.label = "loose"};
  LLVMOrcDisposeDefinitionGenerator(create(&loose));
  Generator *first = ATTACH(main_dylib, "first", NULL), *second = ATTACH(main_dylib, "second", NULL);
  ATTACH(LLVMOrcExecutionSessionCreateBareJITDylib(session, "later"), "of the later dylib", NULL);
  define(main_dylib, unit("pending", complete));
  end_jit();
  CHECK(loose.disposals + first->disposals + second->disposals == (LLVM > 14 ? 3 : 0));
}

static jmp_buf escape;

static LLVMErrorRef jump_or_define(Dylib dylib, const char *name, LLVMOrcLookupStateRef *state) {
  if (!strcmp(name, "missing")) longjmp(escape, 1);
  return define_sevens(dylib, name, state);
}

void __lsan_disable(void), __lsan_enable(void);

/* LLVM keeps the generator locked afterwards. What the abandoned frames own may leak. */
JITNEY_CASE(a_generator_leaves_by_longjmp) {
  __lsan_disable();
  ATTACH(main_dylib, "generator", jump_or_define);
  Tracker tracker = add_tracked(calling("f", "missing"));
  if (!setjmp(escape)) try_lookup("missing"), CHECK(!"the lookup returned");
  if (!setjmp(escape)) try_lookup("f"), CHECK(!"the lookup returned");
  remove_and_release(tracker);
  add(calling("f", "seven"));
  CHECK(call("f") == 8);
  __lsan_enable();
}

#if LLVM > 14
/* Before 18, LLVM disposes of dylibs in the other order. */
CASE_WITH_ORACLE_IF(LLVM >= 18, generators_see_the_arguments_of_the_lookup) {
  Dylib other = LLVMOrcExecutionSessionCreateBareJITDylib(session, "other");
  Generator *first = ATTACH(other, "first", define_sevens);
  ATTACH(main_dylib, "second", NULL);
  LLVMOrcCJITDylibSearchOrderElement order[] = {{other, LLVMOrcJITDylibLookupFlagsMatchExportedSymbolsOnly},
                                                {main_dylib, LLVMOrcJITDylibLookupFlagsMatchAllSymbols}};
  start_lookup_in(LLVMOrcLookupKindDLSym, order, 2, "seven optional?");
  CHECK(answers.symbols == 1);

  trace("a hidden definition is not offered to its own dylib's generators");
  define(other, absolute("hidden", 1, 0));
  start_lookup_in(LLVMOrcLookupKindStatic, order, 1, "hidden");
  CHECK(answers.failures == 1 && first->calls == 1);
}

static LLVMOrcLookupStateRef suspended;

static LLVMErrorRef suspend(UNUSED Dylib dylib, UNUSED const char *name, LLVMOrcLookupStateRef *state) {
  suspended = *state;
  *state = NULL;
  return NULL;
}

static void resume(LLVMErrorRef error) {
  LLVMOrcLookupStateRef state = suspended;
  suspended = NULL;
  trace("continue");
  LLVMOrcLookupStateContinueLookup(state, error);
}

CASE(a_suspended_lookup_continues) {
  Generator *first = ATTACH(main_dylib, "suspending", suspend);
  ATTACH(main_dylib, "next", define_sevens);
  start_lookup(main_dylib, "f");
  add(returning("f", 1));
  CHECK(answers.successes == 0);
  resume(NULL);
  CHECK(answers.successes == 1);

  start_lookup(main_dylib, "seven");
  resume(NULL);
  CHECK(answers.successes == 2 && first->calls == 2);

  start_lookup(main_dylib, "refused");
  resume(host_error());
  start_lookup(main_dylib, "missing");
  resume(NULL);
  CHECK(answers.failures == 2);
}

/* Before 18, LLVM hangs. */
CASE_WITH_ORACLE_IF(LLVM >= 18, a_generator_serves_one_lookup_at_a_time) {
  Generator *generator = ATTACH(main_dylib, "suspending", suspend);
  start_lookup(main_dylib, "a");
  start_lookup(main_dylib, "b");
  CHECK(generator->calls == 1);
  define(main_dylib, absolute("a", 1, EXPORTED));
  resume(NULL);
  CHECK(generator->calls == 2);
  define(main_dylib, absolute("b", 2, EXPORTED));
  resume(NULL);
  CHECK(answers.successes == 2);
}

/* LLVM never answers the suspended one. */
JITNEY_CASE(disposal_answers_the_lookups_that_wait_for_a_generator) {
  ATTACH(main_dylib, "suspending", suspend);
  start_lookup(main_dylib, "suspended");
  start_lookup(main_dylib, "queued");
  end_jit();
  CHECK(answers.failures == 2);
}

/* Before 17, LLVM crashes. */
CASE_WITH_ORACLE_IF(LLVM >= 17, a_link_waits_for_a_suspended_lookup) {
  ATTACH(main_dylib, "suspending", suspend);
  add(calling("f", "late"));
  start_lookup(main_dylib, "f");
  CHECK(answers.successes == 0);
  add(returning("late", 1));
  resume(NULL);
  CHECK(answers.successes == 1 && call("f") == 2);
}

static pthread_t helper;

static void *define_and_continue(UNUSED void *argument) {
  usleep(20000);
  define(main_dylib, absolute("seven", (uintptr_t)seven, EXPORTED));
  resume(NULL);
  return NULL;
}

static LLVMErrorRef hand_to_a_thread(Dylib dylib, const char *name, LLVMOrcLookupStateRef *state) {
  suspend(dylib, name, state);
  CHECK(!pthread_create(&helper, NULL, define_and_continue, NULL));
  return NULL;
}

CASE(another_thread_continues_a_lookup) {
  ATTACH(main_dylib, "suspending", hand_to_a_thread);
  add(calling("f", "seven"));
  CHECK(call("f") == 8);
  pthread_join(helper, NULL);
}
#endif

static int allow_only(void *allowed, Name name) {
  trace("filter %s", text_of(name));
  return !strcmp(text_of(name), allowed);
}

CASE(the_process_generator) {
  LLVMOrcDefinitionGeneratorRef generator;
  OK(LLVMOrcCreateDynamicLibrarySearchGeneratorForProcess(&generator, 0, allow_only, "getpid"));
  LLVMOrcJITDylibAddGenerator(main_dylib, generator);
  CHECK(call("getpid") == getpid() && call("getpid") == getpid());
  NOT_FOUND("getppid");
  NOT_FOUND("missing");
  OK(LLVMOrcCreateDynamicLibrarySearchGeneratorForProcess(&generator, 0, NULL, NULL));
  LLVMOrcJITDylibAddGenerator(main_dylib, generator);
  add(calling("f", "getppid"));
  CHECK(call("f") == getppid() + 1);
  FAILS(try_add(returning("getppid", 1)), "getppid");
}

CASE(a_generator_strips_the_global_prefix) {
  LLVMOrcDefinitionGeneratorRef generator;
  OK(LLVMOrcCreateDynamicLibrarySearchGeneratorForProcess(&generator, '_', allow_only, "_getpid"));
  LLVMOrcJITDylibAddGenerator(main_dylib, generator);
  CHECK(call("_getpid") == getpid());
  NOT_FOUND("getpid");
}

CASE(the_shared_library_generator) {
  LLVMOrcDefinitionGeneratorRef generator;
  FAILS(LLVMOrcCreateDynamicLibrarySearchGeneratorForPath(&generator, "./absent.so", 0, NULL, NULL), "absent.so");
  CHECK(!generator);
  OK(LLVMOrcCreateDynamicLibrarySearchGeneratorForPath(&generator, "../libfixture.so", 0, allow_only, "fixture_two"));
  LLVMOrcJITDylibAddGenerator(main_dylib, generator);
  CHECK(call("fixture_two") == 2);
  NOT_FOUND("fixture_one");
}

static LLVMErrorRef open_archive(LLVMOrcDefinitionGeneratorRef *generator, const char *path) {
  LLVMOrcObjectLayerRef layer = LLVMOrcLLJITGetObjLinkingLayer(jit);
#if LLVM >= 21
  return LLVMOrcCreateStaticLibrarySearchGeneratorForPath(generator, layer, path);
#else
  return LLVMOrcCreateStaticLibrarySearchGeneratorForPath(generator, layer, path, NULL);
#endif
}

CASE_WITH_ORACLE_IF(EXPORTS_STATIC_GENERATOR, the_static_library_generator) {
  LLVMOrcDefinitionGeneratorRef generator;
  FAILS(open_archive(&generator, "absent.a"), "");
  FAILS(open_archive(&generator, "../libfixture.so"), "");
  OK(open_archive(&generator, "../libfixture.a"));
  LLVMOrcJITDylibAddGenerator(main_dylib, generator);
#if LLVM > 14
  LLVMOrcCJITDylibSearchOrderElement order = {main_dylib, LLVMOrcJITDylibLookupFlagsMatchAllSymbols};
  start_lookup_in(LLVMOrcLookupKindDLSym, &order, 1, "fixture_two");
  CHECK(answers.failures == 1);
#endif
  add(returning("fixture_three", 30));
  CHECK(call("fixture_two") == 2 && call("fixture_one") == 1 && call("fixture_three") == 30);
  NOT_FOUND("missing");
}
