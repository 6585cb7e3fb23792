/* The function registry. */
#include "support/test.h"

#include <dlfcn.h>
#include <pthread.h>

static jitney_registry *registry;

static void begin(void) {
  jitney_registry_free(registry);
  end_session();
  OK(jitney_registry_new(session(), &registry));
}

static void *find(const char *name) {
  uint64_t address;
  OK(jitney_registry_lookup(registry, name, &address));
  return (void *)address;
}

static jitney_error *try_find(const char *name) { return jitney_registry_lookup(registry, name, &(uint64_t){0}); }

/* Also checks that the name leads back. */
static char *name_of(void *pointer, bool expects_local) {
  jitney_buffer *buffer;
  bool is_local;
  OK(jitney_registry_name_of(registry, (uint64_t)pointer, &buffer, &is_local));
  char *name = strdup(jitney_buffer_bytes(buffer));
  jitney_buffer_free(buffer);
  CHECK(is_local == expects_local && find(name) == pointer);
  return name;
}

static int first(void) { return 1; }
static int second(void) { return 2; }

TEST(the_first_registration_wins) {
  begin();
  OK(jitney_registry_register(registry, "a name", (uint64_t)first));
  OK(jitney_registry_register(registry, "a name", (uint64_t)second));
  OK(jitney_registry_register(registry, "puts", (uint64_t)first));
  SAME_TEXT(name_of(first, false), "a name");
  CHECK(find("puts") == first);
  name_of(second, true), name_of(puts, true);
  FAILS(try_find("unknown"), SYMBOL_NOT_FOUND, "'unknown'");
  FAILS(jitney_registry_register(registry, "null", 0), INVALID_ARGUMENT, "'null'");
}

TEST(the_process_and_a_chosen_library_at_exact_addresses) {
  begin();
  SAME_TEXT(name_of(note, false), "note");
  name_of(getenv, false);
  SAME_TEXT(name_of(find("sin"), false), "sin");
  name_of((char *)note + 1, true);
  Blob library = compile("gcc -shared -fPIC -x c", "int in_library(void) { return 5; }");
  char *path = format("./%s", library.path);
  void *function = dlsym(dlopen(path, RTLD_NOW), "in_library");
  FAILS(try_find("in_library"), SYMBOL_NOT_FOUND, "in_library");
  name_of(function, true);
  OK(jitney_registry_add_shared_library(registry, path));
  SAME_TEXT(name_of(function, false), "in_library");
  FAILS(jitney_registry_add_shared_library(registry, "./absent.so"), IO, "absent.so");
}

TEST(a_local_name_is_one_registrys_alone) {
  begin();
  char *name = name_of(first, true);
  SAME_TEXT(name_of(first, true), name);
  begin();
  CHECK(strcmp(name_of(first, true), name));
  FAILS(try_find(name), SYMBOL_NOT_FOUND, "another process");
}

/* The code of `hidden` is the same in each. */
static Blob with_static(const char *command, const char *tag, int value) {
  const char *source = "static volatile int value = %d; static int hidden(void) { return value; }"
                       "void *pointer_%s(void) { return hidden; }";
  return compile(command, format(source, value, tag));
}

static void *pointer(const char *tag) { return ((void *(*)(void))find(format("pointer_%s", tag)))(); }
static int call_named(const char *name) { return ((int (*)(void))find(name))(); }

TEST(static_functions_have_the_same_names_in_any_order_and_go_with_their_module) {
  Blob a = with_static("gcc -c -x c", "a", 1), b = with_static("gcc -c -x c", "b", 2);
  begin();
  add("a", a), add("b", b);
  char *in_a = name_of(pointer("a"), false), *in_b = name_of(pointer("b"), false);
  SAME_TEXT(name_of(lookup("pointer_a"), false), "pointer_a");

  begin();
  add("other", C(int other(void) { return 0; })), lookup("other");
  OK(jitney_module_link(add("renamed", b)));
  jitney_module *module = add("a", a);
  FAILS(try_find(in_a), SYMBOL_NOT_FOUND, "hidden.");
  OK(jitney_module_link(module));
  CHECK(call_named(in_a) == 1 && call_named(in_b) == 2);

  OK(jitney_registry_register(registry, "registered", (uint64_t)lookup("pointer_a")));
  char *local = name_of((char *)pointer("a") + 1, true);
  OK(jitney_module_remove(module));
  for (const char **name = (const char *[]){in_a, local, "registered", "pointer_a", NULL}; *name; name++)
    FAILS(try_find(*name), SYMBOL_NOT_FOUND, *name);
  EQUAL(call_named(in_b), 2);
}

TEST(namesakes_in_one_object_and_private_modules) {
  Blob a = with_static("gcc -c -x c", "a", 1), b = with_static("gcc -c -x c", "b", 2);
  shell(format("ld -r %s %s -o joined.o", a.path, b.path));
  begin();
  add("joined", read_blob("joined.o"));
  CHECK(call_named(name_of(pointer("a"), false)) == 1 && call_named(name_of(pointer("b"), false)) == 2);
  uint64_t address;
  OK(jitney_module_lookup(add_private(with_static("gcc -c -x c", "a", 3)), "pointer_a", &address));
  CHECK(strlen(name_of((void *)address, false)) > strlen("pointer_a"));
  /* A second copy has variables of its own, so the first one's name will not do. */
  for (int copy = 0; copy < 2; copy++) {
    OK(jitney_module_lookup(add_private(b), "pointer_b", &address));
    name_of((void *)address, copy);
  }
}

#if JITNEY_LLVM
TEST(anonymous_functions_have_the_same_names_with_every_compiler) {
  const char *ir = "define private i32 @0() { ret i32 1 }\n define internal i32 @1() { ret i32 2 }\n"
                   "define private i32 @named() { ret i32 3 }\n define i32 @exported() { ret i32 4 }\n"
                   "@table = constant [4 x i32()*] [i32()* @0, i32()* @1, i32()* @named, i32()* @exported]";
  char *names[4] = {[3] = "exported"};
  for (int way = 0; way < 6; way++) {
    begin();
    jitney_module_options *options;
    OK(jitney_module_options_new(&options));
    OK(jitney_module_options_set_compiler(options, JITNEY_COMPILER_LLVM + way % 3));
    OK(jitney_module_options_set_lazy(options, way / 3));
    OK(jitney_library_add(main_library(), ir, strlen(ir), options, NULL));
    jitney_module_options_free(options);
    void **table = lookup("table");
    for (int i = 0; i < 8; i++) {
      if (!names[i % 4]) names[i] = name_of(table[i], false);
      SAME_TEXT(name_of(table[i % 4], false), names[i % 4]);
      EQUAL(call_named(names[i % 4]), i % 4 + 1);
    }
  }
}
#endif

static void *churn(void *tag) {
  Blob object = with_static("gcc -c -x c", tag, *(char *)tag);
  for (int i = 0; i < 300; i++) {
    jitney_module *module = add(tag, object);
    EQUAL(call_named(name_of(pointer(tag), false)), *(char *)tag);
    OK(jitney_registry_register(registry, tag, (uint64_t)pointer(tag)));
    EQUAL(call_named(tag), *(char *)tag);
    OK(jitney_module_remove(module));
  }
  return NULL;
}

TEST(threads_and_a_registry_that_outlives_its_session) {
  begin();
  pthread_t threads[4];
  for (size_t i = 0; i < COUNT(threads); i++) pthread_create(&threads[i], NULL, churn, format("%c", (int)('a' + i)));
  for (size_t i = 0; i < COUNT(threads); i++) pthread_join(threads[i], NULL);
  end_session();
  FAILS(try_find("puts"), INVALID_ARGUMENT, "has ended");
  jitney_registry_free(registry);
}
