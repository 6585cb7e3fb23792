/* Engines, packed entry points, and what module options do to IR. */
#include "support/test.h"

#include <llvm-c/Core.h>
#include <sys/mman.h>
#include <unistd.h>

#define IR(...) compile(CLANG " -O2 -Xclang -disable-llvm-passes -c -emit-llvm -x c", #__VA_ARGS__)
#define CALL(engine, name, ...) entry(engine, name)((void *[]){__VA_ARGS__})

static jitney_engine_options *options(void) {
  static jitney_engine_options *made;
  if (!made) OK(jitney_engine_options_new(&made));
  return made;
}

static jitney_session_options *for_session(void) { return jitney_engine_options_session(options()); }
static jitney_module_options *for_module(void) { return jitney_engine_options_module(options()); }

static jitney_error *try_engine(Blob input, const char *name) {
  jitney_engine *engine = NULL;
  jitney_error *error = jitney_engine_new(input.bytes, input.size, name, options(), &engine);
  jitney_engine_free(engine);
  return error;
}

static jitney_engine *new_engine(Blob input, const char *name) {
  jitney_engine *engine;
  OK(jitney_engine_new(input.bytes, input.size, name, options(), &engine));
  return engine;
}

static jitney_packed_function entry(jitney_engine *engine, const char *name) {
  jitney_packed_function found;
  OK(jitney_engine_lookup_entry(engine, name, &found));
  return found;
}

/* Of `int f(void)`. */
static int result_of(Blob input) {
  jitney_engine *engine = new_engine(input, "f");
  int result;
  jitney_engine_entry(engine)((void *[]){&result});
  jitney_engine_free(engine);
  return result;
}

static Blob object_of(jitney_engine *engine) {
  const jitney_buffer *object = jitney_engine_object(engine);
  return (Blob){.bytes = (char *)jitney_buffer_bytes(object), .size = jitney_buffer_size(object)};
}

static Blob signatures(void) {
  return IR(
      typedef struct { long a, b, c; } Big; typedef struct { double x; long n; } Pair;
      typedef float Four __attribute__((vector_size(16)));
      int total; void nothing(void) { total += 7; } int get(void) { return total; }
      long narrow(signed char a, unsigned char b, short c, unsigned short d, _Bool e) { return a + b + c + d + e; }
      _Bool is_odd(int x) { return x & 1; }
      double many(int a, long b, int c, int d, int e, int f, int g, float h, double i, const char *j) {
        return i + a + b + c + d + e + f + g + h + *j;
      }
      Big shift(int by, Big big) { big.a += by; return (Big){big.b, big.c, big.a}; }
      Pair pair(double x) { return (Pair){x * 2, 5}; }
      long double halve(long double x) { return x / 2; }
      Four twice(Four x) { return x + x; }
      int other_name(void) __attribute__((alias("get")));
      __attribute__((weak)) int weak(void) { return 3; }
      int variadic(int n, ...) { return n; });
}

static void check_signatures(jitney_engine *engine) {
  int number;
  entry(engine, "nothing")(NULL);
  CALL(engine, "other_name", &number), EQUAL(number, 7);
  CALL(engine, "weak", &number), EQUAL(number, 3);
  long sum;
  CALL(engine, "narrow", &(signed char){-1}, &(unsigned char){200}, &(short){-300}, &(unsigned short){60000}, &(bool){1}, &sum);
  EQUAL(sum, 59900);
  unsigned char flags[] = {0xaa, 0xaa};
  CALL(engine, "is_odd", &(int){7}, flags), CHECK(flags[0] == 1 && flags[1] == 0xaa);
  double real;
  int one = 1;
  CALL(engine, "many", &one, &(long){1L << 40}, &one, &one, &one, &one, &(int){9}, &(float){.5}, &(double){.25}, &(char *){"A"}, &real);
  CHECK(real == (1L << 40) + 79.75);
  long big[] = {1, 2, 3}, shifted[3];
  /* For AArch64, clang makes the parameter a plain pointer to the caller's copy. */
  CALL(engine, "shift", &(int){10}, BY_CPU(big, (&(long *){(long[]){1, 2, 3}})), shifted);
  CHECK(shifted[0] == 2 && shifted[1] == 3 && shifted[2] == 11 && big[0] == 1);
  struct { double x; long n; } pair;
  CALL(engine, "pair", &(double){1.5}, &pair), CHECK(pair.x == 3 && pair.n == 5);
  long double half;
  CALL(engine, "halve", &(long double){1e4000L}, &half), CHECK(half == 1e4000L / 2);
  _Alignas(16) float unaligned[] = {0, 1, 2, 3, 4};
  CALL(engine, "twice", unaligned + 1, unaligned + 1), CHECK(unaligned[1] == 2 && unaligned[4] == 8);
  jitney_packed_function none;
  FAILS(jitney_engine_lookup_entry(engine, "variadic", &none), SYMBOL_NOT_FOUND, "no entry point for 'variadic'");
}

TEST(every_signature_with_every_compiler_and_from_the_saved_object) {
  Blob ir = signatures();
  OK(jitney_module_options_set_all_entries(for_module(), true));
  OK(jitney_session_options_set_fallback(for_session(), false));
  OK(jitney_session_options_set_tier_thresholds(for_session(), 1, 1));
  OK(jitney_session_options_set_background_thread(for_session(), false));
  for (jitney_compiler compiler = JITNEY_COMPILER_LLVM; compiler <= JITNEY_COMPILER_TIERED; compiler++)
    for (int way = 0; way < 3; way++) {
      OK(jitney_session_options_set_compiler(for_session(), compiler));
      OK(jitney_session_options_set_lazy(for_session(), way == 1));
      OK(jitney_engine_options_set_keep_object(options(), way == 2));
      jitney_engine *engine = new_engine(ir, NULL);
      CHECK(!jitney_engine_entry(engine) && !jitney_engine_object(engine) == (way != 2));
      check_signatures(engine);
      if (way == 2) {
        jitney_engine *saved = new_engine(object_of(engine), "get");
        check_signatures(saved);
        jitney_engine_free(saved);
      }
      jitney_engine_free(engine);
    }
}

TEST(other_conventions_and_odd_widths) {
  jitney_engine *engine = new_engine(text("define win64cc i17 @f(i17 signext %a, i128 %b) {\n"
                                          "%c = trunc i128 %b to i17\n %d = add i17 %a, %c\n ret i17 %d }"), "f");
  uint32_t result = 0xff000000;
  jitney_engine_entry(engine)((void *[]){&(int){40}, &(__int128){2}, &result});
  EQUAL(result, 0xff000000 + 42);
  jitney_engine_free(engine);
}

TEST(entry_points_that_cannot_be) {
  Blob ir = IR(int variadic(int n, ...) { return n; } static int inner(void) { return 1; } int data, declared(void);
               int f(void) { return inner() + declared(); } int taken(void) { return 1; } int jitney_packed_taken;);
  FAILS(try_engine(ir, "variadic"), INVALID_ARGUMENT, "'variadic' is variadic");
  for (const char **name = (const char *[]){"absent", "inner", "data", "declared", NULL}; *name; name++)
    FAILS(try_engine(ir, *name), SYMBOL_NOT_FOUND, *name, "not an exported function");
  FAILS(try_engine(ir, "taken"), DUPLICATE_SYMBOL, "jitney_packed_taken");
  FAILS(try_engine(ir, "f"), UNDEFINED_SYMBOL, "declared");
  FAILS(try_engine(C(int f(void) { return 1; }), "f"), SYMBOL_NOT_FOUND, "no entry point for 'f'");
  jitney_engine *engine;
  FAILS(jitney_engine_new_from_file("absent.o", "f", NULL, &engine), IO, "absent.o");
  OK(jitney_session_options_set_executor(for_session(), PROGRAMS "/jitney-executor"));
  FAILS(try_engine(ir, "taken"), UNSUPPORTED, "this process");
}

TEST(chosen_entries_constructors_and_destructors) {
  OK(jitney_module_options_add_entry(for_module(), "g"));
  OK(jitney_module_options_add_entry(for_module(), "f"));
  jitney_engine *engine = new_engine(IR(void note(const char *); void f(void) { note("f"); } void g(void) { note("g"); }
                                        void h(void) {} __attribute__((constructor)) static void a(void) { note("start"); }
                                        __attribute__((destructor)) static void b(void) { note("end"); }), "f");
  CHECK(entry(engine, "f") == jitney_engine_entry(engine));
  entry(engine, "g")(NULL);
  jitney_packed_function none;
  FAILS(jitney_engine_lookup_entry(engine, "h", &none), SYMBOL_NOT_FOUND, "'h'");
  uint64_t plain;
  OK(jitney_library_lookup(jitney_session_main_library(jitney_engine_session(engine)), "f", &plain));
  ((void (*)(void))plain)();
  jitney_engine_free(engine);
  SAME_TEXT(take_notes(), "start g f end");
}

static int one(void) { return 1; }
static int ten(void) { return 10; }

TEST(the_first_binding_wins_after_the_module_and_before_the_process) {
  Blob ir = IR(int a(void), b(void), getpid(void); __attribute__((noinline)) int own(void) { return 1000; }
               int f(void) { return a() + b() + 100 * getpid() + own(); });
  OK(jitney_engine_options_add_bindings(options(), (const char *[]){"a", "own"}, (uint64_t[]){(uint64_t)one, (uint64_t)one}, 2));
  OK(jitney_engine_options_add_bindings(options(), (const char *[]){"a", "b"}, (uint64_t[]){(uint64_t)ten, (uint64_t)ten}, 2));
  EQUAL(result_of(ir), 1011 + 100 * getpid());
  OK(jitney_session_options_set_process_symbols(for_session(), false));
  FAILS(try_engine(ir, "f"), UNDEFINED_SYMBOL, "getpid");
  OK(jitney_engine_options_add_bindings(options(), (const char *[]){"getpid"}, (uint64_t[]){(uint64_t)one}, 1));
  EQUAL(result_of(ir), 1111);
}

/* It returns 1 only if `known` was inlined. */
static const char PROBE[] = "declare i1 @llvm.is.constant.i32(i32)\n"
    "define internal i1 @known(i32 %x) { %k = call i1 @llvm.is.constant.i32(i32 %x)\n ret i1 %k }\n"
    "define i32 @f() { %k = call i1 @known(i32 3)\n %r = zext i1 %k to i32\n ret i32 %r }";

TEST(a_pipeline_takes_the_place_of_the_levels) {
  OK(jitney_session_options_set_optimization_level(for_session(), 2));
  EQUAL(result_of(text(PROBE)), 1);
  OK(jitney_module_options_set_passes(for_module(), ""));
  EQUAL(result_of(text(PROBE)), 0);
  OK(jitney_module_options_set_passes(for_module(), "function(dce)"));
  EQUAL(result_of(text(PROBE)), 0);
  OK(jitney_session_options_set_optimization_level(for_session(), 0));
  OK(jitney_module_options_set_passes(for_module(), "cgscc(inline),function(instcombine)"));
  for (jitney_compiler compiler = JITNEY_COMPILER_LLVM; compiler <= JITNEY_COMPILER_TIERED; compiler++) {
    OK(jitney_session_options_set_compiler(for_session(), compiler));
    EQUAL(result_of(text(PROBE)), 1);
  }
  OK(jitney_module_options_set_passes(for_module(), "no-such-pass"));
  FAILS(try_engine(text(PROBE), "f"), COMPILE_FAILED, "no-such-pass", "pass pipeline");
  OK(jitney_module_options_set_passes(for_module(), NULL));
  EQUAL(result_of(text(PROBE)), 0);
}

static jitney_error *rename_to_f(void *user_data, LLVMModuleRef module) {
  LLVMValueRef function = LLVMGetNamedFunction(module, user_data);
  if (!function) return jitney_error_new("nothing to rename");
  LLVMSetValueName2(function, "f", 1);
  return NULL;
}

static jitney_error *damage(void *user_data, LLVMModuleRef module) {
  LLVMValueRef function = LLVMGetNamedFunction(module, user_data);
  LLVMInstructionEraseFromParent(LLVMGetLastInstruction(LLVMGetFirstBasicBlock(function)));
  return NULL;
}

static void note_freed(void *user_data) { note(user_data); }

TEST(a_transform_comes_first_and_is_checked) {
  Blob ir = text("define i32 @g() { ret i32 42 }");
  OK(jitney_module_options_set_transform(for_module(), rename_to_f, "g", note_freed));
  EQUAL(result_of(ir), 42);
  FAILS(try_engine(text(PROBE), "f"), HOST, "nothing to rename");
  SAME_TEXT(take_notes(), "");
  OK(jitney_module_options_set_transform(for_module(), damage, "g", NULL));
  SAME_TEXT(take_notes(), "g");
  FAILS(try_engine(ir, "g"), INVALID_IR, "terminator");
}

TEST(a_module_in_memory_stays_the_hosts) {
  for (jitney_compiler compiler = JITNEY_COMPILER_LLVM; compiler <= JITNEY_COMPILER_TIERED + 1; compiler++) {
    LLVMContextRef context = LLVMContextCreate();
    LLVMModuleRef module = LLVMModuleCreateWithNameInContext("m", context);
    LLVMTypeRef integer = LLVMInt32TypeInContext(context);
    LLVMBuilderRef builder = LLVMCreateBuilderInContext(context);
    LLVMValueRef function = LLVMAddFunction(module, "f", LLVMFunctionType(integer, NULL, 0, false));
    LLVMPositionBuilderAtEnd(builder, LLVMAppendBasicBlockInContext(context, function, ""));
    LLVMBuildRet(builder, LLVMConstInt(integer, 42, false));
    jitney_engine *engine;
    if (compiler <= JITNEY_COMPILER_TIERED) {
      OK(jitney_session_options_set_compiler(for_session(), compiler));
      OK(jitney_engine_new_from_llvm_module(module, "f", options(), &engine));
    } else {
      jitney_buffer *object;
      OK(jitney_module_options_add_entry(for_module(), "f"));
      OK(jitney_session_compile_llvm_module(session(), module, for_module(), &object));
      OK(jitney_engine_new(jitney_buffer_bytes(object), jitney_buffer_size(object), "f", NULL, &engine));
      jitney_buffer_free(object);
    }
    LLVMDisposeBuilder(builder), LLVMDisposeModule(module), LLVMContextDispose(context);
    int result;
    CALL(engine, "f", &result), EQUAL(result, 42);
    jitney_engine_free(engine);
  }
}

#ifdef __x86_64__
#define OLD_CPU "x86-64"
#define NEW_CPU "x86-64-v2"
#define FEATURE "popcnt"
static Blob user_of_the_feature(void) { return IR(volatile unsigned bits = 0x71; int f(void) { return __builtin_popcount(bits); }); }
static bool uses_the_feature(Blob object) { return memmem(object.bytes, object.size, "\xf3\x0f\xb8", 3); }
#else
#define OLD_CPU "generic"
#define NEW_CPU "neoverse-n1"
#define FEATURE "lse"
static Blob user_of_the_feature(void) { return IR(_Atomic int count = 3; int f(void) { return ++count; }); }
static bool uses_the_feature(Blob object) {
  for (size_t i = 0; i < object.size / 4; i++)
    if ((((uint32_t *)object.bytes)[i] & 0xffe0fc00) == 0xb8e00000) return true; /* ldaddal */
  return false;
}
#endif

TEST(the_cpu_and_its_features) {
  Blob ir = user_of_the_feature();
  OK(jitney_engine_options_set_keep_object(options(), true));
  struct { const char *cpu, *features; bool has_it; } choices[] = {
      {NULL, NULL, false}, {NEW_CPU, NULL, true}, {"native", NULL, true},
      {NULL, "+" FEATURE, true}, {NEW_CPU, "-" FEATURE, false}, {OLD_CPU, "", false}};
  for (size_t i = 0; i < COUNT(choices); i++) {
    OK(jitney_module_options_set_cpu(for_module(), choices[i].cpu));
    OK(jitney_module_options_set_cpu_features(for_module(), choices[i].features));
    jitney_engine *engine = new_engine(ir, "f");
    Blob object = object_of(engine);
    EQUAL(uses_the_feature(object), choices[i].has_it);
    EQUAL(!!memmem(object.bytes, object.size, FEATURE, strlen(FEATURE)), choices[i].has_it);
    EQUAL(result_of(object), 4);
    jitney_engine_free(engine);
  }
  for (int keeps = 0; keeps < 2; keeps++) {
    /* No CPU has both of x86's, and few have both of Arm's. */
    OK(jitney_module_options_set_cpu_features(for_module(), BY_CPU("+xop,+avx512f", "+sme,+mops")));
    OK(jitney_engine_options_set_keep_object(options(), keeps));
    FAILS(try_engine(ir, "f"), WRONG_TARGET, "CPU features");
  }
  for (const char **bad = (const char *[]){"avx2", "+avx9", "-64bit", "+avx,,+avx2", NULL}; *bad; bad++) {
    OK(jitney_module_options_set_cpu_features(for_module(), *bad));
    FAILS(try_engine(ir, "f"), INVALID_ARGUMENT, "CPU feature");
  }
  OK(jitney_module_options_set_cpu_features(for_module(), NULL));
  for (const char **bad = (const char *[]){"i386", BY_CPU("cortex-a53", "x86-64"), "", NULL}; *bad; bad++) {
    OK(jitney_module_options_set_cpu(for_module(), *bad));
    FAILS(try_engine(ir, "f"), INVALID_ARGUMENT, "no 64-bit CPU");
  }
}

static struct { uint64_t start, size, live; int fails_at; } mapped;

static jitney_error *map(void *user_data, uint64_t size, uint64_t *address) {
  CHECK(user_data == &mapped);
  if (mapped.fails_at == 1) return jitney_error_new("no room");
  *address = (uint64_t)mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memset((void *)*address, 0xcc, size);
  mapped.start = *address, mapped.size = size, mapped.live += size;
  return NULL;
}

static jitney_error *protect(void *user_data, uint64_t address, uint64_t size, jitney_protection protection) {
  (void)user_data;
  return mapped.fails_at == 2 || mprotect((void *)address, size, protection) ? jitney_error_new("no rights") : NULL;
}

static void unmap(void *user_data, uint64_t address, uint64_t size) {
  (void)user_data;
  CHECK(!munmap((void *)address, size));
  mapped.live -= size;
}

TEST(a_memory_mapper_of_the_hosts) {
  Blob ir = IR(_Alignas(65536) int aligned = 40; int zero; const int two = 2;
               int f(void) { volatile long at = (long)&aligned; return aligned + zero + two + at % 65536; });
  FAILS(jitney_session_options_set_memory_mapper(for_session(), map, NULL, unmap, NULL, NULL), INVALID_ARGUMENT, "protect");
  OK(jitney_session_options_set_memory_mapper(for_session(), map, protect, unmap, &mapped, NULL));
  jitney_engine *engine = new_engine(ir, "f");
  CHECK((uint64_t)entry(engine, "f") - mapped.start < mapped.size);
  SAME_TEXT(permissions(entry(engine, "f")), "r-xp");
  jitney_engine_free(engine);
  for (jitney_compiler compiler = JITNEY_COMPILER_LLVM; compiler <= JITNEY_COMPILER_TIERED; compiler++) {
    OK(jitney_session_options_set_compiler(for_session(), compiler));
    EQUAL(result_of(ir), 42);
  }
  mapped.fails_at = 1, FAILS(try_engine(ir, "f"), HOST, "no room");
  mapped.fails_at = 2, FAILS(try_engine(ir, "f"), HOST, "no rights");
  EQUAL(mapped.live, 0);
}

static jitney_error *make_registry(void *registry, jitney_session *its_session) {
  return jitney_registry_new(its_session, registry);
}

TEST(a_setup_comes_before_the_module) {
  jitney_registry *registry;
  jitney_buffer *name;
  OK(jitney_engine_options_set_setup(options(), make_registry, &registry, NULL));
  jitney_engine *engine = new_engine(text(PROBE), "f");
  OK(jitney_registry_name_of(registry, (uint64_t)jitney_engine_entry(engine), &name, NULL));
  SAME_TEXT(jitney_buffer_bytes(name), "jitney_packed_f");
  jitney_engine_free(engine);
}

TEST(gdb_and_perf) {
  OK(jitney_session_options_set_gdb(for_session(), true));
  OK(jitney_session_options_set_perf_map(for_session(), true));
  EQUAL(result_of(text(PROBE)), 1);
  char *path = format("/tmp/perf-%d.map", getpid());
  CHECK(strstr(read_blob(path).bytes, " jitney_packed_f\n") && !unlink(path));
}
