// Survives LLVM's fatal errors, such as "Cannot select", and its running out of memory.
//
// LLVM reports those to a handler, and ends the process if that returns. Ours does not return: it jumps out of the
// call. No destructor runs, so the caller must abandon all that the call was working on.
//
// There is one handler for the whole process, and the host may have its own. So ours is in place only during our calls,
// and passes on the errors of other threads. LLVM has no way to ask for the present handler, but it exports a function
// that does nothing but clear it. What that function stores to is the handler and its data, wherever LLVM keeps them.
// They are only ever read: every change goes through LLVM's own functions.

#include <llvm/Support/ErrorHandling.h>
#include <llvm/Support/PrettyStackTrace.h>

#include <array>
#include <atomic>
#include <csetjmp>
#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>
#include <exception>
#include <link.h>
#include <mutex>
#include <utility>

namespace {

struct Escape {
  std::jmp_buf place;
  char *message;
  size_t capacity;
};

thread_local Escape *escape;

using Words = std::array<void **, 2>;

// Sets the words at fixed addresses that some code stores to, if there are just two. It is in `fatal.rs`.
using FindStores = void (*)(const void *code, size_t size, void ***words);

// Nulls if they are not found. The function goes by name, since its address here could be that of a program's stub.
Words stores_of(const char *function, FindStores find_stores) {
  Words words{};
  Dl_info place;
  void *library = dladdr(llvm::getBugReportMsg(), &place) ? dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
  if (!library) return words;
  void *code = dlsym(library, function), *symbol = nullptr;
  if (code && dladdr1(code, &place, &symbol, RTLD_DL_SYMENT) && symbol)
    find_stores(code, static_cast<ElfW(Sym) *>(symbol)->st_size, words.data());
  dlclose(library);
  return words;
}

// One of LLVM's two handlers.
struct Hook {
  void (*install)(llvm::fatal_error_handler_t, void *);
  void (*remove)();
  const char *remove_symbol, *prefix;
  void **handler = nullptr, **data = nullptr;
  llvm::fatal_error_handler_t hosts = nullptr;
  void *hosts_data = nullptr;

  static void handle(void *self, const char *reason, bool wants_crash) {
    auto &hook = *static_cast<Hook *>(self);
    if (escape) {
      std::snprintf(escape->message, escape->capacity, "%s%s", hook.prefix, reason);
      std::longjmp(escape->place, 1);
    }
    if (hook.hosts) return hook.hosts(hook.hosts_data, reason, wants_crash);
    std::fprintf(stderr, "LLVM ERROR: %s\n", reason);
    // Only the handler of fatal errors may return.
    if (hook.install != llvm::install_fatal_error_handler) std::abort();
  }

  void put(llvm::fatal_error_handler_t function, void *its_data) { remove(), install(function, its_data); }

  // Installing ours shows which word is which. If they are not found, ours stays for good.
  void locate(Words words) {
    if (!words[0]) return put(handle, this);
    void *before[] = {*words[0], *words[1]};
    put(handle, this);
    if (*words[0] == this) std::swap(words[0], words[1]), std::swap(before[0], before[1]);
    if (*words[0] != reinterpret_cast<void *>(handle) || *words[1] != this) return;
    handler = words[0], data = words[1];
    put(reinterpret_cast<llvm::fatal_error_handler_t>(before[0]), before[1]);
  }

  void enter() {
    if (!handler || *data == this) return;
    hosts = reinterpret_cast<llvm::fatal_error_handler_t>(*handler);
    hosts_data = *data;
    put(handle, this);
  }

  // The host may have changed it meanwhile.
  void leave() {
    if (handler && *data == this) put(hosts, hosts_data);
  }
};

Hook hooks[] = {{llvm::install_fatal_error_handler, llvm::remove_fatal_error_handler,
                 "_ZN4llvm26remove_fatal_error_handlerEv", ""},
                {llvm::install_bad_alloc_error_handler, llvm::remove_bad_alloc_error_handler,
                 "_ZN4llvm30remove_bad_alloc_error_handlerEv", "out of memory: "}};
std::mutex mutex;
std::atomic<bool> are_located;
size_t calls;

void enter(FindStores find_stores) {
  // Not under our lock: the loader has one too, which a thread that compiles in a library's constructor holds.
  Words words[2] = {};
  for (int i = 0; i < 2 && !are_located; i++) words[i] = stores_of(hooks[i].remove_symbol, find_stores);
  std::lock_guard<std::mutex> locked(mutex);
  if (!are_located) {
    for (int i = 0; i < 2; i++) hooks[i].locate(words[i]);
    are_located = true;
  }
  calls++;
  for (Hook &hook : hooks) hook.enter();
}

void leave() {
  std::lock_guard<std::mutex> locked(mutex);
  if (--calls == 0)
    for (Hook &hook : hooks) hook.leave();
}

bool attempt(void (*work)(void *), void *context, Escape &here) {
  if (setjmp(here.place)) return false;
  work(context);
  return true;
}

} // namespace

// Calls `work`. If that ends in a fatal error, this writes a message and returns false.
extern "C" bool jitney_llvm_survive(void (*work)(void *), void *context, char *message, size_t capacity,
                                    FindStores find_stores) {
  Escape here{{}, message, capacity}, *outer = escape;
  const void *trace = llvm::SavePrettyStackState();
  bool has_entered = false, has_survived = false;
  try {
    enter(find_stores);
    has_entered = true;
    escape = &here;
    has_survived = attempt(work, context, here);
  } catch (const std::exception &failure) {
    std::snprintf(message, capacity, "out of memory: %s", failure.what());
  }
  escape = outer;
  llvm::RestorePrettyStackState(trace);
  if (has_entered) leave();
  return has_survived;
}
