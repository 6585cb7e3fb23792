/* Text IR, bitcode, and modules built in memory. */
#include "support/test.h"

#include <llvm-c/Core.h>
#include <sys/auxv.h>

static jitney_error *try_ir(const char *source) { return try_add(main_library(), "m.ll", text(source), NULL); }

TEST(text_and_bitcode_link_with_objects) {
  use_llvm();
  add("text", text("declare i32 @b()\ndefine i32 @a() { %x = call i32 @b()\n %y = add i32 %x, 1\n ret i32 %y }"));
  add("bitcode", compile(CLANG " -g -c -emit-llvm -x c", "int c(void); int b(void) { return c() * 2; }"));
  add("object", C(int c(void) { return 20; }));
  EQUAL(statistic(JITNEY_STATISTIC_CODEGEN_NANOSECONDS), 0);
  EQUAL(call("a"), 41);
  CHECK(statistic(JITNEY_STATISTIC_OPTIMIZE_NANOSECONDS) && statistic(JITNEY_STATISTIC_CODEGEN_NANOSECONDS));
}

TEST(bitcode_from_an_older_llvm_and_in_archives) {
  Blob members[] = {compile("clang-14 -g -O1 -c -emit-llvm -x c", SOURCE(int b(void); int a(void) {
                              volatile int n = 3; char bytes[64]; __builtin_memset(bytes, 1, n); return bytes[n - 1] + b(); })),
                    compile(CLANG " -c -emit-llvm -x c", "int b(void) { return 2; }")};
  add("lib.a", archive("rcS", members, 2));
  EQUAL(call("a"), 3);
}

TEST(text_as_editors_save_it) {
  add("m", text("\xef\xbb\xbf; a comment\r\ndefine i32 @\"caf\xc3\xa9\"() {\r\n  ret i32 1\r\n}"));
  const char counted_with_its_zero[] = "define i32 @g() { ret i32 2 }";
  OK(jitney_library_add(main_library(), counted_with_its_zero, sizeof counted_with_its_zero, NULL, NULL));
  shell("echo 'define i32 @h() { ret i32 4 }' > 'th\xc3\xa9 text.o'");
  OK(jitney_library_add_file(main_library(), "th\xc3\xa9 text.o", NULL, NULL));
  EQUAL(call("caf\xc3\xa9") + call("g") + call("h"), 7);
}

/* It returns 1 only if it was optimized. */
static const char *const PROBE = "declare i1 @llvm.is.constant.i32(i32)\n"
    "define internal i1 @known(i32 %x) { %k = call i1 @llvm.is.constant.i32(i32 %x)\n ret i1 %k }\n"
    "define i32 @probe() { %k = call i1 @known(i32 3)\n %r = zext i1 %k to i32\n ret i32 %r }";

TEST(optimization_levels) {
  use_llvm();
  add("default", text(PROBE));
  EQUAL(call("probe"), 1);
  jitney_session_options *options;
  jitney_module_options *module_options;
  OK(jitney_session_options_new(&options));
  OK(jitney_module_options_new(&module_options));
  OK(jitney_module_options_set_private(module_options, true));
  FAILS(jitney_session_options_set_optimization_level(options, 4), INVALID_ARGUMENT, "0 to 3");
  for (uint32_t level = 0; level <= 3; level++) {
    jitney_session *tuned;
    jitney_module *module;
    OK(jitney_session_options_set_optimization_level(options, level));
    OK(jitney_session_new(options, &tuned));
    use_session(tuned);
    add("session's level", text(PROBE));
    EQUAL(call("probe"), level > 0);
    OK(jitney_module_options_set_optimization_level(module_options, 3 - level));
    OK(jitney_library_add(main_library(), PROBE, strlen(PROBE), module_options, &module));
    EQUAL(call_in_module(module, "probe"), level < 3);
  }
}

TEST(every_kind_of_definition_can_be_looked_up) {
  add("m", compile(CLANG " -fcommon -S -emit-llvm -x c", SOURCE(
    int tentative; int target(void) { return 1; } int alias(void) __attribute__((alias("target")));
    int labelled(void) __asm__("label"); int labelled(void) { return 2; })));
  add("unused inline", text("define linkonce_odr i32 @inline() { ret i32 4 }\ndefine internal i32 @local() { ret i32 0 }"));
  add("assembly", text("module asm \".globl in_assembly; in_assembly: " BY_CPU("movl $8, %eax", "mov w0, 8") "; ret\""));
  EQUAL(*(int *)lookup("tentative") + call("alias") + call("label") + call("inline") + call("in_assembly"), 15);
  FAILS(try_lookup("local"), SYMBOL_NOT_FOUND, "local");
}

TEST(the_target_is_described) {
  const char *triple, *layout, *cpu, *features;
  OK(jitney_session_triple(session(), &triple));
  OK(jitney_session_data_layout(session(), &layout));
  OK(jitney_session_cpu(session(), &cpu));
  OK(jitney_session_cpu_features(session(), &features));
  CHECK(*cpu && strstr(features, BY_CPU("+sse2", "+neon")));
  CHECK(!strstr(features, BY_CPU("+avx2", "+crc")) == !BY_CPU(__builtin_cpu_supports("avx2"), (getauxval(AT_HWCAP) & HWCAP_CRC32)));
  SAME_TEXT(jitney_version(), JITNEY_VERSION);
  EQUAL(atoi(jitney_llvm_version()), JITNEY_LLVM);
  Blob clangs = compile(JITNEY_LLVM < 18 ? "clang-14 -S -emit-llvm -x c" : "clang-22 -S -emit-llvm -x c", "");
  CHECK(strstr(clangs.bytes, format("\"%s\"\ntarget triple = \"%s\"", layout, triple)));
}

TEST(ir_for_another_target_is_refused) {
  FAILS(try_ir("target triple = \"" BY_CPU("aarch64", "x86_64") "-unknown-linux-gnu\""), WRONG_TARGET, "aarch64", "x86_64", "'m.ll'");
  FAILS(try_ir("target triple = \"x86_64-pc-windows-msvc\""), WRONG_TARGET, "windows");
  FAILS(try_ir("target datalayout = \"E-p:32:32\""), WRONG_TARGET, "E-p:32:32");
  OK(try_ir(BY_CPU("target triple = \"x86_64-unknown-linux-gnu\"\ntarget datalayout = \"e-m:e-i64:64-f80:128-n8:16:32:64-S128\"",
                   "target triple = \"aarch64-linux\"\ntarget datalayout = \"e-m:e-i8:8:32-i16:16:32-i64:64-i128:128-n32:64-S128\"")));
}

static const char *const UNVERIFIABLE = "define i32 @f() {\n %a = add i32 %b, 1\n %b = add i32 1, 1\n ret i32 %a\n}\n";

TEST(invalid_ir_is_refused) {
  FAILS(try_ir("define i32 @f() {\n  ret i32 1\n  oops\n}"), INVALID_IR, "line 3, column 3", "'m.ll'");
  FAILS(try_ir(UNVERIFIABLE), INVALID_IR, "does not dominate");
  Blob bitcode = compile(CLANG " -c -emit-llvm -x c", "int f(void) { return 1; }");
  FAILS(try_add(main_library(), "cut", (Blob){bitcode.bytes, bitcode.size / 8 * 4, NULL}, NULL), INVALID_IR, "'cut'");
  add("whole", bitcode);
  EQUAL(call("f"), 1);
}

/* LLVM's own readers abort on these. */
TEST(invalid_ir_with_debug_info_is_refused) {
  char *source = format("%s!llvm.module.flags = !{!0}\n!0 = !{i32 2, !\"Debug Info Version\", i32 3}", UNVERIFIABLE);
  FAILS(try_ir(source), INVALID_IR, "does not dominate");
  Blob bitcode = compile(LLVM_TOOLS "/llvm-as --disable-verify", source);
  FAILS(try_add(main_library(), "m.bc", bitcode, NULL), INVALID_IR, "does not dominate");
}

TEST(bitcode_from_a_newer_llvm_is_refused) {
  /* An identification block from "LLVM99.0.0" with the current epoch, then a module block with an unknown version. */
  Blob future = {calloc(1, 256), 0, NULL};
  size_t bit = 0;
#define FIXED(value, width) for (int i = 0; i < (width); i++, bit++) future.bytes[bit / 8] |= ((value) >> i & 1) << bit % 8
#define VBR6(value) for (unsigned rest = (value), more = 1; more; rest >>= 5) { more = rest > 31; FIXED((rest & 31) | more << 5, 6); }
#define ALIGN() bit = (bit + 31) / 32 * 32
  FIXED(0xdec04342u, 32);
  struct { unsigned id; const char *operands; } blocks[] = {{13, "LLVM99.0.0"}, {8, "\x63"}};
  for (size_t b = 0; b < COUNT(blocks); b++) {
    FIXED(1, 2); FIXED(blocks[b].id, 8); FIXED(2, 4); ALIGN();
    size_t length_at = bit / 8;
    FIXED(0u, 32); FIXED(3, 2); VBR6(1); VBR6(strlen(blocks[b].operands));
    for (const char *operand = blocks[b].operands; *operand; operand++) VBR6(*operand);
    FIXED(0, 2); ALIGN();
    future.bytes[length_at] = (bit / 8 - length_at) / 4 - 1;
  }
  future.size = bit / 8;
  FAILS(try_add(main_library(), "future", future, NULL), INVALID_IR, "bitcode from LLVM 99 is too new");
  /* LLVM 20 and 21 happen to understand this module. */
#if JITNEY_LLVM < 20
  Blob real = compile("clang-22 -O2 -c -emit-llvm -x c", "int f(int *p) { return *p; }");
  jitney_session *tiered;
  OK(jitney_session_new(NULL, &tiered));
  use_session(tiered);
  add("22", real);
  EQUAL(((int (*)(int *))lookup("f"))(&(int){7}), 7);
  use_llvm();
  FAILS(try_add(main_library(), "22", real, NULL), INVALID_IR, "bitcode from LLVM 22 is too new");
#endif
}

TEST(a_compile_error_stays_with_its_module) {
  jitney_module *module = add("bad", text("define i32 @f() { call void asm sideeffect \"frobnicate\", \"\"()\n ret i32 1 }"));
  for (int i = 0; i < 2; i++) FAILS(try_lookup("f"), COMPILE_FAILED, "frobnicate", "'bad'");
  OK(jitney_module_remove(module));
  add("good", text("define i32 @f() { ret i32 2 }"));
  EQUAL(call("f"), 2);
}

/* `int name(void)`, which lacks its `ret` if the value is negative. */
static LLVMModuleRef build(LLVMContextRef context, const char *name, int value) {
  LLVMModuleRef module = LLVMModuleCreateWithNameInContext("built", context);
  LLVMTypeRef i32 = LLVMInt32TypeInContext(context);
  LLVMValueRef function = LLVMAddFunction(module, name, LLVMFunctionType(i32, NULL, 0, false));
  LLVMBuilderRef builder = LLVMCreateBuilderInContext(context);
  LLVMPositionBuilderAtEnd(builder, LLVMAppendBasicBlockInContext(context, function, ""));
  if (value >= 0) LLVMBuildRet(builder, LLVMConstInt(i32, value, false));
  LLVMDisposeBuilder(builder);
  return module;
}

static jitney_error *hand_over(LLVMModuleRef module, jitney_context_ownership context) {
  return jitney_library_add_llvm_module(main_library(), module, context, NULL, NULL);
}

TEST(a_module_is_handed_over_with_its_context) {
  use_llvm();
  OK(hand_over(build(LLVMContextCreate(), "f", 5), JITNEY_CONTEXT_HANDED_OVER));
  OK(hand_over(build(LLVMContextCreate(), "never_compiled", 5), JITNEY_CONTEXT_HANDED_OVER));
  EQUAL(statistic(JITNEY_STATISTIC_CODEGEN_NANOSECONDS), 0);
  EQUAL(call("f"), 5);
}

static void hosts_handler(LLVMDiagnosticInfoRef diagnostic, void *data) { (void)diagnostic, (void)data; }

TEST(the_host_may_keep_its_context) {
  LLVMContextRef context = LLVMContextCreate();
  LLVMContextSetDiagnosticHandler(context, hosts_handler, NULL);
  OK(hand_over(build(context, "f", 5), JITNEY_CONTEXT_KEPT));
  OK(hand_over(build(context, "g", 6), JITNEY_CONTEXT_KEPT));
  CHECK(LLVMContextGetDiagnosticHandler(context) == hosts_handler);
  LLVMContextDispose(context);
  EQUAL(call("f") * call("g"), 30);
}

TEST(a_refused_module_stays_the_hosts) {
  LLVMContextRef context = LLVMContextCreate();
  LLVMModuleRef unfinished = build(context, "g", -1), duplicate = build(context, "f", 2);
  add("first", C(int f(void) { return 1; }));
  FAILS(hand_over(unfinished, JITNEY_CONTEXT_HANDED_OVER), INVALID_IR, "terminator");
  FAILS(hand_over(duplicate, JITNEY_CONTEXT_HANDED_OVER), DUPLICATE_SYMBOL, "'f'");
  FAILS(hand_over(duplicate, 0), INVALID_ARGUMENT, "JITNEY_CONTEXT_");
  LLVMDisposeModule(unfinished);
  LLVMSetValueName2(LLVMGetNamedFunction(duplicate, "f"), "h", 1);
  OK(hand_over(duplicate, JITNEY_CONTEXT_HANDED_OVER));
  EQUAL(call("h"), 2);
}
