// jitney.hpp.
#include "support/test.h"

#include <jitney.hpp>

static int seven() { return 7; }

template <class Work> static jitney_code code_of(Work work) {
  try {
    work();
  } catch (const jitney::Error &error) {
    CHECK(*error.what());
    return error.code();
  }
  return 0;
}

TEST(handles_free_themselves_and_errors_are_thrown) {
  Blob object = C(
      int seven(void), value = 6; void note(const char *);
      int product(void) { return value * seven(); } __attribute__((destructor)) static void end(void) { note("end"); });
  {
    jitney::SessionOptions options;
    jitney::Session first(options.get()), moved = std::move(first);
    jitney::Library library = moved.create_library("other");
    jitney::Module binding = library.define("seven", seven), module = library.add_file(object.path);
    EQUAL(library.lookup<int()>("product")(), 42);
    EQUAL(*module.lookup<const int>("value"), 6);
    EQUAL(code_of([&] { moved.main_library().lookup<int()>("product"); }), JITNEY_ERROR_SYMBOL_NOT_FOUND);
    EQUAL(code_of([&] { binding.remove(); }), JITNEY_ERROR_IN_USE);
    module.remove();
    SAME_TEXT(take_notes(), "end");
    library.add({object.bytes, object.size}).lookup<int()>("product");
  }
  SAME_TEXT(take_notes(), "end");
}

static void raise_error(int value) { throw value; }

TEST(an_engine_is_called_with_values_and_lets_exceptions_through) {
  const char *ir =
      "declare void @raise_error(i32)\n define void @raise(i32 %x) { call void @raise_error(i32 %x)\n ret void }\n"
      "define double @add(double %a, double %b) { %c = fadd double %a, %b\n ret double %c }";
  jitney::EngineOptions options;
  const char *name = "raise_error";
  auto address = reinterpret_cast<uint64_t>(raise_error);
  jitney::check(jitney_engine_options_add_bindings(options.get(), &name, &address, 1));
  jitney::ModuleOptions all;
  jitney::check(jitney_module_options_set_all_entries(all.get(), true));
  jitney::Buffer object = jitney::Session().compile(ir, all.get());
  const double a = 40;
  double sum;
  jitney::Engine(object.bytes(), "add", options.get())(a, 2.0, sum);
  CHECK(sum == 42);
  jitney::Engine raise(ir, "raise", options.get());
  try {
    raise(5);
    CHECK(false);
  } catch (int value) {
    EQUAL(value, 5);
  }
}
