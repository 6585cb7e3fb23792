/* Libraries, link orders, archives, generators, and which definition a name gets. */
#include "support/test.h"

#include <setjmp.h>

static int seven(void) { return 7; }
static int eight(void) { return 8; }

TEST(links_only_what_a_lookup_needs) {
  jitney_module *a = add("a", C(int b(void); int a(void) { return b() + 1; }));
  add("b", C(int b(void) { return 41; }));
  jitney_module *unneeded = add("unneeded", C(int missing(void); int unneeded(void) { return missing(); }));
  EQUAL(live_bytes(), 0);
  EQUAL(call("a"), 42);
  uint64_t size;
  OK(jitney_module_size(a, &size));
  CHECK(size > 0 && size < live_bytes());
  OK(jitney_module_size(unneeded, &size));
  EQUAL(size, 0);
}

TEST(links_cycles) {
  add("even", C(int odd(int); int even(int n) { return n ? odd(n - 1) : 1; }));
  add("odd", C(int even(int); int odd(int n) { return n ? even(n - 1) : 0; }));
  EQUAL(((int (*)(int))lookup("odd"))(101), 1);
}

TEST(a_batch_links_all_or_nothing) {
  add("a", C(int a(void) { return 1; }));
  const char *names[] = {"a", "b", "a"};
  uint64_t addresses[3] = {5, 5, 5};
  FAILS(jitney_library_lookup_many(main_library(), names, 3, addresses), SYMBOL_NOT_FOUND, "'b'", "library 'main'");
  EQUAL(addresses[0], 5);
  EQUAL(live_bytes(), 0);
  add("b", C(int b(void) { return 2; }));
  OK(jitney_library_lookup_many(main_library(), names, 3, addresses));
  CHECK(addresses[0] == (uint64_t)lookup("a") && addresses[1] == (uint64_t)lookup("b") && addresses[2] == addresses[0]);
  OK(jitney_library_lookup_many(main_library(), NULL, 0, NULL));
}

TEST(references_resolve_in_the_default_libraries) {
  add("m", CXX(extern "C" double cbrt(double); extern "C" int f(void) {
    volatile unsigned __int128 big = 1; big = (big << 100) / ((big << 98) + 0);
    int *heap = new int(cbrt(8.0 * (int)big * 2)); int result = *heap; delete heap; return result;
  }));
  EQUAL(call("f"), 4);
  FAILS(try_lookup("cbrt"), SYMBOL_NOT_FOUND, "cbrt");
  /* What was found in the process is not in the way of a library's own definition. */
  add("own", C(double cbrt(double x) { return -x; }));
  EQUAL(((double (*)(double))lookup("cbrt"))(8), -8);
}

TEST(process_symbols_can_be_turned_off) {
  jitney_session_options *options;
  jitney_session *closed;
  OK(jitney_session_options_new(&options));
  OK(jitney_session_options_set_process_symbols(options, false));
  OK(jitney_session_new(options, &closed));
  jitney_session_options_free(options);
  use_session(closed);
  add("m", C(int atoi(const char *); int f(void) { return atoi("9"); }));
  FAILS(try_lookup("f"), UNDEFINED_SYMBOL, "atoi");
  OK(jitney_library_add_process_generator(main_library()));
  EQUAL(call("f"), 9);
  CHECK(lookup("atoi") == (void *)atoi);
}

TEST(absolute_symbols) {
  jitney_module *module;
  OK(jitney_library_define(main_library(), "zero", 0, NULL));
  OK(jitney_library_define(main_library(), "top", UINT64_MAX, NULL));
  CHECK(lookup("zero") == NULL && lookup("top") == (void *)UINT64_MAX);
  const char *names[] = {"seven", "eight", "zero"};
  uint64_t addresses[] = {(uint64_t)seven, (uint64_t)eight, 1};
  FAILS(jitney_library_define_many(main_library(), names, addresses, 3, NULL), DUPLICATE_SYMBOL, "'zero'");
  FAILS(try_lookup("seven"), SYMBOL_NOT_FOUND, "seven");
  OK(jitney_library_define_many(main_library(), names, addresses, 2, &module));
  jitney_module *user = add("user", C(int seven(void), eight(void); int f(void) { return seven() * eight(); }));
  EQUAL(call("f"), 56);
  FAILS(jitney_module_remove(module), IN_USE, "'user'");
  OK(jitney_module_remove(user));
  OK(jitney_module_remove(module));
  FAILS(try_lookup("seven"), SYMBOL_NOT_FOUND, "seven");
}

TEST(link_order) {
  jitney_library *first = new_library("first"), *second = new_library("second"), *third = new_library("third");
  CHECK(jitney_session_find_library(session(), "second") == second && !jitney_session_find_library(session(), "x"));
  CHECK(jitney_session_find_library(session(), "main") == main_library());
  SAME_TEXT(jitney_library_name(third), "third");
  FAILS(jitney_session_create_library(session(), "first", &first), INVALID_ARGUMENT, "'first' already exists");
  add_to(first, "1", C(int f(void) { return 1; } __attribute__((visibility("hidden"))) int g(void) { return 1; }));
  add_to(second, "2", C(int h(void); int f(void) { return 2; } int g(void) { return 20 + h(); }));
  add_to(third, "3", C(int h(void) { return 3; }));
  add("user", C(int f(void), g(void); int user(void) { return 100 * f() + g(); }));
  FAILS(try_lookup("user"), UNDEFINED_SYMBOL, "'f'", "'g'");
  OK(jitney_library_set_link_order(main_library(), (jitney_library *[]){first, second}, 2));
  OK(jitney_library_set_link_order(second, &third, 1));
  EQUAL(call("user"), 123);
  EQUAL(call("f"), 1);
  EQUAL(((int (*)(void))lookup_in(first, "g"))(), 1);
  FAILS(try_lookup("h"), SYMBOL_NOT_FOUND, "'h'");
}

TEST(private_modules_reuse_names) {
  add("shared", C(int base(void) { return 100; } int f(void) { return -1; }));
  jitney_module *one = add_private(C(int base(void); int f(void) { return base() + 1; } int only(void) { return 0; }));
  jitney_module *two = add_private(C(int base(void); int f(void) { return base() + 2; }));
  EQUAL(call_in_module(one, "f"), 101);
  EQUAL(call_in_module(two, "f"), 102);
  EQUAL(call("f"), -1);
  uint64_t address;
  FAILS(try_lookup("only"), SYMBOL_NOT_FOUND, "only");
  FAILS(jitney_module_lookup(two, "only", &address), SYMBOL_NOT_FOUND, "only");
  FAILS(jitney_module_lookup(two, "base", &address), SYMBOL_NOT_FOUND, "base");
}

TEST(a_public_module_answers_for_its_own_names) {
  jitney_module *a = add("a", C(int a(void) { return 1; } __attribute__((weak)) int w(void) { return 10; }));
  jitney_module *b = add("b", C(int b(void) { return 2; } __attribute__((weak)) int w(void) { return 20; }));
  uint64_t address;
  EQUAL(call_in_module(a, "a"), 1);
  FAILS(jitney_module_lookup(a, "b", &address), SYMBOL_NOT_FOUND, "'b'", "module 'a'");
  EQUAL(call_in_module(b, "w"), 10);
}

static Blob weak_f(int value) {
  return compile("gcc -c -x c", format("__attribute__((weak)) int f(void) { return %d; } int via%d(void) { return f(); }", value, value));
}

TEST(the_first_weak_definition_wins) {
  add("1", weak_f(1));
  add("2", weak_f(2));
  EQUAL(call("via2"), 1);
  EQUAL(call("f"), 1);
}

TEST(a_strong_definition_beats_an_unbound_weak_one) {
  add("1", weak_f(1));
  add("strong", C(int f(void) { return 9; }));
  add("2", weak_f(2));
  EQUAL(call("via1") + call("via2") + call("f"), 27);
}

TEST(a_strong_definition_after_a_bound_weak_one_is_a_duplicate) {
  add("weak", weak_f(1));
  EQUAL(call("via1"), 1);
  FAILS(try_add(main_library(), "late", C(int other; int f(void) { return 9; }), NULL), DUPLICATE_SYMBOL, "'f'", "'weak'", "'late'");
  FAILS(try_lookup("other"), SYMBOL_NOT_FOUND, "other");
  EQUAL(call("f"), 1);
}

TEST(a_refused_module_displaces_nothing) {
  add("weak", weak_f(1));
  add("taken", C(int taken;));
  FAILS(try_add(main_library(), "refused", C(int f(void) { return 9; } int g(void) { extern int taken; return taken; } int taken = 1;), NULL),
        DUPLICATE_SYMBOL, "'taken'", "'refused'");
  EQUAL(call("f"), 1);
  EQUAL(statistic(JITNEY_STATISTIC_MODULES), 2);
}

TEST(the_next_definition_moves_up_after_a_removal) {
  add("1", weak_f(1));
  jitney_module *strong = add("strong", C(int f(void) { return 9; }));
  add("2", weak_f(2));
  OK(jitney_module_remove(strong));
  EQUAL(call("via2"), 1);
}

TEST(the_largest_common_symbol_wins) {
  const char *gcc = "gcc -fcommon -c -x c";
  add("small", compile(gcc, "int table[1]; int *small(void) { return table; }"));
  add("large", compile(gcc, "int table[4000]; int *large(void) { return table; }"));
  int *table = ((int *(*)(void))lookup("small"))();
  CHECK(table == ((int *(*)(void))lookup("large"))() && statistic(JITNEY_STATISTIC_DATA_BYTES) >= 16000);
  FAILS(try_add(main_library(), "larger", compile(gcc, "int table[5000];"), NULL), DUPLICATE_SYMBOL, "table");
}

TEST(an_undefined_weak_symbol_is_null) {
  add("m", C(__attribute__((weak)) int absent(void); int f(void) { return absent ? absent() : -1; }));
  EQUAL(call("f"), -1);
}

static Blob sample_archive(const char *flags) {
  Blob members[] = {
      C(int b(void); int a(void) { return b() + 1; }),
      C(int b(void) { return 1; }),
      C(int b(void) { return 1000; } int unneeded(void) { return 0; }),
      C(int missing(void); int broken(void) { return missing(); } int helper(void) { return 1; }),
      C(int optional(void) { return 1; }),
  };
  return archive(flags, members, COUNT(members));
}

TEST(archives_give_only_the_members_that_are_needed) {
  const char *with_and_without_index[] = {"rcs", "rcS"};
  for (size_t i = 0; i < 2; i++, end_session()) {
    jitney_module *module = add("lib.a", sample_archive(with_and_without_index[i]));
    jitney_module *user = add("user", C(int a(void); __attribute__((weak)) int optional(void);
                                        int f(void) { return optional ? -1 : a(); }));
    EQUAL(call("f"), 2);
    EQUAL(statistic(JITNEY_STATISTIC_SYMBOLS), 3);
    FAILS(try_lookup("unneeded"), DUPLICATE_SYMBOL, "'b'", "member 'file", "'lib.a'");
    FAILS(jitney_module_remove(module), IN_USE, "'user'");
    OK(jitney_session_remove_modules(session(), (jitney_module *[]){user, module}, 2));
    EQUAL(live_bytes() + statistic(JITNEY_STATISTIC_SYMBOLS), 0);
  }
}

TEST(a_failed_lookup_puts_members_back) {
  add("lib.a", sample_archive("rcs"));
  FAILS(try_lookup("broken"), UNDEFINED_SYMBOL, "'missing'", "'broken'", "'lib.a'");
  EQUAL(statistic(JITNEY_STATISTIC_SYMBOLS), 0);
  add("own", C(int helper(void) { return 5; }));
  EQUAL(call("helper"), 5);
}

TEST(archives_can_be_private_or_linked_whole) {
  Blob members[] = {C(int b(void); int a(void) { return b(); }), C(int b(void) { return 3; }),
                    C(void note(const char *); __attribute__((constructor)) static void start(void) { note("start"); })};
  jitney_module *module = add_private(archive("rcs", members, 3));
  FAILS(try_lookup("a"), SYMBOL_NOT_FOUND, "'a'");
  EQUAL(call_in_module(module, "a"), 3);
  SAME_TEXT(take_notes(), "");
  OK(jitney_module_link(module));
  SAME_TEXT(take_notes(), "start");
}

TEST(thin_archives_and_members_of_one_name) {
  shell(format("mkdir -p lib/x lib/y && cp %s lib/x/m.o && cp %s lib/y/m.o", C(int b(void); int a(void) { return b(); }).path,
               C(int b(void) { return 5; }).path));
  const char *flags[] = {"qcs", "qcsT", "qcST"};
  for (size_t i = 0; i < COUNT(flags); i++, end_session()) {
    shell(format("cd lib && rm -f lib.a && ar %s lib.a x/m.o y/m.o", flags[i]));
    OK(jitney_library_add_file(main_library(), "lib/lib.a", NULL, NULL));
    EQUAL(call("a"), 5);
  }
  FAILS(try_add(main_library(), "bytes", read_blob("lib/lib.a"), NULL), INVALID_ARGUMENT, "thin archive", "as a file");
  shell("rm lib/y/m.o");
  FAILS(jitney_library_add_file(main_library(), "lib/lib.a", NULL, NULL), IO, "'lib/y/m.o'", "'lib/lib.a'");
}

TEST(a_shared_library_generator) {
  Blob shared = compile("gcc -shared -fPIC -x c", "int from_so(void) { return 6; }");
  add("m", C(int from_so(void); int f(void) { return from_so(); }));
  FAILS(jitney_library_add_shared_library_generator(main_library(), "./absent.so"), IO, "absent.so", "No such file");
  FAILS(try_lookup("f"), UNDEFINED_SYMBOL, "from_so");
  OK(jitney_library_add_shared_library_generator(main_library(), format("./%s", shared.path)));
  EQUAL(call("f"), 6);
}

static jmp_buf escape;

static jitney_error *generate(void *user_data, jitney_library *library, const char *name) {
  note(name);
  if (!strcmp(name, "seven")) return jitney_library_define(library, name, (uint64_t)seven, NULL);
  if (!strncmp(name, "made", 4)) return try_add(library, "generated", *(Blob *)user_data, NULL);
  if (!strcmp(name, "nested")) return jitney_library_define(library, name, (uint64_t)lookup("seven"), NULL);
  if (!strcmp(name, "jump")) longjmp(escape, 1);
  return strcmp(name, "refused") ? NULL : jitney_error_new("not today");
}

static void note_destruction(void *user_data) { note(user_data ? "destroyed" : "lost its data"); }

TEST(a_host_generator) {
  Blob made = C(int seven(void); int made1(void) { return seven(); } int made2(void) { return 1; });
  OK(jitney_library_add_generator(main_library(), generate, &made, note_destruction));
  add("m", C(int made1(void), made2(void), abs(int); int f(void) { int (*volatile g)(int) = abs; return made1() + made2() + g(-2); }));
  EQUAL(call("f"), 10);
  SAME_TEXT(take_notes(), "abs made1 seven");
  EQUAL(call("nested"), 7);
  FAILS(try_lookup("refused"), HOST, "not today");
  FAILS(try_lookup("unknown"), SYMBOL_NOT_FOUND, "unknown");
  end_session();
  SAME_TEXT(take_notes(), "nested refused unknown destroyed");
}

TEST(a_generator_may_leave_by_longjmp) {
  OK(jitney_library_add_generator(main_library(), generate, NULL, NULL));
  jitney_module *module = add("m", C(int jump(void); int f(void) { return jump(); }));
  if (!setjmp(escape)) fail(__FILE__, __LINE__, "returned %p", lookup("f"));
  OK(jitney_library_define(main_library(), "jump", (uint64_t)eight, NULL));
  EQUAL(call("f"), 8);
  OK(jitney_module_remove(module));
}

TEST(a_module_lists_its_symbols) {
  jitney_module *module = add("m", C(static int local; int variable = 1; int function(void) { return local; }
                                     __attribute__((weak, visibility("hidden"))) void shy(void) {}));
  jitney_symbol_list *list;
  OK(jitney_module_symbols(module, &list));
  OK(jitney_module_remove(module));
  for (size_t i = 0; i < jitney_symbol_list_count(list); i++)
    note(format("%s:%u", jitney_symbol_list_name(list, i), jitney_symbol_list_flags(list, i)));
  SAME_TEXT(take_notes(), "variable:0 function:1 shy:7");
  CHECK(!jitney_symbol_list_name(list, 3));
  jitney_symbol_list_free(list);
}

TEST(statistics) {
  add("m", C(int abs(int); int data[100]; const char constant[1000] = "x";
             __attribute__((constructor)) static void start(void) { int (*volatile f)(int) = abs; data[0] = f(-1); }));
  EQUAL(*(int *)lookup("data"), 1);
  EQUAL(statistic(JITNEY_STATISTIC_MODULES), 1);
  EQUAL(statistic(JITNEY_STATISTIC_SYMBOLS), 2);
  EQUAL(statistic(JITNEY_STATISTIC_DATA_BYTES), 400);
  CHECK(statistic(JITNEY_STATISTIC_READ_ONLY_BYTES) >= 1000 && statistic(JITNEY_STATISTIC_CODE_BYTES) > 0);
  CHECK(statistic(JITNEY_STATISTIC_READ_NANOSECONDS) && statistic(JITNEY_STATISTIC_LINK_NANOSECONDS));
  CHECK(statistic(JITNEY_STATISTIC_CONSTRUCTOR_NANOSECONDS) && !statistic(JITNEY_STATISTIC_CODEGEN_NANOSECONDS));
  uint64_t value;
  FAILS(jitney_session_statistic(session(), 999, &value), INVALID_ARGUMENT, "999");
}

TEST(a_group_that_is_not_comdat_has_strong_symbols) {
  const char *ir = "$f = comdat nodeduplicate\n define i32 @f() comdat { ret i32 1 }";
  Blob inputs[] = {compile(CLANG " -Wno-override-module -c -x ir", ir), text(ir)};
  for (int i = 0; i < (JITNEY_LLVM ? 2 : 1); i++, end_session()) {
    add("weak", C(__attribute__((weak)) int f(void) { return 9; }));
    add("strong", inputs[i]);
    FAILS(try_add(main_library(), "again", inputs[i], NULL), DUPLICATE_SYMBOL, "'f'");
    EQUAL(call("f"), 1);
  }
}
