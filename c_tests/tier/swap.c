/* Replacing the functions of a swappable module, and giving the old code back. */
#include "tiering.h"

#include <llvm-c/Core.h>
#include <pthread.h>
#include <sched.h>

#define EACH_WAY(compiler, lazy) EACH_COMPILER(compiler) EITHER(lazy)

static jitney_error *try_replace(jitney_module *module, Blob ir) { return jitney_module_replace(module, ir.bytes, ir.size); }

static Blob returning(int value) { return text(format("define i32 @f() { ret i32 %d }", value)); }

static uint64_t code_bytes(void) {
  OK(jitney_session_wait_for_tasks(session()));
  return STATISTIC(CODE_BYTES);
}

TEST(old_callers_reach_the_new_code) {
  Blob original = C_IR(static int hidden(void) { return 1; } int f(void) { return 1; } int (*saved)(void) = hidden;
                       int inside(void) { return f() + 10 * hidden() + 100 * saved(); });
  Blob user = C_IR(int f(void); int outside(void) { return f(); });
  Blob bitcode = C_IR(__attribute__((used)) static int hidden(void) { return 3; });
  EACH_WAY(compiler, lazy) EITHER(remote) {
    START(compiler, .lazy = lazy, .remote = remote);
    jitney_module *module = add_as(SWAPPABLE, original), *other = add("user", user);
    void *f = lookup("f");
    EQUAL(call_with("inside", 0) + 1000 * call_with("outside", 0), 1111);
    OK(try_replace(module, returning(2)));
    EQUAL(call_with("inside", 0) + 1000 * call_with("outside", 0), 2112);
    OK(try_replace(module, bitcode));
    EQUAL(call_with("inside", 0) + 1000 * call_with("outside", 0), 2332);
    CHECK(lookup("f") == f && version(module) == 3);
    REMOVE_ALL(module, other);
  }
}

TEST(a_replacement_can_be_a_module_in_memory) {
  START(.compiler = JITNEY_COMPILER_BASELINE);
  jitney_module *module = add_as(SWAPPABLE, text("define i32 @f() { ret i32 0 }"));
  LLVMContextRef context = LLVMContextCreate();
  LLVMModuleRef replacement = LLVMModuleCreateWithNameInContext("replacement", context);
  LLVMTypeRef i32 = LLVMInt32TypeInContext(context);
  LLVMBuilderRef builder = LLVMCreateBuilderInContext(context);
  LLVMValueRef f = LLVMAddFunction(replacement, "f", LLVMFunctionType(i32, NULL, 0, false));
  LLVMPositionBuilderAtEnd(builder, LLVMAppendBasicBlockInContext(context, f, ""));
  FAILS(jitney_module_replace_llvm_module(module, replacement), INVALID_IR, "terminator");
  LLVMBuildRet(builder, LLVMConstInt(i32, 7, false));
  OK(jitney_module_replace_llvm_module(module, replacement));
  CHECK(LLVMGetNamedFunction(replacement, "f") == f && !LLVMIsDeclaration(f));
  LLVMDisposeBuilder(builder);
  LLVMContextDispose(context);
  EQUAL(call("f"), 7);
  REMOVE_ALL(module);
}

TEST(a_private_module_is_replaced_before_its_first_use) {
  EACH_WAY(compiler, lazy) {
    START(compiler, .lazy = lazy);
    jitney_module *a = add_as(SWAPPABLE | PRIVATE, returning(1)), *b = add_as(SWAPPABLE | PRIVATE, returning(1));
    OK(try_replace(a, returning(2)));
    EQUAL(10 * call_in_module(a, "f") + call_in_module(b, "f"), 21);
    FAILS(try_lookup("f"), SYMBOL_NOT_FOUND, "'f'");
    REMOVE_ALL(a, b);
  }
}

TEST(variables_are_the_modules_and_constants_and_helpers_the_replacements) {
  const char *source = SOURCE(
    void note(const char *); int global = %1$d; static int hidden = %1$d; static __thread int local = %1$d;
    __attribute__((constructor)) static void begin%1$d(void) { note("constructor"); }
    __attribute__((destructor)) static void end%1$d(void) { note("destructor"); }
    int helper%1$d(void) { static int own = %1$d; return own++; }
    int f(void) { static int inner = %1$d; note("text%1$d"); return ++global + ++hidden + ++local + ++inner + 100 * helper%1$d(); });
  Blob first = compile(UNOPTIMIZED " -x c", format(source, 1)), second = compile(UNOPTIMIZED " -x c", format(source, 5));
  EACH_WAY(compiler, lazy) {
    START(compiler, .lazy = lazy);
    jitney_module *module = add_as(SWAPPABLE, first);
    EQUAL(call("f"), 108);
    OK(try_replace(module, second));
    EQUAL(call("f"), 512);
    EQUAL(*(int *)lookup("global"), 3);
    FAILS(try_lookup("helper5"), SYMBOL_NOT_FOUND, "helper5");
    REMOVE_ALL(module);
    SAME_TEXT(take_notes(), "constructor text1 text5 destructor");
  }
}

TEST(a_replacement_calls_the_module_and_binds_to_others) {
  Blob original = text("define i32 @f() { ret i32 0 }\ndefine internal i32 @g() { ret i32 1 }");
  Blob calling = C_IR(int g(void), other(void); int f(void) { return g() + other(); });
  Blob supplier = C(int other(void) { return 10; });
  EACH_WAY(compiler, lazy) {
    START(compiler, .lazy = lazy);
    jitney_module *module = add_as(SWAPPABLE, original), *other = add("other", supplier);
    OK(try_replace(module, calling));
    EQUAL(call("f"), 11);
    OK(try_replace(module, text("define internal i32 @g() { ret i32 2 }")));
    EQUAL(call("f"), 12);
    FAILS(jitney_module_remove(other), IN_USE, "");
    REMOVE_ALL(module, other);
  }
}

TEST(functions_that_were_replaced_together_can_be_replaced_apart) {
  const char *pair = "define i32 @f() { ret i32 %1$d }\n"
                     "define i32 @g() { %%x = call i32 @f()  %%y = add i32 %%x, %1$d0  ret i32 %%y }";
  EACH_WAY(compiler, lazy) {
    START(compiler, .lazy = lazy);
    jitney_module *module = add_as(SWAPPABLE, text(format(pair, 1)));
    OK(try_replace(module, text(format(pair, 2))));
    EQUAL(call("g"), 22);
    for (int value = 3; value < 6; value++) {
      OK(try_replace(module, returning(value)));
      OK(jitney_module_release_code(module, UINT64_MAX));
      EQUAL(call("g"), 20 + value);
    }
    REMOVE_ALL(module);
  }
}

TEST(a_failed_replacement_changes_nothing) {
#define NEW_F "define i32 @f() { ret i32 2 }\n"
  EACH_COMPILER(compiler) {
    START(.compiler = compiler);
    jitney_module *module = add_as(SWAPPABLE, text("define i32 @f() { ret i32 1 }\ndefine i32 @g() { ret i32 1 }"));
    EQUAL(call("f"), 1);
    uint64_t bytes = live_bytes();
    FAILS(try_replace(module, text(NEW_F "define i32 @g(i32 %x) { ret i32 %x }")), INVALID_ARGUMENT, "'g'");
    FAILS(try_replace(module, text(NEW_F "define i32 @g() { ret i64 2 }")), INVALID_IR, "");
    FAILS(try_replace(module, text(NEW_F "define i32 @g() { %x = add i32 %x, 1  ret i32 %x }")), INVALID_IR, "");
    FAILS(try_replace(module, text(NEW_F "declare i32 @missing()\ndefine i32 @g() { %x = call i32 @missing()  ret i32 %x }")),
          UNDEFINED_SYMBOL, "'missing'");
    FAILS(try_replace(module, text(NEW_F "define i32 @g() { call void asm sideeffect \"nonsense\", \"\"()  ret i32 2 }")),
          COMPILE_FAILED, "nonsense");
    CHECK(call("f") == 1 && call("g") == 1 && version(module) == 1 && live_bytes() == bytes);
    OK(try_replace(module, text(NEW_F)));
    EQUAL(call("f"), 2);
    REMOVE_ALL(module);
  }
}

TEST(a_module_must_be_declared_swappable) {
  EACH_WAY(compiler, lazy) {
    START(compiler, .lazy = lazy);
    FAILS(try_replace(add("m", returning(1)), returning(2)), INVALID_ARGUMENT, "swappable");
    EQUAL(call("f"), 1);
  }
}

static int seven(void) { return 7; }

TEST(a_function_can_be_redirected_and_then_replaced) {
  Blob ir = C_IR(int f(void) { return 1; } int g(void) { return f(); });
  EACH_WAY(compiler, lazy) {
    START(compiler, .lazy = lazy, .calls = 2);
    jitney_module *module = add_as(SWAPPABLE, ir);
    OK(jitney_module_redirect(module, "f", (uint64_t)seven));
    EQUAL(version(module), 1);
    for (int i = 0; i < 4; i++) EQUAL(call("g"), 7);
    if (compiler == JITNEY_COMPILER_TIERED) reoptimize(module);
    EQUAL(call("g"), 7);
    OK(try_replace(module, returning(2)));
    EQUAL(call("g"), 2);
    REMOVE_ALL(module);
  }
}

TEST(reoptimization_neither_inlines_nor_revives_a_replaced_function) {
  Blob ir = C_IR(int f(void) { return 1; } int g(void) { return f(); });
  EITHER(lazy) {
    START(.lazy = lazy, .calls = 2);
    jitney_module *module = add_as(SWAPPABLE, ir);
    for (int value = 1; value < 4; value++) {
      for (int i = 0; i < 4; i++) EQUAL(call("g"), value);
      reoptimize(module);
      EQUAL(call("g"), value);
      OK(try_replace(module, returning(value + 1)));
    }
    REMOVE_ALL(module);
  }
}

static jitney_module *running;
static Blob successor;

void replace_the_caller(void) { OK(try_replace(running, successor)); }

TEST(a_running_function_is_replaced_and_catches_what_its_successor_throws) {
  Blob ir = CXX_IR(extern "C" void replace_the_caller();
                   extern "C" int f(int x) { replace_the_caller(); try { return f(x); } catch (int caught) { return caught; } });
  successor = CXX_IR(extern "C" int f(int x) { throw x + 1; });
  EACH_WAY(compiler, lazy) {
    START(compiler, .lazy = lazy);
    running = add_as(SWAPPABLE, ir);
    EQUAL(call_with("f", 4), 5);
    REMOVE_ALL(running);
  }
}

TEST(old_code_is_kept_until_it_is_released) {
  EACH_COMPILER(compiler) EITHER(remote) {
    START(compiler, .remote = remote);
    jitney_module *module = add_as(SWAPPABLE, returning(1));
    EQUAL(call_with("f", 0), 1);
    uint64_t first = code_bytes();
    OK(try_replace(module, returning(2)));
    uint64_t each = code_bytes() - first;
    for (int value = 3; value <= 5; value++) OK(try_replace(module, returning(value)));
    CHECK(each > 0);
    struct { uint64_t released, left; } steps[] = {{0, 4}, {1, 4}, {3, 2}, {3, 2}, {UINT64_MAX, 1}};
    for (size_t i = 0; i < COUNT(steps); i++) {
      OK(jitney_module_release_code(module, steps[i].released));
      EQUAL(code_bytes(), first + steps[i].left * each);
      EQUAL(call_with("f", 0), 5);
    }
    REMOVE_ALL(module);
  }
}

TEST(the_first_version_of_a_lazy_function_can_be_released) {
  START(JITNEY_COMPILER_BASELINE, .lazy = true);
  jitney_module *module = add_as(SWAPPABLE, returning(1));
  EQUAL(call("f"), 1);
  OK(try_replace(module, returning(2)));
  EQUAL(call("f"), 2);
  uint64_t both = code_bytes();
  OK(jitney_module_release_code(module, 1));
  CHECK(code_bytes() < both && call("f") == 2);
}

static jitney_caller *new_caller(void) {
  jitney_caller *caller;
  OK(jitney_caller_new(session(), &caller));
  return caller;
}

TEST(old_code_goes_when_every_caller_has_quiesced_since) {
  START(.compiler = JITNEY_COMPILER_BASELINE);
  jitney_caller *a = new_caller(), *b = new_caller();
  jitney_module *module = add_as(SWAPPABLE, returning(1));
  OK(try_replace(module, returning(2)));
  EQUAL(call("f"), 2);
  uint64_t flat = code_bytes();

  jitney_caller_quiesce(b);
  OK(try_replace(module, returning(3)));
  jitney_caller_quiesce(a), jitney_caller_quiesce(a);
  CHECK(code_bytes() > flat);
  jitney_caller_quiesce(b);
  EQUAL(code_bytes(), flat);

  OK(try_replace(module, returning(4)));
  jitney_caller_quiesce(a);
  CHECK(code_bytes() > flat);
  jitney_caller_free(b);
  EQUAL(code_bytes(), flat);

  OK(try_replace(module, returning(5)));
  EQUAL(call("f"), 5);
  REMOVE_ALL(module);
  jitney_caller_quiesce(a);
  jitney_caller_free(a);
}

static int last_version = 100001;
static _Atomic int installed = 1, seen;

static void *keep_calling(void *caller) {
  int (*f)(void) = lookup("f");
  while (seen != last_version) {
    int before = installed, result = f();
    CHECK(result >= before && result >= seen && result <= installed + 1);
    jitney_caller_quiesce(caller);
    seen = result;
  }
  jitney_caller_free(caller);
  return NULL;
}

TEST(a_hundred_thousand_replacements_under_a_calling_thread) {
  if (getenv("ON_EMULATED_MACHINE")) last_version = 12000;
  START(.compiler = JITNEY_COMPILER_BASELINE);
  jitney_module *module = add_as(SWAPPABLE, returning(1));
  pthread_t thread;
  CHECK(!pthread_create(&thread, NULL, keep_calling, new_caller()));
  long warm_kib = 0;
  uint64_t first_bytes = 0;
  for (int next = 2; next <= last_version; next++) {
    char ir[64];
    OK(jitney_module_replace(module, ir, sprintf(ir, "define i32 @f() { ret i32 %d }", next)));
    installed = next;
    if (next % 500) continue;
    /* Letting the caller catch up bounds the backlog, however the threads are scheduled. */
    while (seen != next) sched_yield();
    if (!first_bytes) first_bytes = code_bytes();
    CHECK(code_bytes() <= 2 * first_bytes && first_bytes < 1024);
    if (next == 10000) warm_kib = memory_kib("Anonymous");
  }
  CHECK(!pthread_join(thread, NULL));
  CHECK(memory_kib("Anonymous") - warm_kib < 1024);
  EQUAL(version(module), last_version);
  REMOVE_ALL(module);
}
