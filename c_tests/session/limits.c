/* Each limit lets in what reaches it, and refuses more. */
#include "support/test.h"

#include <elf.h>

static void start(jitney_limit limit, uint64_t most) {
  jitney_session_options *options;
  jitney_session *made;
  end_session();
  OK(jitney_session_options_new(&options));
  OK(jitney_session_options_set_limit(options, limit, most));
  FAILS(jitney_session_options_set_limit(options, 7, 1), INVALID_ARGUMENT, "JITNEY_LIMIT_");
  OK(jitney_session_new(options, &made));
  jitney_session_options_free(options);
  use_session(made);
}

static void check_edge(jitney_limit limit, Blob input, uint64_t amount, const char *what) {
  start(limit, amount - 1);
  FAILS(try_add(main_library(), "m", input, NULL), OVER_LIMIT, what, format("is %lu,", amount),
        format("limit of %lu", amount - 1), "'m'");
  EQUAL(statistic(JITNEY_STATISTIC_MODULES), 0);
  start(limit, amount);
  add("m", input);
  EQUAL(call("f"), 7);
}

TEST(sizes_sections_and_symbols) {
  Blob object = C(int f(void) { return 7; });
  Elf64_Ehdr *header = (void *)object.bytes;
  Elf64_Shdr *table = (void *)(object.bytes + header->e_shoff);
  while (table->sh_type != SHT_SYMTAB) table++;
  check_edge(JITNEY_LIMIT_MODULE_BYTES, object, object.size, "size");
  check_edge(JITNEY_LIMIT_SECTIONS, object, header->e_shnum, "sections");
  check_edge(JITNEY_LIMIT_SYMBOLS, object, table->sh_size / sizeof(Elf64_Sym), "symbols");
  start(JITNEY_LIMIT_SECTIONS, 2);
  add("lib.a", archive("rcs", &object, 1));
  FAILS(try_lookup("f"), OVER_LIMIT, "sections", "member");
}

TEST(files_are_refused_without_being_read_whole) {
  shell("truncate -s 100G huge.o");
  FAILS(jitney_library_add_file(main_library(), "huge.o", NULL, NULL), OVER_LIMIT, "'huge.o'", "4294967296");
  Blob members[] = { C(char a[40000] = {1};), C(char b[40000] = {1};) };
  const char *thin = archive("rcsT", members, 2).path;
  start(JITNEY_LIMIT_MODULE_BYTES, 60000);
  FAILS(jitney_library_add_file(main_library(), "/dev/zero", NULL, NULL), OVER_LIMIT, "size");
  FAILS(jitney_library_add_file(main_library(), thin, NULL, NULL), OVER_LIMIT, "size");
}

TEST(alignment) {
  const char *kinds[] = {"const int x = 1", "int x", "__thread int x", "__attribute__((common)) int x"};
  for (size_t i = 0; i < COUNT(kinds); i++) {
    Blob object = compile("gcc -c -x c", format("_Alignas(65536) %s; int f(void) { return 7; }", kinds[i]));
    check_edge(JITNEY_LIMIT_ALIGNMENT, object, 65536, "alignment");
  }
}

TEST(nesting) {
  shell("echo 'INPUT(loop.a)' > loop.a");
  FAILS(jitney_library_add_file(main_library(), "loop.a", NULL, NULL), OVER_LIMIT, "linker scripts");
  char *deep = memset(calloc(1, 1000001), '{', 1000000);
  FAILS(try_add(main_library(), "m", text(format("@x = global %s", deep)), NULL), OVER_LIMIT, "nesting");
  Blob ir = text("; ((((((\n @\"[[[[[[\" = global {{{[1 x i8]}}} zeroinitializer\n define i32 @f() { ret i32 7 }");
  check_edge(JITNEY_LIMIT_NESTING, ir, 4, "nesting");
}

TEST(the_sessions_memory) {
  Blob first = C(char a[600000]; int f(void) { return 7; }), second = C(char b[600000]; int g(void) { return 8; });
  start(JITNEY_LIMIT_SESSION_BYTES, 1000000);
  jitney_module *modules[] = {add("first", first), add("second", second)};
  FAILS(jitney_session_link_modules(session(), modules, 2), OVER_LIMIT, "session's memory");
  EQUAL(call("f"), 7);
  FAILS(try_lookup("g"), OVER_LIMIT, "session's memory", "'second'");
  OK(jitney_module_remove(modules[0]));
  EQUAL(call("g"), 8);
}

TEST(a_compile_helper_serves_a_build_without_llvm_too) {
  shell("printf '#!/bin/sh\\nexec " CLANG " -w -c -x ir - -o -' > helper && chmod +x helper");
  jitney_session_options *options;
  jitney_session *made;
  OK(jitney_session_options_new(&options));
  OK(jitney_session_options_set_compile_helper(options, "./helper", 0, 0));
  OK(jitney_session_options_set_limit(options, JITNEY_LIMIT_MODULE_BYTES, 100000));
  OK(jitney_session_new(options, &made));
  jitney_session_options_free(options);
  use_session(made);
  FAILS(try_add(main_library(), "m", text("@x = global {i8, [999999 x i8]} {i8 1, [999999 x i8] undef}"), NULL),
        OVER_LIMIT, "size");
  add("m", text("define i32 @f() { ret i32 7 }"));
  EQUAL(call("f"), 7);
}
