/* IR that gets to running code without LLVM, and what happens when it cannot. */
#include "tier/tiering.h"

#include <setjmp.h>
#include <unistd.h>

#define BASELINE JITNEY_COMPILER_BASELINE

static jitney_error *try_ir(const char *source) { return try_add(main_library(), "m.ll", text(source), NULL); }

static bool has_loaded_llvm(void) { return !system(format("grep -q libLLVM /proc/%d/maps", getpid())); }

static const char PROGRAM[] = SOURCE(
  static int calls; int rare(int);
  __attribute__((noinline)) static int twice(int x) { return calls++, 2 * x; }
  int never(int x) { return twice(-x); }
  int f(int x) { return x < 0 ? never(x) : twice(x) + calls; });

TEST(text_bitcode_and_archives_need_no_llvm) {
  Blob forms[] = {compile(CLANG " -c -emit-llvm -x c", PROGRAM), compile(CLANG " -g -O1 -S -emit-llvm -x c", PROGRAM), {0}};
  forms[2] = archive("rcS", forms, 1);
  for (size_t i = 0; i < COUNT(forms); i++) EITHER(lazy) {
    START(BASELINE, .lazy = lazy);
    jitney_module *module = add("m", forms[i]);
    EQUAL(call_with("f", 20), 41);
    EQUAL(call_with("f", 20), 42);
    if (i < 2) EQUAL(STATISTIC(LAZY_FUNCTIONS), 2 * lazy);
    REMOVE_ALL(module);
  }
  CHECK(!has_loaded_llvm());
}

TEST(the_cache_needs_no_llvm) {
  Blob ir = compile(CLANG " -c -emit-llvm -x c", PROGRAM);
  EITHER(is_warm) {
    jitney_session_options *options;
    jitney_session *made;
    OK(jitney_session_options_new(&options));
    OK(jitney_session_options_set_compiler(options, BASELINE));
    OK(jitney_session_options_set_cache_folder(options, "cache", 0));
    OK(jitney_session_new(options, &made));
    jitney_session_options_free(options);
    use_session(made);
    add("m", ir);
    EQUAL(call_with("f", 20), 41);
    EQUAL(STATISTIC(CACHE_HITS), is_warm);
  }
  CHECK(!has_loaded_llvm());
}

static const char *type_of(jitney_module *module, const char *name) {
  jitney_buffer *buffer;
  OK(jitney_module_symbol_type(module, name, &buffer));
  const char *type = format("%s", (const char *)jitney_buffer_bytes(buffer));
  jitney_buffer_free(buffer);
  return type;
}

TEST(a_symbol_has_its_type_however_its_module_is_compiled) {
  const char *source = "long table[4]; int given(void *); double f(int n, double x) { return given(table) + n * x; }";
  Blob forms[] = {compile(CLANG " -c -emit-llvm -x c", source), compile(CLANG " -S -emit-llvm -x c", source)};
  jitney_compiler compilers[] = {BASELINE, JITNEY_COMPILER_TIERED, JITNEY_LLVM ? JITNEY_COMPILER_LLVM : BASELINE};
  jitney_buffer *unused;
  jitney_module *module;
  for (size_t i = 0; i < COUNT(forms) * COUNT(compilers); i++) EITHER(is_lazy) EITHER(is_again) {
    jitney_session_options *options;
    jitney_session *made;
    OK(jitney_session_options_new(&options));
    OK(jitney_session_options_set_symbol_types(options, true));
    OK(jitney_session_options_set_compiler(options, compilers[i / 2]));
    OK(jitney_session_options_set_lazy(options, is_lazy));
    OK(jitney_session_options_set_cache_folder(options, "cache", 0));
    OK(jitney_session_new(options, &made));
    jitney_session_options_free(options);
    use_session(made);
    module = add("m", forms[i % 2]);
    SAME_TEXT(type_of(module, "f"), "double (i32, double)");
    SAME_TEXT(type_of(module, "given"), "i32 (ptr)");
    SAME_TEXT(type_of(module, "table"), "[4 x i64]");
    FAILS(jitney_module_symbol_type(module, "other", &unused), SYMBOL_NOT_FOUND, "'other'");
    jitney_symbol_list *imports;
    OK(jitney_module_imports(module, &imports));
    EQUAL(jitney_symbol_list_count(imports), 1);
    SAME_TEXT(jitney_symbol_list_name(imports, 0), "given");
    jitney_symbol_list_free(imports);
  }
  FAILS(jitney_module_symbol_type(add("object", C(int g;)), "g", &unused), UNSUPPORTED, "no types");
  end_session();
  FAILS(jitney_module_symbol_type(add("m", forms[0]), "f", &unused), INVALID_ARGUMENT, "set_symbol_types");
}

TEST(a_mistake_in_text_is_shown_in_its_line) {
  START(.compiler = BASELINE);
  FAILS(try_ir("define i32 @f() {\r\n  ret i32 %missing\r\n}"), INVALID_IR, "line 2, column 11", "  ret i32 %missing\n", "^");
  FAILS(try_ir("\n\n@x = global i8 [1]"), INVALID_IR, "line 3, column 16", "@x = global i8 [1]");
}

TEST(the_checker_names_the_function_and_prints_the_instruction) {
  START(.compiler = BASELINE);
  FAILS(try_ir("define i32 @early() {\n %a = mul i32 %b, 7\n %b = add i32 1, 1\n ret i32 %a\n}"), INVALID_IR,
        "does not dominate", "'early'", "mul i32 %");
  FAILS(try_ir("define i32 @joins() {\n br label %next\nnext:\n %a = phi i32 [1, %next]\n ret i32 %a\n}"), INVALID_IR,
        "'joins'", "phi i32");
  FAILS(try_ir("declare i32 @llvm.ctpop.i32(i64)\ndefine i32 @counts() {\n %a = call i32 @llvm.ctpop.i32(i64 1)\n ret i32 %a\n}"),
        INVALID_IR, "'counts'", "call i32 @llvm.ctpop.i32(i64 1)");
  CHECK(!has_loaded_llvm());
}

static jmp_buf after_failure;
static const char *failure;

static uint64_t note_failure(void *unused, const char *function, const jitney_error *error) {
  (void)unused, (void)function;
  failure = strdup(jitney_error_message(error));
  longjmp(after_failure, 1);
}

TEST(a_lazy_function_is_checked_at_its_first_call) {
  START(BASELINE, .lazy = true);
  OK(jitney_session_set_lazy_failure_handler(session(), note_failure, NULL, NULL));
  add("m", text("define i32 @good() { ret i32 7 }\ndefine i32 @bad() {\n %a = add i32 %a, 1\n ret i32 %a\n}"));
  if (!setjmp(after_failure)) call("bad");
  CHECK(failure && strstr(failure, "'bad'") && strstr(failure, "add i32"));
  EQUAL(call("good"), 7);
}

TEST(deep_nesting_meets_the_limit) {
  enum { DEPTH = 200000 };
  const char *shapes[][3] = {{"@x = external global ", "[1 x ", ""}, {"@x = global i64 ", "add (i64 1, i64 ", ""},
                             {"define void @f() { %x = alloca ", "{", " }"}, {"declare void @f(", "void (", ""}};
  START(.compiler = BASELINE);
  for (size_t i = 0; i < COUNT(shapes); i++) {
    char *source = calloc(DEPTH + 9, 20), *end = stpcpy(source, shapes[i][0]);
    for (int depth = 0; depth < DEPTH; depth++) end = stpcpy(end, shapes[i][1]);
    for (int depth = 0; *shapes[i][2] && depth <= DEPTH; depth++) end = stpcpy(end, shapes[i][2]);
    FAILS(try_ir(source), OVER_LIMIT, "nesting");
  }
  /* Named types nest with no brackets to count, in bitcode too. */
  char *chain = calloc(1000, 40), *end = stpcpy(chain, "%t0 = type { i8 }\n");
  for (int depth = 1; depth < 900; depth++) end += sprintf(end, "%%t%d = type { %%t%d }\n", depth, depth - 1);
  strcpy(end, "@x = global %t899 zeroinitializer");
  FAILS(try_ir(chain), OVER_LIMIT, "nesting");
  FAILS(try_add(main_library(), "m", compile("llvm-as-14", chain), NULL), OVER_LIMIT, "nesting");
}

TEST(unusual_text_means_what_it_does_to_llvm) {
  const char *sources[] = {
    /* Labels: after a word that looks like one, after a block that has none, and one that is only implied. */
    "define void @g() { ret void }\ndefine i32 @f() { call void @g() memory(argmem: read)\n"
    " indirectbr ptr blockaddress(@f, %a), [label %a, label %b]\na: ret i32 7\nb: ret i32 2 }",
    "define i32 @f() { %r = call i32 @g(ptr blockaddress(@g, %b))\n ret i32 %r }\n@kept = global ptr blockaddress(@g, %a)\n"
    "define i32 @g(ptr %t) { indirectbr ptr %t, [label %a, label %b]\n unreachable\na: ret i32 1\nb: ret i32 7 }",
    "define i32 @f() { indirectbr ptr blockaddress(@f, %1), [label %1]\n ret i32 7 }",
    "define i32 @f() { %a = call i64 @llvm.umax(i64 1, i64 7)\n %b = trunc i64 %a to i32\n"
    " %c = call i32 @llvm.umax(i32 %b, i32 2)\n ret i32 %c }",
    "define i32 @f() { %p = alloca i32\n store i32 0, ptr %p\n"
    " call void @llvm.memset.inline.p0.i64(ptr %p, i8 7, i64 1, i1 0)\n %r = load i32, ptr %p\n ret i32 %r }",
    "@zeros = constant [200000000 x i32] zeroinitializer\n"
    "define i32 @f() { %z = load i32, ptr getelementptr (i32, ptr @zeros, i64 199999999)\n %r = add i32 %z, 7\n ret i32 %r }",
    "define i32 @f() { %r = extractvalue {{}, i8, {}, [2 x i32]} {{} {}, i8 1, {} {}, [2 x i32] [i32 2, i32 7]}, 3, 1\n ret i32 %r }",
  };
  for (size_t i = 0; i < COUNT(sources); i++) {
    START(.compiler = BASELINE);
    add("m", text(sources[i]));
    EQUAL(call("f"), 7);
  }
  CHECK(!has_loaded_llvm() && memory_kib("Rss") < 100000);
}

/* The first is valid but unknown to the readers, and the second is an intrinsic that LLVM has to bring up to date. */
static const char *const FOR_LLVM[][2] = {
  {"declare void @g(<vscale x 4 x i32>)\ndefine i32 @f() { ret i32 7 }", "scalable"},
  {"declare i32 @llvm.ctlz.i32(i32)\ndefine i32 @f() { %n = call i32 @llvm.ctlz.i32(i32 16777216)\n ret i32 %n }", "intrinsic"},
};

#if JITNEY_LLVM
TEST(what_the_readers_do_not_know_goes_to_llvm) {
  for (size_t i = 0; i < COUNT(FOR_LLVM); i++) {
    uint64_t count;
    START(.compiler = BASELINE);
    add("m", text(FOR_LLVM[i][0]));
    EQUAL(call("f"), 7);
    CHECK(strstr(jitney_session_fallback_reason(session(), 0, &count), FOR_LLVM[i][1]));
    START(.compiler = JITNEY_COMPILER_LLVM);
    add("m", text(FOR_LLVM[i][0]));
    EQUAL(call("f"), 7);
  }
}

TEST(metadata_that_would_crash_llvm_does_not_reach_it) {
  enum { LENGTH = 100000 };
  use_llvm();
  char *chain = calloc(LENGTH, 32), *end = stpcpy(chain, "!named = !{!0}\n");
  for (int i = 0; i < LENGTH; i++) end += sprintf(end, "!%d = distinct !{!%d}\n", i, i + (i + 1 < LENGTH));
  FAILS(try_ir(chain), OVER_LIMIT, "nesting of metadata");
  FAILS(try_add(main_library(), "m", compile("llvm-as-14 --disable-verify", chain), NULL), OVER_LIMIT, "nesting of metadata");

  /* Each reference in turn goes to each of some other nodes. Debug information that is wrong may be dropped. */
  Blob ir = compile(CLANG " -g -O1 -S -emit-llvm -x c", "struct s { int n; } x = {3}; int f(void) { { int y = x.n; return y + 4; } }");
  int count = 0;
  for (char *at = ir.bytes; (at = strstr(at + 1, ": !")); count++) {
    char *rest;
    long number = strtol(at + 3, &rest, 10);
    if (rest == at + 3) continue;
    jitney_module *module;
    char *changed = format("%.*s: !%ld%s", (int)(at - ir.bytes), ir.bytes, (number + 1 + count % 7) % 20, rest);
    jitney_error *error = try_add(main_library(), "m", text(changed), &module);
    if (error) {
      CHECK(jitney_error_code(error) == JITNEY_ERROR_INVALID_IR || strstr(jitney_error_message(error), "has no end"));
    } else {
      EQUAL(call("f"), 7);
      OK(jitney_module_remove(module));
    }
  }
  CHECK(count > 20);
}

TEST(one_lazy_function_can_go_to_llvm) {
  START(BASELINE, .lazy = true);
  add("m", C_IR(static int count = 1; __attribute__((noinline)) static int bump(void) { return count++; }
                int plain(int x) { return x + bump(); }
                int (__attribute__((ms_abi)) *volatile foreign)(int);
                int odd(int x) { void *volatile to = &&end; x += foreign ? foreign(x) : 1; goto *to; end: return x + bump() + count; }));
  EQUAL(call_with("plain", 1), 2);
  CHECK(!has_loaded_llvm());
  EQUAL(call_with("odd", 1), 7);
  EQUAL(call_with("plain", 1), 4);
  EQUAL(STATISTIC(FALLBACKS), 1);
}
#else
TEST(what_only_llvm_knows_is_an_error_that_names_it) {
  for (size_t i = 0; i < COUNT(FOR_LLVM); i++) FAILS(try_ir(FOR_LLVM[i][0]), NO_LLVM, FOR_LLVM[i][1], "without LLVM");
  FAILS(try_ir("define void @f() { call void asm \"cld\", \"\"()\n ret void }"), NO_LLVM, "inline assembly", "'f'");
}

TEST(default_options_run_ir) {
  const char *layout;
  OK(jitney_session_data_layout(session(), &layout));
  add("m", text(format("target datalayout = \"%s\"\ndefine i32 @f() { ret i32 7 }", layout)));
  EQUAL(call("f"), 7);
}

TEST(the_program_runs_and_compiles_ir) {
  Blob ir = compile(CLANG " -O2 -c -emit-llvm -x c", "int main(int argc, char **argv) { return argc != 2 || *argv[1] != 'x'; }");
  shell(format(PROGRAMS "/jitney run %s -- x", ir.path));
  shell(format(PROGRAMS "/jitney compile %s -o saved.o && gcc saved.o -o program && ./program x", ir.path));
}
#endif
