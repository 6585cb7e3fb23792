/* Bad input gets an error with its cause, and the session carries on. */
#include "support/test.h"

static jitney_error *try_blob(Blob blob) { return try_add(main_library(), "input", blob, NULL); }

static void check_session_is_untouched(void) {
  EQUAL(statistic(JITNEY_STATISTIC_MODULES) + statistic(JITNEY_STATISTIC_SYMBOLS) + live_bytes(), 0);
  add("good", C(int good(void) { return 42; }));
  EQUAL(call("good"), 42);
}

TEST(an_undefined_symbol_names_who_needs_it_and_can_be_supplied) {
  add("top", C(int middle(void); void note(const char *); int top(void) { return middle(); }
               __attribute__((constructor)) static void start(void) { note("start"); }));
  add("middle.o", C(int bottom(void); int middle(void) { return bottom(); }));
  for (int i = 0; i < 2; i++)
    FAILS(try_lookup("top"), UNDEFINED_SYMBOL, "undefined symbol 'bottom', needed by 'middle' (section '.text'", "module 'middle.o'");
  EQUAL(live_bytes(), 0);
  SAME_TEXT(take_notes(), "");
  add("bottom", C(int bottom(void) { return 3; }));
  EQUAL(call("top"), 3);
  SAME_TEXT(take_notes(), "start");
}

TEST(many_undefined_symbols_make_a_bounded_message) {
  char *source = ".data; .globl table; table:";
  for (int i = 0; i < 50; i++) source = format("%s .quad missing%d;", source, i);
  Blob object = compile("gcc -c -x assembler", source);
  OK(jitney_library_add(main_library(), object.bytes, object.size, NULL, NULL));
  FAILS(try_lookup("table"), UNDEFINED_SYMBOL, "'missing0'", "'missing9'", "and 40 more", "unnamed module that defines 'table'");
}

TEST(the_host_gets_every_raw_name) {
  char *source = ".data; .globl table; table:";
  for (int i = 0; i < 12; i++) source = format("%s .quad _Z8missing%ci;", source, 'a' + i);
  add("m", compile("gcc -c -x assembler", source));
  jitney_error *error = try_lookup("table");
  for (int i = 0; i < 12; i++) SAME_TEXT(jitney_error_symbol(error, i), format("_Z8missing%ci", 'a' + i));
  CHECK(!jitney_error_symbol(error, 12) && !jitney_error_symbol(NULL, 0));
  FAILS(error, UNDEFINED_SYMBOL, "'missinga(int)'");
}

TEST(a_definition_that_is_out_of_sight_is_pointed_out) {
  jitney_library *other = new_library("other");
  add_to(other, "elsewhere", C(void apart(void) {} __attribute__((visibility("hidden"))) void concealed(void) {}));
  add_private(C(void secret(void) {}));
  add("m", C(void apart(void), concealed(void), secret(void); void f(void) { apart(), concealed(), secret(); }));
  FAILS(try_lookup("f"), UNDEFINED_SYMBOL, "module 'elsewhere' defines it, but was not searched; it is in library 'other'",
        "as hidden in library 'other'", "but is private");
}

TEST(names_stay_text_in_messages) {
  FAILS(try_lookup("a\nb\033[0m\xff\xc3\xa9"), SYMBOL_NOT_FOUND, "'a\\nb\\u{1b}[0m\\xff\xc3\xa9'");
}

#ifdef __x86_64__
TEST(an_out_of_range_relocation_names_its_symbol_and_can_be_repaired) {
  static long near = 5;
  jitney_module *far;
  OK(jitney_library_define(main_library(), "near", (uint64_t)&near, NULL));
  OK(jitney_library_define(main_library(), "far", (uint64_t)&near - (1ull << 40), &far));
  add("m", compile("gcc -c -x assembler", ".globl f; .type f, @function; f: mov near(%rip), %eax; push %rax; pop far(%rip); push far(%rip);"
                                          "pop %rcx; add %ecx, %eax; ret; .size f, . - f"));
  FAILS(try_lookup("f"), RELOCATION_OUT_OF_RANGE, "R_X86_64_PC32 against symbol 'far'", "-fPIC", "'f' (section '.text'", "module 'm'");
  EQUAL(live_bytes(), 0);
  OK(jitney_module_remove(far));
  OK(jitney_library_define(main_library(), "far", (uint64_t)&near, NULL));
  EQUAL(call("f"), 10);
}

TEST(every_narrow_field_is_range_checked) {
  struct { const char *type; long long least, most; } fields[] = {
      {"8", -128, 255}, {"16", -32768, 65535}, {"32", 0, UINT32_MAX}, {"32S", INT32_MIN, INT32_MAX}};
  for (size_t i = 0; i < COUNT(fields); i++) {
    Blob object = compile("gcc -c -x assembler", format(".data; .globl x; x: .reloc ., R_X86_64_%s, value; .quad 0", fields[i].type));
    long long values[] = {fields[i].least, fields[i].most, fields[i].least - 1, fields[i].most + 1};
    for (size_t j = 0; j < COUNT(values); j++, end_session()) {
      add("m", object);
      OK(jitney_library_define(main_library(), "value", values[j], NULL));
      if (j < 2) CHECK(!memcmp(lookup("x"), &values[j], atoi(fields[i].type) / 8));
      else FAILS(try_lookup("x"), RELOCATION_OUT_OF_RANGE, fields[i].type, "'value'");
    }
  }
}
#endif

TEST(every_truncation_of_an_object_or_archive_is_refused) {
  Blob object = C(int f(void) { return 1; }), whole = archive("rcs", &object, 1);
  for (size_t size = 0; size < object.size; size++) FAILS(try_blob((Blob){object.bytes, size, NULL}), INVALID_OBJECT, "'input'");
  /* Its first eight bytes alone are an empty archive. */
  for (size_t size = 9; size < whole.size; size++) FAILS(try_blob((Blob){whole.bytes, size, NULL}), INVALID_OBJECT, "archive");
  check_session_is_untouched();
}

TEST(any_changed_byte_gives_an_address_or_an_error) {
  jitney_session_options *options;
  jitney_session *made;
  OK(jitney_session_options_new(&options));
  OK(jitney_session_options_set_constructors(options, false));
  OK(jitney_session_new(options, &made));
  jitney_session_options_free(options);
  use_session(made);
  Blob object = compile("g++ -O1 -c -x c++", SOURCE(
      extern "C" { int puts(const char *); extern int optind; void *choose() { __builtin_trap(); } int chosen() __attribute__((ifunc("choose"))); }
      int count; const char *name = "x"; __thread int local = 1; __attribute__((noinline)) inline int shared() { return count; }
      __attribute__((constructor, destructor)) static void never() { __builtin_trap(); }
      extern "C" int f() try { return puts(name) + shared() + optind + local + chosen(); } catch (int) { return 0; }));
  int linked = 0, refused = 0;
  for (size_t at = 0; at < object.size; at++) {
    for (int change = 1; change < 256; change += getenv("THOROUGH") ? 1 : 15) {
      jitney_module *module = NULL;
      object.bytes[at] ^= change;
      jitney_error *error = try_add(main_library(), "m", object, &module);
      object.bytes[at] ^= change;
      if (!error) error = try_lookup("f");
      if (jitney_error_code(error) == JITNEY_ERROR_INTERNAL) fail(__FILE__, __LINE__, "%s", jitney_error_message(error));
      error ? refused++ : linked++;
      jitney_error_free(error);
      if (module) OK(jitney_module_remove(module));
    }
  }
  CHECK(linked > 100 && refused > 100 && memory_kib("Pss") < 200 << 10);
  check_session_is_untouched();
}

TEST(damaged_compact_relocations_give_a_module_or_an_error) {
  Blob object = compile("clang-22 -c -Wa,--crel,--allow-experimental-crel -x c",
                        "int puts(const char *); const char *name = \"x\"; int f(void) { return puts(name); }");
  int linked = 0, refused = 0;
  for (size_t at = 0; at < object.size; at++) {
    for (int change = 1; change < 256; change <<= 1) {
      jitney_module *module = NULL;
      object.bytes[at] ^= change;
      jitney_error *error = try_add(main_library(), "m", object, &module);
      object.bytes[at] ^= change;
      if (jitney_error_code(error) == JITNEY_ERROR_INTERNAL) fail(__FILE__, __LINE__, "%s", jitney_error_message(error));
      error ? refused++ : linked++;
      jitney_error_free(error);
      if (module) OK(jitney_module_remove(module));
    }
  }
  CHECK(linked > 100 && refused > 100);
}

#ifdef __x86_64__
TEST(an_instruction_with_an_unknown_prefix_is_not_rewritten) {
  add("m", compile("clang-22 -c -x assembler", ".globl f; f: movq local@gottpoff(%rip), %r16; ret;"
                                               ".section .tbss, \"awT\", @nobits; local: .zero 8"));
  FAILS(try_lookup("f"), RELOCATION_OUT_OF_RANGE, "R_X86_64_CODE_4_GOTTPOFF", "-fPIC");
}
#endif

TEST(an_unwind_table_that_would_abort_the_unwinder_is_refused) {
  const char *function = ".globl f; f: .cfi_startproc; ret; .cfi_endproc";
  Blob object = compile("gcc -c -Wa,--gdwarf-cie-version=4 -x assembler", function);
  char *augmentation = memmem(object.bytes, object.size, "zR\0\10", 4), *address_size = augmentation + 3;
  *address_size = 4;
  add("m", object);
  FAILS(try_lookup("f"), INVALID_OBJECT, ".eh_frame", "'m'");
}

TEST(foreign_files_are_named) {
  const char *source = "int f(void) { return 1; }", *advice = "--target=" BY_CPU("x86_64", "aarch64");
  FAILS(try_blob(compile(CLANG " --target=" BY_CPU("aarch64", "x86_64") "-linux-gnu -c -x c", source)), WRONG_TARGET,
        BY_CPU("AARCH64", "X86_64"), BY_CPU("x86_64", "aarch64"));
  FAILS(try_blob(compile(CLANG " --target=i686-linux-gnu -c -x c", source)), WRONG_TARGET, "32-bit");
  FAILS(try_blob(compile(CLANG " --target=x86_64-apple-darwin -c -x c", source)), WRONG_TARGET, "Mach-O", advice);
  FAILS(try_blob(compile(CLANG " --target=x86_64-windows-msvc -c -x c", source)), WRONG_TARGET, "COFF", advice);
  for (int is_pie = 0; is_pie < 2; is_pie++) {
    Blob program = compile(is_pie ? "gcc -pie -x c" : "gcc -no-pie -x c", "int main(void) {}");
    FAILS(try_blob(program), INVALID_OBJECT, "an executable;", "-c");
    FAILS(jitney_library_add_file(main_library(), program.path, NULL, NULL), INVALID_OBJECT, "an executable;", "-c");
  }
  const char *sources[] = {source, "#include <stdio.h>", "\xef\xbb\xbf/* a */\r\nstatic int x;", "// C++"};
  for (size_t i = 0; i < COUNT(sources); i++) FAILS(try_blob(text(sources[i])), INVALID_OBJECT, "source code", "clang -c");
  FAILS(try_blob(text("")), INVALID_OBJECT, "empty", "check the step");
  FAILS(try_blob((Blob){"\xff\xfe;\0\n\0", 6, NULL}), INVALID_OBJECT, "UTF-16", "UTF-8");
  shell("echo 'define void @f() { ret void }' | gzip > m.ll");
  FAILS(try_blob(read_blob("m.ll")), INVALID_OBJECT, "compressed", "unpack");
  FAILS(try_blob(compile("gcc -flto -c -x c", source)), UNSUPPORTED, "LTO", "without -flto");
  FAILS(try_blob((Blob){"\1\2\0\3\4", 5, NULL}), INVALID_OBJECT, "not LLVM IR");
  FAILS(jitney_library_add_file(main_library(), "absent.o", NULL, NULL), IO, "'absent.o'", "No such file");
  check_session_is_untouched();
}

TEST(input_may_be_unaligned_and_is_not_kept) {
  Blob object = C(int f(void) { return 8; });
  char *odd = memcpy((char *)malloc(object.size + 1) + 1, object.bytes, object.size);
  OK(jitney_library_add(main_library(), odd, object.size, NULL, NULL));
  memset(odd, 0xcc, object.size);
  EQUAL(call("f"), 8);
}

TEST(null_arguments) {
#define REFUSES(call, argument) FAILS(call, INVALID_ARGUMENT, "'" argument "' is NULL")
  jitney_library *library = main_library();
  jitney_module *module = add("m", C(int f(void) { return 1; })), *no_module = NULL;
  const char *name = "f", *no_name = NULL;
  uint64_t value = 0;
  REFUSES(jitney_session_new(NULL, NULL), "out");
  REFUSES(jitney_session_options_new(NULL), "out");
  REFUSES(jitney_session_options_set_optimization_level(NULL, 1), "options");
  REFUSES(jitney_session_options_set_process_symbols(NULL, true), "options");
  REFUSES(jitney_session_create_library(session(), NULL, &library), "name");
  REFUSES(jitney_session_create_library(session(), "x", NULL), "out");
  REFUSES(jitney_session_link_modules(session(), NULL, 1), "modules");
  REFUSES(jitney_session_remove_modules(session(), &no_module, 1), "modules[i]");
  REFUSES(jitney_session_statistic(NULL, JITNEY_STATISTIC_MODULES, &value), "session");
  REFUSES(jitney_session_triple(session(), NULL), "out");
  REFUSES(jitney_module_options_new(NULL), "out");
  REFUSES(jitney_module_options_set_name(NULL, "x"), "options");
  REFUSES(jitney_module_options_set_private(NULL, true), "options");
  REFUSES(jitney_module_options_set_optimization_level(NULL, 1), "options");
  REFUSES(jitney_library_add(NULL, "x", 1, NULL, NULL), "library");
  REFUSES(jitney_library_add(library, NULL, 1, NULL, NULL), "bytes");
  REFUSES(jitney_library_add_file(library, NULL, NULL, NULL), "path");
  REFUSES(jitney_library_add_llvm_module(library, NULL, JITNEY_CONTEXT_KEPT, NULL, NULL), "module");
  REFUSES(jitney_library_add_generator(library, NULL, NULL, NULL), "generator");
  REFUSES(jitney_library_add_process_generator(NULL), "library");
  REFUSES(jitney_library_add_shared_library_generator(library, NULL), "path");
  REFUSES(jitney_library_set_link_order(library, NULL, 1), "libraries");
  REFUSES(jitney_library_define(library, NULL, 0, NULL), "name");
  REFUSES(jitney_library_define_many(library, &name, NULL, 1, NULL), "addresses");
  REFUSES(jitney_library_lookup(library, NULL, &value), "name");
  REFUSES(jitney_library_lookup(library, "f", NULL), "address");
  REFUSES(jitney_library_lookup_many(library, &no_name, 1, &value), "names[i]");
  REFUSES(jitney_library_lookup_many(library, &name, 1, NULL), "addresses");
  REFUSES(jitney_library_remove(NULL), "library");
  REFUSES(jitney_module_lookup(module, "f", NULL), "address");
  REFUSES(jitney_module_link(NULL), "module");
  REFUSES(jitney_module_size(module, NULL), "size");
  REFUSES(jitney_module_symbols(module, NULL), "out");
  REFUSES(jitney_module_remove(NULL), "module");
  CHECK(!jitney_session_main_library(NULL) && !jitney_session_find_library(session(), NULL) && !jitney_library_name(NULL));
  CHECK(!jitney_session_find_library(session(), "x") && !jitney_symbol_list_count(NULL) && !*jitney_error_message(NULL));
  jitney_session_free(NULL), jitney_error_free(NULL), jitney_symbol_list_free(NULL);
  jitney_session_options_free(NULL), jitney_module_options_free(NULL);
  EQUAL(live_bytes(), 0);
  EQUAL(call("f"), 1);
}

TEST(handles_of_another_session_are_refused) {
  jitney_session *other;
  OK(jitney_session_new(NULL, &other));
  jitney_library *foreign = jitney_session_main_library(other);
  jitney_module *module = add_to(foreign, "m", C(int f;));
  FAILS(jitney_library_set_link_order(main_library(), &foreign, 1), INVALID_ARGUMENT, "another session");
  FAILS(jitney_session_remove_modules(session(), &module, 1), INVALID_ARGUMENT, "another session");
  jitney_session_free(other);
}

#if !JITNEY_LLVM
TEST(some_ir_needs_llvm) {
  CHECK(!jitney_llvm_version());
  FAILS(try_blob(text("module asm \"nop\"")), NO_LLVM, "assembly", "built without LLVM");
  check_session_is_untouched();
}
#endif
