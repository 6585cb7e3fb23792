// Throws through `int relay(int (*)(int), int)` of an object, and catches what that throws, while copies come and go.
// The second argument is who registers unwind tables: jitney, host or nobody.
#include <jitney.hpp>

#include <cstdio>
#include <cstring>
#include <vector>

extern "C" void __register_frame(void *), __deregister_frame(void *);

static int live_tables;

static jitney_error *register_table(void *, uint64_t table, uint64_t table_size, uint64_t, uint64_t code_size) {
  if (!table_size || !code_size) return jitney_error_new("empty");
  live_tables++, __register_frame(reinterpret_cast<void *>(table));
  return nullptr;
}

static void deregister_table(void *, uint64_t table) {
  live_tables--, __deregister_frame(reinterpret_cast<void *>(table));
}

static int raise(int value) {
  if (value % 2) throw value;
  return value;
}

int main(int, char **argv) {
  jitney::SessionOptions settings;
  jitney::check(jitney_session_options_set_unwind_registration(settings.get(), std::strcmp(argv[2], "nobody")));
  if (!std::strcmp(argv[2], "host"))
    jitney::check(jitney_session_options_set_unwind_registrar(settings.get(), register_table, deregister_table, nullptr,
                                                              nullptr));
  jitney::ModuleOptions options;
  jitney::check(jitney_module_options_set_private(options.get(), true));
  jitney::Session session(settings.get());
  std::vector<jitney::Module> modules;
  int sum = 0, lengths = 0;
  for (int round = 0; round < 40; round++) {
    modules.push_back(session.main_library().add_file(argv[1], options.get()));
    if (round % 4 == 3) modules.front().remove(), modules.erase(modules.begin());
    for (jitney::Module module : {modules.front(), modules.back()}) try {
        module.lookup<int(int (*)(int), int)>("relay")(raise, round);
      } catch (int value) {
        sum += value;
      } catch (const std::exception &error) {
        lengths += std::strlen(error.what());
      }
  }
  int before = live_tables;
  session.reset();
  std::printf("%d %d %d %d\n", sum, lengths, before, live_tables);
}
