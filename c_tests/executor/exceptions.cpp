// Exceptions between a C++ host and JIT code.
#include "support/test.h"

#include <stdexcept>
#include <sys/wait.h>
#include <unistd.h>
#include <vector>

extern "C" {
void __register_frame(void *table);
void __deregister_frame(void *table);
const void *_Unwind_Find_FDE(void *pc, void *bases);
}

static void host_throws() { throw std::runtime_error("from the host"); }

static Blob relay(const char *flags, int padding) {
  return compile(format("g++ %s -c -x c++", flags), format(SOURCE(
    extern "C" void note(const char *);
    extern const char padding[%d] = "x";
    namespace { struct Guard { ~Guard() { note("unwound"); } }; }
    extern "C" void relay(void (*callback)()) { Guard guard; callback(); }), padding));
}

static void check_relays(void *function) {
  try {
    reinterpret_cast<void (*)(void (*)())>(function)(host_throws);
  } catch (const std::runtime_error &error) {
    note(error.what());
  }
  SAME_TEXT(take_notes(), "unwound from the host");
}

TEST(an_exception_crosses_small_and_large_modules) {
  for (const char *flags : {"", "-O2 -fPIC", "-mcmodel=large -fno-pic", BY_CPU("-mcmodel=large -fPIC", "-mbranch-protection=standard")}) {
    for (int padding : {2, 1 << 20}) {
      jitney_module *module = add("relay", relay(flags, padding));
      check_relays(lookup("relay"));
      OK(jitney_module_remove(module));
    }
  }
}

TEST(the_host_catches_what_jit_code_throws) {
  add("m", CXX(extern "C" int f() { throw 7; }));
  int caught = 0;
  try {
    reinterpret_cast<int (*)()>(lookup("f"))();
  } catch (int value) {
    caught = value;
  }
  EQUAL(caught, 7);
}

TEST(every_one_of_many_modules_unwinds_after_others_came_and_went) {
  Blob object = relay("", 2);
  std::vector<jitney_module *> modules(10000);
  for (int round = 1; round <= 3; round++) {
    for (size_t i = 0; i < modules.size(); i += round) {
      if (modules[i]) OK(jitney_module_remove(modules[i]));
      OK(jitney_module_link(modules[i] = add_private(object)));
    }
  }
  for (jitney_module *module : modules) {
    uint64_t address;
    OK(jitney_module_lookup(module, "relay", &address));
    check_relays(reinterpret_cast<void *>(address));
  }
}

TEST(memory_that_was_given_back_hides_no_later_unwind_table) {
  OK(jitney_module_link(add_private(relay("", 2))));
  jitney_module *packed = add("relay", relay("", 2));
  char *address = static_cast<char *>(lookup("relay"));
  // After a fork, a slab goes with its last module.
  pid_t child = fork();
  if (child == 0) _exit(0);
  EQUAL(waitpid(child, nullptr, 0), child);
  OK(jitney_module_remove(packed));

  struct {
    uint32_t cie[4], fde[2];
    uint64_t start, size, terminator;
  } table = {{12, 0, 0x01010001, 0}, {20, 20}, reinterpret_cast<uint64_t>(address) - (512 << 10), 1 << 20, 0};
  void *bases[3];
  __register_frame(&table);
  // The first search also looks among the tables that are not sorted yet.
  for (int search = 0; search < 2; search++) CHECK(_Unwind_Find_FDE(address, bases) == table.fde);
  __deregister_frame(&table);
}

TEST(long_functions_unwind_from_their_far_end) {
  Blob object = CXX(extern "C" void note(const char *);
                    namespace { struct Guard { ~Guard() { note("unwound"); } }; }
                    extern "C" void relay(void (*callback)()) { Guard guard; asm(".rept 200000; nop; .endr"); callback(); });
  for (int i = 0; i < 8; i++) {
    uint64_t address;
    OK(jitney_module_lookup(add_private(object), "relay", &address));
    check_relays(reinterpret_cast<void *>(address));
  }
}

#ifdef __x86_64__  // Only there can clang give each block a section.
TEST(a_catch_table_may_name_the_base_of_its_landing_pads) {
  add("m", compile("clang++-22 -O2 -fno-pic -fbasic-block-sections=all -c -x c++",
                   "__attribute__((noinline)) void raise(int n) { if (n) throw n; } volatile int seven = 7;"
                   "extern \"C\" int f() { try { raise(seven); } catch (int n) { return n; } return 0; }"));
  EQUAL(call("f"), 7);
}
#endif
