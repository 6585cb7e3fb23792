/* A host's libraries cannot use a module's allocator, so the module uses theirs. */
#include "support/test.h"

#include <malloc.h>

#define QUIET_C(...) compile("gcc -c -w -x c", #__VA_ARGS__)

/* Blocks cross in both directions, in a module whose own functions would notice. */
#define ALLOCATOR_IN_C(attribute)                                                                     \
  "#include <stdlib.h>\n#include <string.h>\n"                                                        \
  "static char room[4096]; int own_calls;\n" attribute " void *malloc(size_t size) { return own_calls++, room; }\n" \
  attribute " void free(void *block) { own_calls++; }\n"                                              \
  "void (*volatile release)(void *) = free;\n"                                                        \
  "void *make(void) { return strcpy(malloc(100), \"text\"); }\n"                                      \
  "int run(void) { free(strdup(\"a\")), release(strdup(\"b\")); return own_calls; }\n"

static const char *const allocator_in_cpp =
    "#include <cstdlib>\n#include <string>\n"
    "static int own_calls;\n"
    "void *operator new(size_t size) { return own_calls++, (char *)malloc(size + 16) + 16; }\n"
    "void operator delete(void *block) noexcept { own_calls++, free((char *)block - 16); }\n"
    "void operator delete(void *block, size_t) noexcept { operator delete(block); }\n"
    "extern \"C\" void *make() { return strcpy(new char[100], \"text\"); }\n"
    "extern \"C\" int run() { std::string text; text.append(100, 'x'); delete new std::string(text); return own_calls; }\n";

static void check_blocks_cross(void) {
  for (int i = 0; i < 3; i++) EQUAL(call("run"), 0);
  char *block = ((char *(*)(void))lookup("make"))();
  SAME_TEXT(block, "text");
  CHECK(malloc_usable_size(block) >= 100);
  free(block);
}

static const char *const languages[] = {"c -fno-builtin", "c -fno-builtin", "c++ -include cstring"};

static const char *source(size_t index) {
  return index == 0 ? ALLOCATOR_IN_C("") : index == 1 ? ALLOCATOR_IN_C("__attribute__((weak))") : allocator_in_cpp;
}

TEST(an_objects_allocator_yields_to_the_process) {
  for (size_t i = 0; i < COUNT(languages); i++)
    for (int is_pic = 0; is_pic < 2; is_pic++, end_session()) {
      add("m", compile(format("gcc -c %s -x %s", is_pic ? "-O2 -fPIC" : "-O0", languages[i]), source(i)));
      check_blocks_cross();
    }
}

#if JITNEY_LLVM
static Blob ir(const char *language, const char *code) {
  return compile(format(CLANG " -O2 -Xclang -disable-llvm-passes -c -emit-llvm -w -x %s", language), code);
}

static void add_with(jitney_compiler compiler, bool is_lazy, Blob blob) {
  jitney_module_options *options;
  OK(jitney_module_options_new(&options));
  OK(jitney_module_options_set_compiler(options, compiler));
  OK(jitney_module_options_set_lazy(options, is_lazy));
  OK(jitney_library_add(main_library(), blob.bytes, blob.size, options, NULL));
  jitney_module_options_free(options);
}

static const jitney_compiler compilers[] = {JITNEY_COMPILER_LLVM, JITNEY_COMPILER_BASELINE, JITNEY_COMPILER_TIERED};

TEST(no_compiler_binds_a_module_to_its_allocator) {
  for (size_t i = 0; i < COUNT(languages); i++) {
    Blob blob = ir(languages[i], source(i));
    for (size_t way = 0; way < 2 * COUNT(compilers); way++, end_session()) {
      add_with(compilers[way / 2], way % 2, blob);
      check_blocks_cross();
    }
  }
}

TEST(static_and_hidden_functions_and_aliases_stay_the_modules_own) {
  Blob blob = ir("c -fno-builtin", SOURCE(
      __attribute__((used)) static int valloc(int x) { return x + 1; }
      __attribute__((visibility("hidden"))) int memalign(int x) { return x + 10; }
      long pvalloc(long x) { return x + 100; }
      long other_name(long) __attribute__((alias("pvalloc")));
      int run(void) { return other_name(memalign(valloc(0))); }));
  for (size_t way = 0; way < 2 * COUNT(compilers); way++, end_session()) {
    add_with(compilers[way / 2], way % 2, blob);
    EQUAL(call("run"), 111);
  }
}
#endif

TEST(other_modules_yield_too_but_a_lookup_does_not) {
  add("allocator", compile("gcc -c -x c", ALLOCATOR_IN_C("")));
  add("user", C(void *malloc(unsigned long); void *its_malloc(void) { return malloc; }));
  CHECK(((void *(*)(void))lookup("its_malloc"))() == (void *)malloc);
  CHECK(lookup("malloc") != (void *)malloc);
}

TEST(an_ordinary_name_of_the_c_library_stays_the_modules) {
  add("m", QUIET_C(int index = 1; double y1 = 2; __attribute__((weak)) int step(void) { return 3; }
             unsigned long strlen(const char *text) { return 4; }));
  add("user", QUIET_C(extern int index; extern double y1; int step(void); unsigned long strlen(const char *);
                int run(void) { const char *volatile text = ""; return index + y1 + step() + strlen(text); }));
  EQUAL(call("run"), 10);
}

static void *hosts_malloc(size_t size) { return note("host"), malloc(size); }

TEST(the_hosts_definition_prevails) {
  OK(jitney_library_define(main_library(), "malloc", (uint64_t)hosts_malloc, NULL));
  add("weak", compile("gcc -c -fno-builtin -x c", ALLOCATOR_IN_C("__attribute__((weak))")));
  check_blocks_cross();
  uint64_t make;
  OK(jitney_module_lookup(add_private(compile("gcc -c -fno-builtin -x c", ALLOCATOR_IN_C(""))), "make", &make));
  free(((void *(*)(void))make)());
  SAME_TEXT(take_notes(), "host host");
}

TEST(a_host_contexts_allocator_prevails) {
  jitney_host_context_options *options;
  jitney_host_context *host;
  OK(jitney_host_context_options_new(&options));
  OK(jitney_host_context_options_set_allocator(options, JITNEY_ALLOCATOR_PROFILED));
  OK(jitney_host_context_new(main_library(), options, &host));
  add("m", compile("gcc -c -fno-builtin -x c", ALLOCATOR_IN_C("")));
  check_blocks_cross();
  uint64_t allocations;
  OK(jitney_host_context_statistic(host, JITNEY_HOST_STATISTIC_ALLOCATIONS, &allocations));
  EQUAL(allocations, 2 * 3 + 1);
  jitney_host_context_free(host), jitney_host_context_options_free(options);
}

TEST(with_no_process_to_search_a_module_keeps_its_allocator) {
  jitney_session_options *options;
  jitney_session *made;
  OK(jitney_session_options_new(&options));
  OK(jitney_session_options_set_process_symbols(options, false));
  OK(jitney_session_new(options, &made));
  jitney_session_options_free(options), use_session(made);
  add("m", QUIET_C(static int calls; void free(void *block) { calls++; } int run(void) { return free(&calls), calls; }));
  EQUAL(call("run"), 1);
}
