/* What all versions of a module share, and what outlives each. */
#include "tiering.h"

#include <llvm-c/Core.h>
#include <pthread.h>

TEST(versions_share_variables_and_addresses) {
  Blob ir = C_IR(int global; static int hidden, constructed; static const char name[] = "name";
                 __attribute__((constructor)) static void begin(void) { constructed += 1000; }
                 static const char *literal(void) { return "literal"; }
                 int bump(void) { static int inner; return constructed + ++global + ++hidden + ++inner; }
                 int agree(void) {
                   static const void *first[5];
                   const void *now[] = {agree, literal, name, &hidden, literal()};
                   if (!*first) __builtin_memcpy(first, now, sizeof now);
                   return !__builtin_memcmp(first, now, sizeof now);
                 });
  EITHER(lazy) EITHER(remote) {
    START(.lazy = lazy, .remote = remote);
    jitney_module *module = add("m", ir);
    for (int round = 1; round < 4; round++) {
      EQUAL(call_with("bump", 0), 1000 + 3 * round);
      EQUAL(call_with("agree", 0), 1);
      reoptimize(module);
    }
    REMOVE_ALL(module);
  }
}

/* The versions change within one call, since an executor may give each call another thread. */
TEST(versions_share_thread_locals) {
  Blob ir = C_IR(static __thread int local = 100; __attribute__((noinline)) int *bump(void) { return ++local, &local; }
                 int f(int n) { int *first = bump(); while (--n) if (bump() != first) return -1; return local; });
  EITHER(lazy) EITHER(remote) {
    START(.lazy = lazy, .remote = remote, .calls = 3, .iterations = 10);
    jitney_module *module = add("m", ir);
    EQUAL(call_with("f", 50), 150);
    CHECK(version(module) > 1);
    REMOVE_ALL(module);
  }
}

TEST(a_literal_outlives_the_code_that_returned_it) {
  Blob ir = C_IR(const char *name(void) { return "a literal"; });
  EITHER(lazy) {
    START(.lazy = lazy);
    jitney_module *module = add("m", ir);
    const char *(*name)(void) = lookup("name"), *names[4];
    for (int i = 0; i < 4; i++) names[i] = name(), reoptimize(module), OK(jitney_module_release_code(module, UINT64_MAX));
    for (int i = 0; i < 4; i++) CHECK(names[i] == names[0]), SAME_TEXT(names[i], "a literal");
  }
}

TEST(objects_that_optimized_code_constructs_end_with_the_module) {
  Blob ir = CXX_IR(extern "C" void note(const char *);
                   namespace { struct Noisy { const char *name; int count; ~Noisy() { note(name); } }; }
                   extern "C" int f() { static Noisy a{"static", 0}; thread_local Noisy b{"local", 0}; return ++a.count + ++b.count; });
  EITHER(lazy) {
    START(.lazy = lazy);
    jitney_module *module = add("m", ir);
    OK(jitney_module_link(module));
    for (int round = 1; round < 4; round++) {
      reoptimize(module);
      OK(jitney_module_release_code(module, UINT64_MAX));
      EQUAL(call("f"), 2 * round);
    }
    SAME_TEXT(take_notes(), "");
    REMOVE_ALL(module);
    SAME_TEXT(take_notes(), "local static");
  }
}

TEST(an_exception_unwinds_through_every_version) {
  Blob ir = CXX_IR(namespace { struct Problem { int depth; }; int unwound; struct Frame { ~Frame() { unwound++; } }; }
                   extern "C" void descend(int n) { Frame it; if (n) descend(n - 1); else throw Problem{100}; }
                   extern "C" int f(int n) { unwound = 0; try { descend(n); } catch (Problem &p) { return p.depth + unwound; } return 0; });
  EITHER(lazy) EITHER(remote) {
    START(.lazy = lazy, .remote = remote, .calls = 3);
    jitney_module *module = add("m", ir);
    EQUAL(call_with("f", 9), 110);
    CHECK(version(module) > 1);
    reoptimize(module);
    OK(jitney_module_release_code(module, UINT64_MAX));
    EQUAL(call_with("f", 9), 110);
    REMOVE_ALL(module);
  }
}

TEST(a_shared_inline_function_outlives_either_module) {
  const char *source = SOURCE(extern "C" void note(const char *); struct Shared { int count = 0; ~Shared() { note("~"); } };
                              __attribute__((noinline)) inline int next() { static Shared it; return ++it.count; }
                              extern "C" int %s() { return next(); });
  const char *names[] = {"a", "b"};
  Blob irs[] = {compile(UNOPTIMIZED " -x c++", format(source, "a")), compile(UNOPTIMIZED " -x c++", format(source, "b"))};
  EITHER(lazy) EITHER(gone) EITHER(is_hot_before) {
    START(.lazy = lazy, .calls = 4);
    jitney_module *modules[] = {add("a", irs[0]), add("b", irs[1])};
    int count = 0;
    for (int i = 0; i < (is_hot_before ? 12 : 2); i++) EQUAL(call(names[i % 2]), ++count);
    OK(jitney_module_remove(modules[gone]));
    for (int i = 0; i < 6; i++) EQUAL(call(names[!gone]), ++count);
    reoptimize(modules[!gone]);
    OK(jitney_module_release_code(modules[!gone], UINT64_MAX));
    EQUAL(call(names[!gone]), ++count);
    SAME_TEXT(take_notes(), "");
    REMOVE_ALL(modules[!gone]);
    SAME_TEXT(take_notes(), "~");
  }
}

TEST(private_modules_are_optimized_apart) {
  Blob ir = C_IR(int count; __attribute__((noinline)) int next(void) { return ++count; } int f(void) { return next(); });
  START(.calls = 2);
  jitney_module *modules[] = {add("public", ir), add_private(ir), add_private(ir)};
  for (int round = 1; round < 6; round++)
    for (int i = 0; i < 3; i++) EQUAL(call_in_module(modules[i], "f"), round);
  for (int i = 0; i < 3; i++) CHECK(version(modules[i]) > 1);
  REMOVE_ALL(modules[0], modules[1], modules[2]);
}

TEST(later_compiles_do_not_need_a_context_that_the_host_kept) {
  EITHER(lazy) {
    START(.lazy = lazy, .background = true);
    LLVMContextRef context = LLVMContextCreate();
    LLVMModuleRef built = LLVMModuleCreateWithNameInContext("built", context);
    LLVMTypeRef i32 = LLVMInt32TypeInContext(context);
    LLVMBuilderRef builder = LLVMCreateBuilderInContext(context);
    LLVMValueRef f = LLVMAddFunction(built, "f", LLVMFunctionType(i32, NULL, 0, false));
    LLVMPositionBuilderAtEnd(builder, LLVMAppendBasicBlockInContext(context, f, ""));
    LLVMBuildRet(builder, LLVMConstInt(i32, 7, false));
    LLVMDisposeBuilder(builder);
    jitney_module *module;
    OK(jitney_library_add_llvm_module(main_library(), built, JITNEY_CONTEXT_KEPT, NULL, &module));
    LLVMContextDispose(context);
    EQUAL(call("f"), 7);
    reoptimize(module);
    EQUAL(call("f"), 7);
    REMOVE_ALL(module);
  }
}

static _Atomic bool is_over;

static void *keep_calling(void *caller) {
  int (*sum)(int) = lookup("sum");
  do EQUAL(sum(100), 328350), jitney_caller_quiesce(caller);
  while (!is_over);
  jitney_caller_free(caller);
  return NULL;
}

TEST(threads_run_while_versions_come_and_go) {
  Blob ir = C_IR(__attribute__((noinline)) static int square(int x) { return x * x; }
                 int sum(int n) { int total = 0; for (int i = 0; i < n; i++) total += square(i); return total; });
  EITHER(lazy) {
    START(.lazy = lazy, .background = true, .calls = 50, .iterations = 50);
    jitney_module *module = add("m", ir);
    jitney_caller *callers[3];
    pthread_t threads[2];
    is_over = false;
    OK(jitney_module_link(module));
    for (int i = 0; i < 3; i++) OK(jitney_caller_new(session(), &callers[i]));
    for (int i = 0; i < 2; i++) CHECK(!pthread_create(&threads[i], NULL, keep_calling, callers[i]));
    while (version(module) < 12) {
      OK(jitney_module_reoptimize(module, version(module)));
      OK(jitney_session_wait_for_tasks(session()));
      jitney_caller_quiesce(callers[2]);
    }
    is_over = true;
    for (int i = 0; i < 2; i++) CHECK(!pthread_join(threads[i], NULL));
    reoptimize(module);
    jitney_caller_quiesce(callers[2]);
    uint64_t bytes = STATISTIC(CODE_BYTES);
    OK(jitney_module_release_code(module, UINT64_MAX));
    EQUAL(STATISTIC(CODE_BYTES), bytes);
    jitney_caller_free(callers[2]);
    REMOVE_ALL(module);
  }
}
