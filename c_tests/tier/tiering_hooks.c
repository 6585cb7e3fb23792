/* The profiler and reoptimize hooks: what they get, what they may change, and how they fail. */
#include "probe.h"

static LLVMValueRef return_of(jitney_revision *revision, const char *name) {
  return LLVMGetBasicBlockTerminator(LLVMGetLastBasicBlock(function_of(revision, name)));
}

static void make_return(jitney_revision *revision, const char *name, int value) {
  LLVMValueRef instruction = return_of(revision, name);
  LLVMSetOperand(instruction, 0, LLVMConstInt(LLVMTypeOf(LLVMGetOperand(instruction, 0)), value, false));
}

static const char COUNTING[] = "@variable = internal global i32 1\n"
    "define internal i32 @g() { %x = load i32, i32* @variable  ret i32 %x }\n"
    "define i32 @f() { %x = call i32 @g()  ret i32 %x }\n"
    "define i32 @loop(i32 %n) { entry: br label %again\n"
    "  again: %i = phi i32 [0, %entry], [%j, %again]  %j = add i32 %i, 1  %more = icmp ult i32 %j, %n\n"
    "  br i1 %more, label %again, label %done\n  done: ret i32 %j }";

static uint64_t unit_id(jitney_module *module) {
  uint64_t id;
  OK(jitney_module_unit_id(module, &id));
  return id;
}

static jitney_error *inspect_and_change(void *module, jitney_revision *revision) {
  uint64_t old = jitney_revision_version(revision), calls, iterations;
  CHECK(jitney_revision_module(revision) == module && jitney_revision_unit_id(revision) == unit_id(module) && old == version(module));
  CHECK(LLVMIsDeclaration(LLVMGetNamedGlobal(jitney_revision_llvm_module(revision), "variable")));
  /* Neither counters nor the last round's change are in the copy. */
  LLVMValueRef load = LLVMGetFirstInstruction(LLVMGetFirstBasicBlock(function_of(revision, "g")));
  CHECK(LLVMGetNextInstruction(load) == return_of(revision, "g") && LLVMGetOperand(return_of(revision, "g"), 0) == load);
  if (old == 1) {
    OK(jitney_revision_counts(revision, "g", &calls, &iterations));
    CHECK(calls == 3 && iterations == 0);
    OK(jitney_revision_counts(revision, "loop", &calls, &iterations));
    CHECK(calls == 1 && iterations >= 49 && iterations <= 50);
  }
  make_return(revision, "g", 10 * old);
  return NULL;
}

TEST(the_reoptimize_hook_gets_the_unit_its_counts_and_fresh_ir) {
  EITHER(lazy) EITHER(remote) {
    START(.lazy = lazy, .remote = remote);
    jitney_module *other = add_private(text(PROBE)), *module = add("m", text(COUNTING));
    CHECK(unit_id(module) != unit_id(other));
    set_hook(inspect_and_change, module);
    for (int i = 0; i < 3; i++) EQUAL(call_with("f", 0), 1);
    EQUAL(call_with("loop", 50), 50);
    for (int round = 1; round < 4; round++) reoptimize(module), EQUAL(call_with("f", 0), 10 * round);
    set_hook(NULL, NULL);
    reoptimize(module);
    EQUAL(call_with("f", 0), 1);
    REMOVE_ALL(module, other);
  }
}

static jitney_error *optimize_at(void *level, jitney_revision *revision) {
  FAILS(jitney_revision_optimize(revision, 4), INVALID_ARGUMENT, "0 to 3");
  return level ? jitney_revision_optimize(revision, (uintptr_t)level) : NULL;
}

TEST(only_the_hook_runs_passes) {
  START();
  jitney_module *module = add_probe();
  for (int level = 3; level >= 0; level--) {
    set_hook(optimize_at, (void *)(uintptr_t)level);
    reoptimize(module);
    EQUAL(call("f"), level > 0);
  }
}

static jitney_error *keep_only_g(void *unused, jitney_revision *revision) {
  (void)unused;
  LLVMDeleteFunction(function_of(revision, "f"));
  LLVMDeleteFunction(function_of(revision, "loop"));
  make_return(revision, "g", 5);
  return NULL;
}

TEST(what_the_hook_drops_stays_as_it_was) {
  START();
  jitney_module *module = add("m", text(COUNTING));
  EQUAL(call("f"), 1);
  set_hook(keep_only_g, NULL);
  reoptimize(module);
  OK(jitney_module_release_code(module, UINT64_MAX));
  CHECK(call("f") == 5 && call_with("loop", 3) == 3);
  REMOVE_ALL(module);
}

static jitney_error *go_wrong(void *code, jitney_revision *revision) {
  if (*(jitney_code *)code == JITNEY_ERROR_HOST) return jitney_error_new("not today");
  LLVMModuleRef module = jitney_revision_llvm_module(revision);
  LLVMValueRef load = LLVMGetPreviousInstruction(return_of(revision, "g"));
  make_return(revision, "f", 5);
  if (*(jitney_code *)code == JITNEY_ERROR_INVALID_IR) LLVMInstructionEraseFromParent(return_of(revision, "g"));
  else LLVMSetOperand(load, 0, LLVMAddGlobal(module, LLVMTypeOf(load), "missing"));
  return NULL;
}

static void report(void *code, const jitney_error *error) {
  EQUAL(jitney_error_code(error), *(jitney_code *)code);
  note("reported");
}

TEST(a_failure_is_reported_and_the_old_version_stays) {
  jitney_code codes[] = {JITNEY_ERROR_HOST, JITNEY_ERROR_INVALID_IR, JITNEY_ERROR_UNDEFINED_SYMBOL};
  EITHER(background) for (size_t i = 0; i < COUNT(codes); i++) {
    START(.background = background);
    jitney_module *module = add("m", text(COUNTING));
    EQUAL(call("f"), 1);
    uint64_t bytes = live_bytes();
    set_hook(go_wrong, &codes[i]);
    OK(jitney_session_set_error_reporter(session(), report, &codes[i], NULL));
    OK(jitney_module_reoptimize(module, 1));
    OK(jitney_session_wait_for_tasks(session()));
    SAME_TEXT(take_notes(), "reported");
    CHECK(call("f") == 1 && version(module) == 1 && live_bytes() == bytes && STATISTIC(REOPTIMIZATIONS) == 0);
    set_hook(NULL, NULL);
    reoptimize(module);
    REMOVE_ALL(module);
  }
}

static jitney_error *refuse(void *unused, jitney_revision *revision) {
  (void)unused, (void)revision;
  note("refused");
  return jitney_error_new("not today");
}

static void ignore(void *unused, const jitney_error *error) { (void)unused, (void)error; }

TEST(hot_code_that_fails_is_not_retried_at_every_call) {
  START(.calls = 2);
  OK(jitney_session_set_reoptimize_hook(session(), refuse, "hook", (jitney_destructor)note));
  OK(jitney_session_set_error_reporter(session(), ignore, "reporter", (jitney_destructor)note));
  add("m", text("define i32 @f() { ret i32 7 }"));
  for (int i = 0; i < 1000; i++) EQUAL(call("f"), 7);
  OK(jitney_session_set_error_reporter(session(), NULL, NULL, NULL));
  end_session();
  SAME_TEXT(take_notes(), "refused reporter hook");
}

TEST(the_profiler_hook_can_fail_the_add) {
  START();
  OK(jitney_session_set_profiler_hook(session(), refuse, "hook", (jitney_destructor)note));
  FAILS(try_add(main_library(), "m", text(PROBE), NULL), HOST, "not today");
  OK(jitney_session_set_profiler_hook(session(), NULL, NULL, NULL));
  SAME_TEXT(take_notes(), "refused hook");
  REMOVE_ALL(add_probe());
}

/* Up to version 2, `f` returns 100 times its version and `loop` asks for the next. */
static jitney_error *instrument(void *id, jitney_revision *revision) {
  uint64_t old = jitney_revision_version(revision), calls, iterations;
  note(format("%lu", old));
  EQUAL(!jitney_revision_module(revision), old == 0);
  *(uint64_t *)id = jitney_revision_unit_id(revision);
  if (old == 1) OK(jitney_revision_counts(revision, "f", &calls, &iterations)), EQUAL(calls, 10);
  if (old == 2) return NULL;
  make_return(revision, "f", 100 * (old + 1));
  return jitney_revision_insert_request(revision, return_of(revision, "loop"));
}

TEST(hooks_insert_requests_of_their_own) {
  EITHER(lazy) EITHER(remote) {
    uint64_t id;
    START(.lazy = lazy, .remote = remote, .calls = 2, .iterations = 2);
    OK(jitney_session_set_profiler_hook(session(), instrument, &id, NULL));
    set_hook(instrument, &id);
    jitney_module *module = add("m", text(COUNTING));
    SAME_TEXT(take_notes(), "0");
    EQUAL(id, unit_id(module));
    for (int i = 0; i < 10; i++) EQUAL(call_with("f", 0), 100);
    CHECK(call_with("loop", 9) == 9 && call_with("f", 0) == 200);
    CHECK(call_with("loop", 9) == 9 && call_with("f", 0) == 1);
    CHECK(call_with("loop", 9) == 9 && version(module) == 3);
    SAME_TEXT(take_notes(), "1 2");
    REMOVE_ALL(module);
  }
}

static jitney_error *ask_twice(void *unused, jitney_revision *revision) {
  (void)unused;
  OK(jitney_revision_insert_request(revision, return_of(revision, "f")));
  return jitney_revision_insert_request(revision, return_of(revision, "f"));
}

TEST(a_request_from_replaced_code_is_stale) {
  START();
  OK(jitney_session_set_profiler_hook(session(), ask_twice, NULL, NULL));
  jitney_module *module = add_probe();
  CHECK(call("f") == 0 && call("f") == 1 && version(module) == 2);
}
