// Survives LLVM's fatal errors, such as "Cannot select", and its running out of memory.
//
// LLVM reports those to a handler, and ends the process if that returns. Ours does not return: it jumps out of the
// call. No destructor runs, so the caller must abandon all that the call was working on.
//
// There is one handler for the whole process, and the host may have its own. So ours is in place only during our calls,
// and passes on the errors of other threads. LLVM has no way to ask for the present handler. Its variables are found
// once, by installing ours and seeing which words change.

#include <llvm-c/Core.h>
#include <llvm/Support/ErrorHandling.h>
#include <llvm/Support/PrettyStackTrace.h>

#include <algorithm>
#include <csetjmp>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <link.h>
#include <mutex>
#include <vector>

namespace {

struct Escape {
  std::jmp_buf place;
  char *message;
  size_t capacity;
};

thread_local Escape *escape;

// LLVM's variables that start as zero.
struct Words {
  void **begin = nullptr, **end = nullptr;

  Words() { dl_iterate_phdr(visit, this); }

  static int visit(dl_phdr_info *library, size_t, void *found) {
    // Unlike a function's address, this is never that of a stub in the program.
    auto constant = reinterpret_cast<uintptr_t>(llvm::getBugReportMsg());
    const ElfW(Phdr) *last = nullptr;
    bool is_llvm = false;
    for (const ElfW(Phdr) *it = library->dlpi_phdr; it < library->dlpi_phdr + library->dlpi_phnum; it++)
      if (it->p_type == PT_LOAD) last = it, is_llvm |= constant - library->dlpi_addr - it->p_vaddr < it->p_memsz;
    if (!is_llvm) return 0;
    auto word = [&](size_t offset) {
      return reinterpret_cast<void **>((library->dlpi_addr + last->p_vaddr + offset) & -sizeof(void *));
    };
    static_cast<Words *>(found)->begin = word(last->p_filesz);
    static_cast<Words *>(found)->end = word(last->p_memsz);
    return 1;
  }
};

// One of LLVM's two handlers.
struct Hook {
  void (*install)(llvm::fatal_error_handler_t, void *);
  void (*remove)();
  const char *prefix;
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

  // `before` is a copy of the words from before any hook was put.
  void locate(const Words &words, const std::vector<void *> &before) {
    put(handle, this);
    data = std::find(words.begin, words.end, this);
    handler = std::find(words.begin, words.end, reinterpret_cast<void *>(handle));
    if (data == words.end || handler == words.end) return void(handler = nullptr);
    put(reinterpret_cast<llvm::fatal_error_handler_t>(before[handler - words.begin]), before[data - words.begin]);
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

Hook hooks[] = {{llvm::install_fatal_error_handler, llvm::remove_fatal_error_handler, ""},
                {llvm::install_bad_alloc_error_handler, llvm::remove_bad_alloc_error_handler, "out of memory: "}};
std::mutex mutex;
bool are_located;
size_t calls;

void enter() {
  std::lock_guard<std::mutex> locked(mutex);
  if (!are_located) {
    Words words;
    std::vector<void *> before(words.begin, words.end);
    for (Hook &hook : hooks) hook.locate(words, before);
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
extern "C" bool jitney_llvm_survive(void (*work)(void *), void *context, char *message, size_t capacity) {
  Escape here{{}, message, capacity}, *outer = escape;
  const void *trace = llvm::SavePrettyStackState();
  bool has_entered = false, has_survived = false;
  try {
    enter();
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
