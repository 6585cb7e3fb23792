/* The compiler's controls and hooks, and inlinable runtimes. */
#include "support/test.h"

#include <llvm-c/Core.h>
#include <math.h>

#define IR(flags, ...) compile(CLANG " -O2 -Xclang -disable-llvm-passes -c -emit-llvm -x c " flags, #__VA_ARGS__)

static jitney_module_options *options;
static char *assembly;

static void keep_assembly(void *user_data, const char *bytes, size_t size) {
  (void)user_data;
  EQUAL(strlen(bytes), size);
  assembly = strdup(bytes);
}

static void fresh_options(void) {
  OK(jitney_module_options_new(&options));
  OK(jitney_module_options_set_private(options, true));
  OK(jitney_module_options_set_assembly_hook(options, keep_assembly, NULL, NULL));
}

/* The address of its `f`. */
static void *build(Blob ir) {
  jitney_module *module;
  uint64_t address;
  assembly = NULL;
  OK(jitney_library_add(main_library(), ir.bytes, ir.size, options, &module));
  OK(jitney_module_lookup(module, "f", &address));
  return (void *)address;
}

static int result_of(Blob ir) { return ((int (*)(void))build(ir))(); }
static bool has(const char *text) { return strstr(assembly, text); }

static void start(jitney_module_options *defaults, const char *cache) {
  jitney_session_options *settings;
  jitney_session *made;
  OK(jitney_session_options_new(&settings));
  OK(jitney_session_options_set_module_defaults(settings, defaults));
  OK(jitney_session_options_set_cache_folder(settings, cache, 0));
  OK(jitney_session_options_set_tier_thresholds(settings, 1, 1));
  OK(jitney_session_options_set_background_thread(settings, false));
  OK(jitney_session_new(settings, &made));
  jitney_session_options_free(settings);
  use_session(made);
}

TEST(passes_and_code_generation_are_set_apart) {
  /* The passes inline the call. Only an optimizing code generator adds up the constants. */
  Blob ir = text("define internal i32 @g() { ret i32 7 }\n define i32 @f() { %x = tail call i32 @g()\n ret i32 %x }\n"
                 "define i32 @h(i32 %x) { %a = add i32 %x, 11\n %b = add i32 %a, 12\n ret i32 %b }");
  fresh_options();
  OK(jitney_module_options_set_passes(options, ""));
  OK(jitney_module_options_set_codegen_level(options, 3));
  CHECK(result_of(ir) == 7 && has("\tg\n") && has("23"));
  OK(jitney_module_options_set_codegen_level(options, 0));
  CHECK(result_of(ir) == 7 && has("\tg\n") && !has("23"));
  OK(jitney_module_options_set_passes(options, NULL));
  CHECK(result_of(ir) == 7 && !has("\tg\n"));
  FAILS(jitney_module_options_set_codegen_level(options, 4), INVALID_ARGUMENT, "0 to 3");
}

TEST(relocation_and_code_models) {
  Blob ir = IR(
      "-fno-pic", int table[100000] = {1, 41}; volatile int index_of = 1; int puts(const char *);
      int f(void) { return table[0] + table[index_of] + (index_of > 5 ? puts("never") : 0); });
  fresh_options();
  CHECK(result_of(ir) == 42 && has("table") && !has("movabs") && !has("table(,"));
  for (jitney_relocation_model relocation = JITNEY_RELOCATION_PIC; relocation <= JITNEY_RELOCATION_STATIC; relocation++)
    for (jitney_code_model model = JITNEY_CODE_MODEL_SMALL; model <= JITNEY_CODE_MODEL_LARGE; model++) {
      OK(jitney_module_options_set_relocation_model(options, relocation));
      OK(jitney_module_options_set_code_model(options, model));
      EQUAL(result_of(ir), 42);
#ifdef __x86_64__
      EQUAL(has("movabs"), model != JITNEY_CODE_MODEL_SMALL);
      if (model == JITNEY_CODE_MODEL_SMALL) EQUAL(has("table(,"), relocation == JITNEY_RELOCATION_STATIC);
#else
      if (relocation == JITNEY_RELOCATION_STATIC) EQUAL(has(":abs_g3:table"), model != JITNEY_CODE_MODEL_SMALL);
#endif
    }
  FAILS(jitney_module_options_set_code_model(options, 0), INVALID_ARGUMENT, "JITNEY_CODE_MODEL_");
  FAILS(jitney_module_options_set_relocation_model(options, 3), INVALID_ARGUMENT, "JITNEY_RELOCATION_");
}

TEST(fused_multiply_add) {
  Blob plain = IR("-ffp-contract=off", double f(double a, double b, double c) { return a * b + c; });
  Blob marked[] = {IR(
                       "-ffp-contract=on", double f(double a, double b, double c) { return a * b + c; }),
                   IR("-ffast-math", double f(double a, double b, double c) { return a * b + c; })};
  fresh_options();
  OK(jitney_module_options_set_cpu(options, "native"));
  /* The square is 1 + 2^-29 + 2^-60, and only a fused operation keeps the last. */
#define IS_FUSED(ir) (((double (*)(double, double, double))build(ir))(1 + 0x1p-30, 1 + 0x1p-30, -1 - 0x1p-29) != 0)
  CHECK(!IS_FUSED(plain) && IS_FUSED(marked[0]) && IS_FUSED(marked[1]));
  OK(jitney_module_options_set_fused_multiply_add(options, true));
  CHECK(IS_FUSED(plain) && has("fmadd"));
  OK(jitney_module_options_set_fused_multiply_add(options, false));
  CHECK(!IS_FUSED(plain) && !IS_FUSED(marked[0]) && !IS_FUSED(marked[1]));

  jitney_module *module;
  OK(jitney_module_options_set_swappable(options, true));
  OK(jitney_library_add(main_library(), plain.bytes, plain.size, options, &module));
  OK(jitney_module_replace(module, marked[1].bytes, marked[1].size));
  CHECK(!has("fmadd"));
}

/* On AArch64 none is used. */
#ifdef __x86_64__
TEST(a_vector_library) {
  Blob ir = IR(
      "-fno-math-errno", double sin(double); void f(double *x) {
        for (int i = 0; i < 64; i++) x[i] = sin(x[i]);
      });
  fresh_options();
  CHECK(build(ir) && !has("_ZGV"));
  OK(jitney_module_options_set_vector_library(options, JITNEY_VECTOR_LIBRARY_LIBMVEC));
  for (int is_lazy = 0; is_lazy < 2; is_lazy++) {
    double x[64];
    for (int i = 0; i < 64; i++) x[i] = i * M_PI / 2;
    OK(jitney_module_options_set_lazy(options, is_lazy));
    ((void (*)(double *))build(ir))(x);
    CHECK(has("_ZGV") && x[61] > 0.999999 && x[63] < -0.999999);
  }
  OK(jitney_module_options_set_lazy(options, false));
  OK(jitney_module_options_set_vector_library(options, JITNEY_VECTOR_LIBRARY_SVML));
  jitney_buffer *object;
  OK(jitney_session_compile(session(), ir.bytes, ir.size, options, &object));
  CHECK(has("__svml_sin"));
  OK(jitney_module_options_set_passes(options, "nonsense"));
  FAILS(jitney_session_compile(session(), ir.bytes, ir.size, options, &object), COMPILE_FAILED, "nonsense");
}
#endif

static jitney_error *note_functions(void *when, LLVMModuleRef module) {
  note(format("%s:%d", (char *)when, !!LLVMGetNamedFunction(module, "helper")));
  return LLVMGetNamedFunction(module, "forbidden") ? jitney_error_new("forbidden") : NULL;
}

static void note_object(void *tag, const char *bytes, size_t size) {
  note(size > 4 && !memcmp(bytes, "\177ELF", 4) ? tag : "?");
}
static void note_warning(void *part, const char *text, size_t size) {
  note(size && strstr(text, part) ? "warned" : text);
}

TEST(hooks_in_order_for_a_session_or_a_module_and_never_cached) {
  Blob ir = text(
      "define internal i32 @helper() { ret i32 7 }\n define i32 @f() \"warn-stack-size\"=\"8\" {\n"
      "%room = alloca [999 x i8]\n %p = getelementptr [999 x i8], [999 x i8]* %room, i32 0, i32 0\n"
      "call void @use(i8* %p)\n %x = call i32 @helper()\n ret i32 %x }\n define weak void @use(i8* %p) { ret void }");
  fresh_options();
  OK(jitney_module_options_set_transform(options, note_functions, "before", NULL));
  OK(jitney_module_options_set_optimized_hook(options, note_functions, "after", NULL));
  OK(jitney_module_options_set_object_hook(options, note_object, "object", NULL));
  OK(jitney_module_options_set_warning_handler(options, note_warning, "stack frame size", NULL));
  start(options, "cache");
  jitney_module_options_free(options);
  fresh_options();
  for (int round = 0; round < 2; round++) {
    EQUAL(result_of(ir), 7);
    SAME_TEXT(take_notes(), "before:1 after:0 warned object");
  }
  OK(jitney_module_options_set_object_hook(options, note_object, "own", NULL));
  OK(jitney_module_options_set_compiler(options, JITNEY_COMPILER_TIERED));
  EQUAL(result_of(text("define i32 @f() { ret i32 1 }")), 1);
  SAME_TEXT(take_notes(), "before:0 own after:0 own");

  Blob member = IR("", int in_archive(void) { return 3; });
  add("lib.a", archive("rcS", &member, 1));
  EQUAL(call("in_archive"), 3);
  SAME_TEXT(take_notes(), "before:0 after:0 object");
}

TEST(a_module_that_both_compilers_work_on_is_one_object) {
  fresh_options();
  OK(jitney_module_options_set_compiler(options, JITNEY_COMPILER_BASELINE));
  OK(jitney_module_options_set_optimized_hook(options, note_functions, "after", NULL));
  OK(jitney_module_options_set_object_hook(options, note_object, "object", NULL));
  EQUAL(result_of(text("define internal i32 @helper() { ret i32 7 }\n"
                       "define internal void @left() \"xray-skip-entry\" { ret void }\n"
                       "define i32 @f() { call void @left()\n %x = call i32 @helper()\n ret i32 %x }")),
        7);
  SAME_TEXT(take_notes(), "after:0 object");
}

TEST(a_hook_can_fail_the_compilation) {
  fresh_options();
  OK(jitney_module_options_set_optimized_hook(options, note_functions, "after", NULL));
  jitney_buffer *object;
  const char *ir = "define void @forbidden() { ret void }";
  FAILS(jitney_session_compile(session(), ir, strlen(ir), options, &object), HOST, "forbidden");
}

static Blob runtime(int step) {
  return compile(format(CLANG " -O2 -Xclang -disable-llvm-passes -g -c -emit-llvm -x c -DSTEP=%d", step),
                 SOURCE(
                     static int count; static _Thread_local int own; static const int table[] = {10, 20, 30};
                     static int helper(int x) { return table[x]; } static inline
                     __attribute__((always_inline)) int step(void) { return STEP; } int pure(int x) {
                       return helper(x) + step();
                     } int next(void) { return ++own, ++count; } int peek(void) { return count + own; }
                     __attribute__((noinline)) int opaque(void) { return next(); }
                     __attribute__((weak)) int replaceable(void) { return 1; }));
}

static jitney_module *add_runtime(Blob bitcode) {
  jitney_module *module;
  OK(jitney_library_add_inlinable(main_library(), bitcode.bytes, bitcode.size, NULL, &module));
  return module;
}

static jitney_error *note_bodies(void *user_data, LLVMModuleRef module) {
  (void)user_data;
  for (LLVMValueRef it = LLVMGetFirstFunction(module); it; it = LLVMGetNextFunction(it))
    if (!LLVMIsDeclaration(it)) note(format("%.4s", LLVMGetValueName(it)));
  return NULL;
}

TEST(a_module_imports_just_what_it_calls_and_the_runtime_stays_uncompiled) {
  jitney_module *module = add_runtime(runtime(2));
  Blob ir = IR("", int pure(int); static int helper(void) { return 20; } int f(void) { return pure(1) + helper(); });
  fresh_options();
  CHECK(result_of(ir) == 42 && has(BY_CPU("$42", "#42")) && !has("pure"));
  uint64_t size;
  OK(jitney_module_size(module, &size));
  EQUAL(size, 0);
  OK(jitney_module_options_set_passes(options, ""));
  OK(jitney_module_options_set_optimized_hook(options, note_bodies, NULL, NULL));
  CHECK(result_of(ir) == 42 && has("pure"));
  const char *bodies = take_notes();
  CHECK(strstr(bodies, "pure") && !strstr(bodies, "next") && !strstr(bodies, "peek"));
}

TEST(inlined_code_shares_the_runtimes_variables_with_every_compiler) {
  add_runtime(runtime(2));
  add("override", C(int replaceable(void) { return 1000; }));
  Blob ir = IR(
      "", int next(void), opaque(void), replaceable(void), peek(void); int f(void) {
        next(), opaque();
        return replaceable() + peek();
      });
  fresh_options();
  CHECK(result_of(ir) == 1004 && has("count") && !has("peek"));
  for (int way = 0, calls = 1; way < 6; way++) {
    OK(jitney_module_options_set_compiler(options, JITNEY_COMPILER_LLVM + way % 3));
    OK(jitney_module_options_set_lazy(options, way / 3));
    int (*f)(void) = build(ir);
    for (int i = 0; i < 3; i++) calls++, EQUAL(f(), 1000 + 4 * calls);
    EQUAL(call("peek"), 4 * calls);
  }
}

TEST(the_cache_and_removal_know_of_a_runtime) {
  Blob ir = IR("", int pure(int); int f(void) { return pure(0); }), runtimes[] = {runtime(1), runtime(2)};
  OK(jitney_module_options_new(&options));
  OK(jitney_module_options_set_private(options, true));
  start(NULL, "cache");
  for (int round = 0; round < 4; round++) {
    jitney_module *module = add_runtime(runtimes[round % 2]);
    EQUAL(result_of(ir), 11 + round % 2);
    OK(jitney_module_remove(module));
  }
  EQUAL(statistic(JITNEY_STATISTIC_CACHE_HITS), 2);
  add("no runtime", C(int pure(int x) { return x - 1; }));
  EQUAL(result_of(ir), -1);
  Blob object = C(int x;);
  FAILS(jitney_library_add_inlinable(main_library(), object.bytes, object.size, NULL, NULL), INVALID_ARGUMENT,
        "not LLVM IR");
  FAILS(jitney_library_add_inlinable(main_library(), ir.bytes, ir.size, options, NULL), INVALID_ARGUMENT, "private");
}

TEST(a_private_modules_names_do_not_capture_the_runtimes) {
  add_runtime(IR("", int base = 1; int scale(int x) { return 10 * x; } int api(int x) { return scale(x) + base; }));
  fresh_options();
  EQUAL(result_of(IR("", int api(int); int scale(int x) { return -x; } int f(void) { return api(4); })), 41);
  EQUAL(result_of(IR("", int api(int); int base = 1000; int f(void) { return api(4); })), 41);
}

int prepared;

static jitney_error *answer_99(void *user_data, LLVMModuleRef module) {
  LLVMValueRef variable = LLVMGetNamedGlobal(module, "answer");
  LLVMSetInitializer(variable, LLVMConstInt(LLVMGlobalGetValueType(variable), 99, false));
  return note(user_data), NULL;
}

TEST(a_runtime_is_transformed_and_constructed_even_if_all_is_inlined) {
  Blob ir = IR("", extern int prepared; const int answer = 1; int api(const int *p) { return *p + prepared; }
               const int *place(void) { return &answer; } __attribute__((constructor)) static void begin(void) { prepared = 100; });
  OK(jitney_module_options_new(&options));
  OK(jitney_module_options_set_transform(options, answer_99, "transformed", NULL));
  OK(jitney_library_add_inlinable(main_library(), ir.bytes, ir.size, options, NULL));
  fresh_options();
  EQUAL(result_of(IR("", int api(const int *); const int *place(void); int f(void) { return api(place()); })), 199);
  SAME_TEXT(take_notes(), "transformed");
  ir = IR("", __attribute__((used)) static int known_to_assembly;);
  FAILS(jitney_library_add_inlinable(main_library(), ir.bytes, ir.size, NULL, NULL), UNSUPPORTED, "`used`");
}
