/* What would make LLVM end the process gives an error, here or in a compile helper. */
#include "support/test.h"

#include <llvm-c/Core.h>
#include <llvm-c/ErrorHandling.h>
#include <llvm-c/IRReader.h>
#include <pthread.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define X86_CRC(attributes)                                                                                            \
  "declare i32 @llvm.x86.sse42.crc32.32.8(i32, i8)\n"                                                                  \
  "define i32 @f(i32 %x) " attributes " { %y = call i32 @llvm.x86.sse42.crc32.32.8(i32 %x, i8 1)\n ret i32 %y }"
#define ARM_CRC(attributes)                                                                                            \
  "declare i32 @llvm.aarch64.crc32b(i32, i32)\n"                                                                       \
  "define i32 @f(i32 %x) " attributes " { %y = call i32 @llvm.aarch64.crc32b(i32 %x, i32 1)\n ret i32 %y }"
#define FOREIGN BY_CPU(ARM_CRC(""), X86_CRC(""))

static const struct {
  const char *ir, *cause;
} IMPOSSIBLE[] = {
    {FOREIGN, "Cannot select"},
    {BY_CPU(X86_CRC("\"target-cpu\"=\"x86-64\" \"target-features\"=\"-sse4.2,-crc32\""),
            ARM_CRC("\"target-cpu\"=\"generic\" \"target-features\"=\"-crc\"")),
     "Cannot select"},
    {"declare i64 @llvm.read_register.i64(metadata)\n"
     "define i64 @f() { %y = call i64 @llvm.read_register.i64(metadata !0)\n ret i64 %y }\n !0 = !{!\"nonsense\"}",
     "register"},
    {"define i32 @f() { %y = call i32 asm \"nop\", \"={nonsense}\"()\n ret i32 %y }", "constraint"},
    {"define void @f(i32 %x) { call void asm sideeffect \"nop\", \"i\"(i32 %x)\n ret void }", "constraint"},
    {"define void @f() { call void asm sideeffect \"frobnicate\", \"\"()\n ret void }", "frobnicate"},
    {"define void @f() { call void asm sideeffect \"mov $9, %eax\", \"\"()\n ret void }", "operand"},
    {"module asm \".abort\"\n define void @f() { ret void }", ".abort"},
    {"define void @f() gc \"nonsense\" { ret void }", "nonsense"},
};

static void start(jitney_compiler compiler, const char *helper, uint64_t milliseconds, uint64_t bytes) {
  jitney_session_options *options;
  jitney_session *made;
  end_session();
  OK(jitney_session_options_new(&options));
  OK(jitney_session_options_set_compiler(options, compiler));
  OK(jitney_session_options_set_compile_helper(options, helper, milliseconds, bytes));
  OK(jitney_session_new(options, &made));
  jitney_session_options_free(options);
  use_session(made);
}

/* Links `f` and removes it again. */
static jitney_error *try_build(Blob ir) {
  jitney_module *module;
  jitney_error *error = try_add(main_library(), "m", ir, &module);
  if (error) return error;
  error = try_lookup("f");
  OK(jitney_module_remove(module));
  return error;
}

static void check_that_the_next_compiles(void) {
  jitney_module *module = add_private(text("define i32 @g() { call void asm sideeffect \"" BY_CPU("cld", "clrex") "\", \"\"()\n ret i32 7 }"));
  EQUAL(call_in_module(module, "g"), 7);
}

static void *refuse_all(void *unused) {
  for (size_t i = 0; i < COUNT(IMPOSSIBLE); i++) {
    jitney_module *module;
    jitney_module_options *options;
    OK(jitney_module_options_new(&options));
    OK(jitney_module_options_set_private(options, true));
    jitney_error *error =
        jitney_library_add(main_library(), IMPOSSIBLE[i].ir, strlen(IMPOSSIBLE[i].ir), options, &module);
    FAILS(error ? error : jitney_module_link(module), COMPILE_FAILED, IMPOSSIBLE[i].cause);
    check_that_the_next_compiles();
    jitney_module_options_free(options);
  }
  return unused;
}

TEST(impossible_ir_is_an_error_with_every_compiler_and_on_several_threads) {
  for (jitney_compiler compiler = JITNEY_COMPILER_LLVM; compiler <= JITNEY_COMPILER_TIERED; compiler++) {
    start(compiler, NULL, 0, 0);
    pthread_t other;
    pthread_create(&other, NULL, refuse_all, NULL);
    refuse_all(NULL);
    pthread_join(other, NULL);
  }
}

#if JITNEY_LLVM > 14
TEST(scalable_vectors_harm_no_compiler) {
  const char *modules[] = {
      "define void @f() { %p = alloca <vscale x 4 x i32>\n ret void }",
      "define ptr @f(ptr %p) { %q = getelementptr <vscale x 4 x i32>, ptr %p, i64 1\n ret ptr %q }",
      "define void @f({i8, <vscale x 4 x i32>} %x) { ret void }",
      "define void @f(i1 %c) { br label %l\n l: %v = phi <vscale x 4 x i32> [zeroinitializer, %0], [%w, %l]\n"
      "%w = add <vscale x 4 x i32> %v, %v\n br i1 %c, label %e, label %l\n e: ret void }"};
  for (jitney_compiler compiler = JITNEY_COMPILER_LLVM; compiler <= JITNEY_COMPILER_TIERED; compiler++)
    for (size_t i = 0; i < COUNT(modules); i++) {
      start(compiler, NULL, 0, 0);
      jitney_error *error = try_build(text(modules[i]));
      if (error) FAILS(error, COMPILE_FAILED, "'m'");
      check_that_the_next_compiles();
    }
}
#endif

static LLVMModuleRef parsed(LLVMContextRef context, const char *ir) {
  LLVMModuleRef module;
  CHECK(!LLVMParseIRInContext(context, LLVMCreateMemoryBufferWithMemoryRangeCopy(ir, strlen(ir), ""), &module, NULL));
  return module;
}

TEST(the_hosts_context_stays_sound) {
  LLVMContextRef context = LLVMContextCreate();
  LLVMModuleRef module = parsed(context, FOREIGN);
  FAILS(jitney_library_add_llvm_module(main_library(), module, JITNEY_CONTEXT_KEPT, NULL, NULL), COMPILE_FAILED,
        "Cannot select");
  LLVMDisposeModule(module);
  module = parsed(context, "define i32 @f() { ret i32 3 }");
  OK(jitney_library_add_llvm_module(main_library(), module, JITNEY_CONTEXT_KEPT, NULL, NULL));
  LLVMContextDispose(context);
  EQUAL(call("f"), 3);
}

/* llvm::report_fatal_error(const char *, bool) */
void report_fatal_error(const char *, bool) __asm__("_ZN4llvm18report_fatal_errorEPKcb");
static void hosts_handler(const char *reason) { _exit(strcmp(reason, "the host's own") ? 1 : 7); }

static void *compile_for_ever(void *ir) {
  for (;;) OK(try_build(*(Blob *)ir));
  return NULL;
}

TEST(the_hosts_handler_survives_and_hears_only_its_own_errors) {
  Blob ir = compile(CLANG " -O2 -c -emit-llvm -x c",
                    "int f(int *x, int n) { int s = 0; while (n--) s += x[n] * n; return s; }");
  for (int way = 0; way < 12; way++) {
    int status;
    if (!fork()) {
      bool is_installed_first = way % 2, is_during_a_compilation = way >= 2;
      if (is_installed_first) LLVMInstallFatalErrorHandler(hosts_handler);
      FAILS(try_build(text(FOREIGN)), COMPILE_FAILED, "Cannot select");
      if (!is_installed_first) LLVMInstallFatalErrorHandler(hosts_handler);
      FAILS(try_build(text(FOREIGN)), COMPILE_FAILED, "Cannot select");
      if (is_during_a_compilation) pthread_create(&(pthread_t){0}, NULL, compile_for_ever, &ir), usleep(3000 * way);
      report_fatal_error("the host's own", false);
    }
    wait(&status);
    EQUAL(status, 7 << 8);
  }
}

/* The same for running out of memory, whose handler only C++ can install. */
void install_bad_alloc_error_handler(void (*)(void *, const char *, bool), void *)
    __asm__("_ZN4llvm31install_bad_alloc_error_handlerEPFvPvPKcbES0_");
void report_bad_alloc_error(const char *, bool) __asm__("_ZN4llvm22report_bad_alloc_errorEPKcb");

static void exit_with(void *status, const char *reason, bool wants_crash) {
  (void)reason, (void)wants_crash;
  _exit(*(int *)status);
}

TEST(the_hosts_handler_of_memory_keeps_its_data) {
  int status = 9;
  if (!fork()) {
    install_bad_alloc_error_handler(exit_with, &status);
    FAILS(try_build(text(FOREIGN)), COMPILE_FAILED, "Cannot select");
    report_bad_alloc_error("the host's own", false);
  }
  wait(&status);
  EQUAL(status, 9 << 8);
}

static Blob bitcode(void) {
  return compile(CLANG " -O1 -c -emit-llvm -x c", "int n = 2; int f(void) { return n * 21; }");
}

TEST(bitcode_that_is_cut_short) {
  Blob whole = bitcode();
  int refused = 0;
  for (size_t size = 4; size < whole.size; size++) {
    jitney_error *error = try_build((Blob){whole.bytes, size, NULL});
    /* Only tables for linkers follow the module. */
    if (error) FAILS(error, INVALID_IR, "invalid IR"), refused++;
  }
  CHECK(refused > (int)whole.size / 2);
  check_that_the_next_compiles();
}

#define HELPER PROGRAMS "/jitney"

static void check_no_child_is_left(void) { EQUAL(waitpid(-1, NULL, WNOHANG), -1); }

TEST(a_helper_compiles_with_the_modules_options) {
  const char *ir = "define i32 @\"a,b -c\"(i32 %x) { %y = add i32 %x, 1\n ret i32 %y }";
  jitney_module_options *options;
  OK(jitney_module_options_new(&options));
  OK(jitney_module_options_add_entry(options, "a,b -c"));
  OK(jitney_module_options_set_cpu_features(options, BY_CPU("-avx2", "-lse")));
  OK(jitney_module_options_set_passes(options, ""));
  OK(jitney_module_options_set_codegen_level(options, 3));
  OK(jitney_module_options_set_code_model(options, JITNEY_CODE_MODEL_LARGE));
  OK(jitney_module_options_set_relocation_model(options, JITNEY_RELOCATION_STATIC));
  OK(jitney_module_options_set_vector_library(options, JITNEY_VECTOR_LIBRARY_LIBMVEC));
  OK(jitney_module_options_set_fused_multiply_add(options, false));
  for (int round = 0; round < 3; round++) {
    start(JITNEY_COMPILER_LLVM + round % 3, HELPER, 0, 0);
    OK(jitney_library_add(main_library(), ir, strlen(ir), options, NULL));
    int argument = 41, result = 0;
    ((jitney_packed_function)lookup("jitney_packed_a,b -c"))((void *[]){&argument, &result});
    EQUAL(result, 42);
    EQUAL(statistic(JITNEY_STATISTIC_OPTIMIZE_NANOSECONDS), 0);
  }
  FAILS(try_build(text("nonsense")), INVALID_IR, "line 1", "helper");
  FAILS(try_build(text("target triple = \"aarch64-linux-gnu\"")), WRONG_TARGET, "aarch64");
  FAILS(jitney_library_add_inlinable(main_library(), ir, strlen(ir), NULL, NULL), INVALID_ARGUMENT, "helper");
  OK(jitney_module_options_set_swappable(options, true));
  FAILS(jitney_library_add(main_library(), ir, strlen(ir), options, NULL), INVALID_ARGUMENT, "swappable");
  check_no_child_is_left();
}

TEST(a_helper_refuses_impossible_ir_and_any_damaged_bitcode) {
  start(JITNEY_COMPILER_LLVM, HELPER, 20000, 1 << 30);
  refuse_all(NULL);
  Blob ir = bitcode();
  int refused = 0;
  for (size_t at = 4; at < ir.size; at += 29) {
    ir.bytes[at] ^= 0x55;
    jitney_error *error = try_build(ir);
    ir.bytes[at] ^= 0x55;
    CHECK(jitney_error_code(error) != JITNEY_ERROR_INTERNAL);
    refused += !!error, jitney_error_free(error);
  }
  CHECK(refused > 10);
  check_that_the_next_compiles();
  check_no_child_is_left();
}

TEST(a_helper_has_a_deadline_and_a_cap) {
  /* The assembler repeats this for hours, and that in gigabytes. */
  Blob slow = text("module asm \".rept 9999; .rept 9999; .rept 9999; x = 1; .endr; .endr; .endr\"");
  Blob large = text("module asm \".fill 900000000, 1, 7\"");
  start(JITNEY_COMPILER_LLVM, HELPER, 300, 0);
  FAILS(try_build(slow), TIMED_OUT, "helper", "300ms");
  start(JITNEY_COMPILER_LLVM, HELPER, 0, 200 << 20);
  FAILS(try_build(large), COMPILE_FAILED, "out of memory");
  check_that_the_next_compiles();
  check_no_child_is_left();
}

TEST(a_helper_that_is_missing_or_crashes) {
  Blob ir = text(format("%*s define void @f() { ret void }", 1 << 20, ""));
  start(JITNEY_COMPILER_LLVM, "./helper", 0, 0);
  FAILS(try_build(ir), IO, "'./helper'", "No such file");
  shell("printf '#!/bin/sh\\nkill -SEGV $$' > helper && chmod +x helper");
  FAILS(try_build(ir), COMPILE_FAILED, "SIGSEGV");
  /* Something else holds its output open. */
  shell("printf '#!/bin/sh\\nsleep 30 & exec " HELPER " \"$@\"' > helper");
  start(JITNEY_COMPILER_LLVM, "./helper", 20000, 0);
  OK(try_build(ir));
  signal(SIGCHLD, SIG_IGN);
  start(JITNEY_COMPILER_LLVM, HELPER, 0, 0);
  OK(try_build(ir));
  FAILS(try_build(text(FOREIGN)), COMPILE_FAILED, "Cannot select");
}
