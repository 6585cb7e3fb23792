/* Custom materialization units and their responsibilities. */
#include "support.h"

#include <pthread.h>
#include <unistd.h>

static void inspect(Responsibility responsibility) {
  CHECK(LLVMOrcMaterializationResponsibilityGetTargetDylib(responsibility) == main_dylib);
  CHECK(LLVMOrcMaterializationResponsibilityGetExecutionSession(responsibility) == session);
  CHECK(!LLVMOrcMaterializationResponsibilityGetInitializerSymbol(responsibility));
  CHECK(!strcmp(symbols_of(responsibility), "a/ec b/ewc") && !strcmp(requested_of(responsibility), "a"));
  OK(resolve(responsibility));
  trace("resolved: owes %s", symbols_of(responsibility));
  OK(emit(responsibility));
  CHECK(!strcmp(symbols_of(responsibility), ""));
  LLVMOrcDisposeMaterializationResponsibility(responsibility);
}

CASE(a_unit_materializes_once) {
  define(main_dylib, unit("a b?", inspect));
  CHECK(materialized == 0 && lookup("a") == 0x1000 && lookup("b") == 0x1000 && materialized == 1);
  end_jit();
  CHECK(destroyed == 0);
}

CASE(an_unused_unit_is_destroyed) {
  LLVMOrcDisposeMaterializationUnit(unit("loose", complete));
  define(main_dylib, unit("defined", complete));
  CHECK(destroyed == 1);
  end_jit();
  CHECK(destroyed == 2 && discarded == 0);
}

static void trace_destruction(void *context) { trace("destroyed with %s", context ? "a context" : "NULL"); }

static void never_materialize(UNUSED void *context, UNUSED Responsibility responsibility) { CHECK(false); }

CASE(a_unit_without_a_context_is_not_destroyed) {
  void *contexts[] = {NULL, &jit};
  for (size_t i = 0; i < 2 * COUNT(contexts); i++) {
    LLVMOrcCSymbolFlagsMapPair symbol = {intern(format("unused%zu", i)), {EXPORTED, 0}};
    Unit made = LLVMOrcCreateCustomMaterializationUnit("unit", contexts[i / 2], &symbol, 1, NULL, never_materialize,
                                                       NULL, trace_destruction);
    if (i % 2) define(main_dylib, made);
    else LLVMOrcDisposeMaterializationUnit(made);
  }
  end_jit();
}

CASE(a_unit_fails) {
  define(main_dylib, unit("wanted beside", fail));
  FAILS(try_lookup("wanted"), "wanted");
  FAILS(try_lookup("beside"), "beside");
  CHECK(materialized == 1 && reports == 0);
}

static void resolve_and_fail(Responsibility responsibility) {
  OK(resolve(responsibility));
  fail(responsibility);
}

CASE(a_unit_fails_after_resolving) {
  define(main_dylib, unit("wanted", resolve_and_fail));
  FAILS(try_lookup("wanted"), "wanted");
}

static void check_initializer(Responsibility responsibility) {
  CHECK(!strcmp(text_of(LLVMOrcMaterializationResponsibilityGetInitializerSymbol(responsibility)), "start"));
  complete(responsibility);
}

CASE(the_initializer_symbol) {
  define(main_dylib, unit("a start!", check_initializer));
  CHECK(lookup("a") == 0x1000);
}

static void give_back_b(Responsibility responsibility) {
  OK(LLVMOrcMaterializationResponsibilityReplace(responsibility, unit("b", complete)));
  trace("replaced: owes %s", symbols_of(responsibility));
  complete(responsibility);
}

CASE(a_replacement_waits_until_it_is_wanted) {
  define(main_dylib, unit("a b", give_back_b));
  CHECK(lookup("a") == 0x1000 && materialized == 1);
  CHECK(lookup("b") == 0x1000 && materialized == 2);
}

CASE(a_wanted_replacement_runs_at_once) {
  define(main_dylib, unit("a b", give_back_b));
  CHECK(lookup("b") == 0x1000 && materialized == 2);
}

static void delegate_b_and_fail_it(Responsibility responsibility) {
  Responsibility part;
  OK(LLVMOrcMaterializationResponsibilityDelegate(responsibility, &(Name){intern("b")}, 1, &part));
  CHECK(!strcmp(symbols_of(responsibility), "a/ec") && !strcmp(symbols_of(part), "b/ec"));
  fail(part);
  complete(responsibility);
}

CASE(a_delegated_part_fails_alone) {
  define(main_dylib, unit("a b", delegate_b_and_fail_it));
  CHECK(lookup("a") == 0x1000);
  FAILS(try_lookup("b"), "b");
}

static LLVMErrorRef claim(Responsibility responsibility, const char *name, int flags) {
  LLVMOrcCSymbolFlagsMapPair pair = {intern(name), {flags, 0}};
  return LLVMOrcMaterializationResponsibilityDefineMaterializing(responsibility, &pair, 1);
}

static void claim_more(Responsibility responsibility) {
  OK(claim(responsibility, "extra", EXPORTED));
  OK(claim(responsibility, "taken", EXPORTED | WEAK));
  FAILS(claim(responsibility, "taken", EXPORTED), "taken");
  CHECK(!strcmp(symbols_of(responsibility), "a/ec extra/e"));
  complete(responsibility);
}

CASE(a_unit_claims_more_symbols) {
  define(main_dylib, absolute("taken", 1, EXPORTED));
  define(main_dylib, unit("a", claim_more));
  CHECK(lookup("a") == 0x1000 && lookup("extra") == 0x1000 && lookup("taken") == 1);
}

static void override_own_weak_symbol(Responsibility responsibility) {
  Unit strong = absolute("weak", 0x2000, EXPORTED);
  LLVMErrorRef error = LLVMOrcJITDylibDefine(main_dylib, strong);
  if (error) LLVMOrcDisposeMaterializationUnit(strong);
  FAILS(error, "weak");
  complete(responsibility);
}

CASE(a_weak_symbol_that_is_being_made_is_not_overridden) {
  define(main_dylib, unit("weak? wanted", override_own_weak_symbol));
  CHECK(lookup("wanted") == 0x1000 && lookup("weak") == 0x1000);
}

static void emit_object(Responsibility responsibility) {
  LLVMOrcObjectLayerEmit(LLVMOrcLLJITGetObjLinkingLayer(jit), responsibility, object(calling("from_object", "base")));
}

static LLVMErrorRef set_layout(UNUSED void *context, LLVMModuleRef ir) {
  LLVMSetDataLayout(ir, LLVMOrcLLJITGetDataLayoutStr(jit));
  return NULL;
}

static void emit_ir(Responsibility responsibility) {
  LLVMOrcThreadSafeModuleRef ir = module(calling("from_ir", "from_object"));
  OK(LLVMOrcThreadSafeModuleWithModuleDo(ir, set_layout, NULL));
  LLVMOrcIRTransformLayerEmit(LLVMOrcLLJITGetIRTransformLayer(jit), responsibility, ir);
}

CASE(units_emit_through_the_layers) {
  trace_compilations();
  add(returning("base", 1));
  define(main_dylib, unit("from_object", emit_object));
  define(main_dylib, unit("from_ir", emit_ir));
  CHECK(call("from_ir") == 3 && compilations == 2);
}

/* Before 17, LLVM does not notice. */
CASE_WITH_ORACLE_IF(LLVM >= 17, an_emitted_object_lacks_a_promised_symbol) {
  add(returning("base", 1));
  define(main_dylib, unit("from_object promised", emit_object));
  FAILS(try_lookup("promised"), "promised");
  FAILS(try_lookup("from_object"), "from_object");
  CHECK(reports == 1);
}

static void emit_text(Responsibility responsibility) {
  LLVMOrcObjectLayerEmit(LLVMOrcLLJITGetObjLinkingLayer(jit), responsibility,
                         LLVMCreateMemoryBufferWithMemoryRangeCopy("not an object", 13, "text"));
}

CASE(an_emitted_object_is_damaged) {
  define(main_dylib, unit("wanted", emit_text));
  FAILS(try_lookup("wanted"), "wanted");
  CHECK(reports == 1);
}

static void look_up_inside(Responsibility responsibility) {
  add(returning("inner", 1));
  CHECK(call("inner") == 1 && lookup("other") == 0x1000);
  NOT_FOUND("missing");
  complete(responsibility);
}

CASE(a_unit_adds_and_looks_up) {
  define(main_dylib, unit("other", complete));
  define(main_dylib, unit("outer", look_up_inside));
  CHECK(lookup("outer") == 0x1000);
}

static pthread_t helper;

static void *complete_slowly(void *responsibility) {
  usleep(20000);
  complete(responsibility);
  return NULL;
}

static void hand_to_a_thread(Responsibility responsibility) {
  CHECK(!pthread_create(&helper, NULL, complete_slowly, responsibility));
}

CASE(another_thread_completes_a_unit) {
  define(main_dylib, unit("slow", hand_to_a_thread));
  add("@slow = external global i8 @pointer = global i8* @slow");
  CHECK(*(uint64_t *)lookup("pointer") == 0x1000);
  pthread_join(helper, NULL);
}

/* Emits `name`, the responsibility's only symbol, as a user of `needed`. */
static LLVMErrorRef emit_depending(Responsibility responsibility, const char *name, const char *needed) {
  LLVMOrcCDependenceMapPair dependence = {main_dylib, {&(Name){intern(needed)}, 1}};
#if LLVM < 19
  LLVMOrcMaterializationResponsibilityAddDependencies(responsibility, intern(name), &dependence, 1);
  dependence.Names.Symbols[0] = intern(needed);
  LLVMOrcMaterializationResponsibilityAddDependenciesForAll(responsibility, &dependence, 1);
  return emit(responsibility);
#else
  LLVMOrcCSymbolDependenceGroup group = {{&(Name){intern(name)}, 1}, &dependence, 1};
  return LLVMOrcMaterializationResponsibilityNotifyEmitted(responsibility, &group, 1);
#endif
}

static Responsibility split_off(Responsibility whole, const char *name) {
  Responsibility part;
  OK(LLVMOrcMaterializationResponsibilityDelegate(whole, &(Name){intern(name)}, 1, &part));
  return part;
}

static void (*finish_needed)(Responsibility);

static void emit_user_first(Responsibility user) {
  Responsibility needed = split_off(user, "needed");
  OK(resolve(user));
  OK(emit_depending(user, "user", "needed"));
  LLVMOrcDisposeMaterializationResponsibility(user);
  finish_needed(needed);
}

CASE(a_dependency_is_emitted_later) {
  finish_needed = complete;
  define(main_dylib, unit("user needed", emit_user_first));
  CHECK(lookup("user") == 0x1000);
}

CASE(a_dependency_fails_later) {
  finish_needed = fail;
  define(main_dylib, unit("user needed", emit_user_first));
  FAILS(try_lookup("user"), "");
  FAILS(try_lookup("user"), "user");
}

static void fail_needed_first(Responsibility user) {
  fail(split_off(user, "needed"));
  OK(resolve(user));
  FAILS(emit_depending(user, "user", "needed"), "user");
  fail(user);
}

CASE(a_dependency_has_failed_already) {
  define(main_dylib, unit("user needed", fail_needed_first));
  FAILS(try_lookup("user"), "user");
}

#if LLVM > 14
static Responsibility kept[2];
static size_t kept_count;

static void keep(Responsibility responsibility) { kept[kept_count++] = responsibility; }

CASE(a_unit_resolves_and_emits_later) {
  define(main_dylib, unit("a b c", keep));
  start_lookup(main_dylib, "a");
  start_lookup(main_dylib, "b");
  CHECK(!strcmp(requested_of(kept[0]), "a b"));
  OK(resolve(kept[0]));
  CHECK(answers.successes == 0);
  /* The two answers come in the order of a hash table. */
  answers.quiet = true;
  OK(emit(kept[0]));
  CHECK(answers.successes == 2);
  LLVMOrcDisposeMaterializationResponsibility(kept[0]);
}

CASE(units_that_depend_on_each_other) {
  define(main_dylib, unit("a", keep));
  define(main_dylib, unit("b", keep));
  start_lookup(main_dylib, "a");
  start_lookup(main_dylib, "b");
  OK(resolve(kept[0]));
  OK(resolve(kept[1]));
  OK(emit_depending(kept[0], "a", "b"));
  CHECK(answers.successes == 0);
  answers.quiet = true;
  OK(emit_depending(kept[1], "b", "a"));
  CHECK(answers.successes == 2);
  for (size_t i = 0; i < kept_count; i++) LLVMOrcDisposeMaterializationResponsibility(kept[i]);
}

/* Emits "user" as a user of "needed", and only then splits that off `kept[0]`. */
static Responsibility delegate_a_dependency(void) {
  define(main_dylib, unit("needed beside", keep));
  define(main_dylib, unit("user", keep));
  start_lookup(main_dylib, "needed");
  start_lookup(main_dylib, "user");
  OK(resolve(kept[1]));
  OK(emit_depending(kept[1], "user", "needed"));
  LLVMOrcDisposeMaterializationResponsibility(kept[1]);
  return split_off(kept[0], "needed");
}

CASE(a_delegated_dependency_is_emitted) {
  answers.quiet = true;
  complete(delegate_a_dependency());
  CHECK(answers.successes == 2);
  fail(kept[0]);
  CHECK(lookup("user") == 0x1000);
}

/* The two answers come in the order of a hash table. */
JITNEY_CASE(a_delegated_dependency_fails) {
  Responsibility needed = delegate_a_dependency();
  complete(kept[0]);
  CHECK(answers.successes == 0);
  fail(needed);
  CHECK(answers.failures == 2);
  FAILS(try_lookup("user"), "user");
}

/* Leaves one lookup waiting for "a", which is `kept[0]`, and for "b", which is `kept[1]`. */
static void wait_for_two_units(void) {
  kept_count = 0;
  define(main_dylib, unit("a", keep));
  define(main_dylib, unit("b", keep));
  start_lookup(main_dylib, "a b");
  if (strcmp(symbols_of(kept[0]), "a/ec")) {
    Responsibility b = kept[0];
    kept[0] = kept[1], kept[1] = b;
  }
}

/* In this case and the next two, LLVM starts the units in the order of a hash table. */
JITNEY_CASE(a_lookup_fails_as_soon_as_any_unit_does) {
  for (int failing = 0; failing < 2; failing++) {
    restart(NULL);
    wait_for_two_units();
    fail(kept[failing]);
    CHECK(answers.failures == failing + 1);
    complete(kept[!failing]);
  }
}

JITNEY_CASE(an_emitted_object_is_linked_while_another_unit_is_awaited) {
  define(main_dylib, unit("c", complete));
  wait_for_two_units();
  LLVMOrcObjectLayerEmit(LLVMOrcLLJITGetObjLinkingLayer(jit), kept[0], object(calling("a", "c")));
  CHECK(materialized == 3 && answers.successes == 0);
  complete(kept[1]);
  CHECK(answers.successes == 1);
}

JITNEY_CASE(a_failure_is_reported_though_no_lookup_waits) {
  wait_for_two_units();
  fail(kept[1]);
  LLVMOrcObjectLayerEmit(LLVMOrcLLJITGetObjLinkingLayer(jit), kept[0], object(returning("unpromised", 1)));
  CHECK(reports == 1);
  NOT_FOUND("unrelated");
  CHECK(reports == 1);
}

CASE(code_is_ready_when_what_it_uses_is_emitted) {
  define(main_dylib, unit("late", keep));
  add(calling("f", "late"));
  start_lookup(main_dylib, "f");
  OK(resolve(kept[0]));
  CHECK(answers.successes == 0);
  OK(emit(kept[0]));
  CHECK(answers.successes == 1);
  LLVMOrcDisposeMaterializationResponsibility(kept[0]);
}

/* ORC's error says that the symbol failed, and ours that it is not found. */
CASE_WITH_ORACLE_IF(0, removal_during_materialization) {
  define(main_dylib, unit("wanted", keep));
  start_lookup(main_dylib, "wanted");
  OK(LLVMOrcJITDylibClear(main_dylib));
  CHECK(answers.failures == 1);
  FAILS(resolve(kept[0]), "");
  fail(kept[0]);
  NOT_FOUND("wanted");
}
#endif
