// Survives LLVM's fatal errors, such as "Cannot select", and its running out of memory.
//
// LLVM reports those to a handler, and ends the process if that returns. Ours does not return: it jumps out of the
// call. No destructor runs, so the caller must abandon all that the call was working on. LLVM is built without
// exceptions, so nothing could clean up, and a signal handler or a `fork` would be the host's business.
//
// There is one handler for the whole process, and the host may have its own. So ours is in place only during our calls,
// and passes on the errors of other threads. LLVM has no way to ask for the present handler, but it exports a function
// that does nothing but clear it. What that function stores to is the handler and its data, wherever LLVM keeps them.
// They are only ever read: every change goes through LLVM's own functions.

#include <llvm/Support/ErrorHandling.h>
#include <llvm/Support/PrettyStackTrace.h>

#include <array>
#include <csetjmp>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <exception>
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

#ifdef __aarch64__

// The first two words that a short function clears with `str xzr` or `stp xzr, xzr`, at addresses from `adrp`. Or nulls.
Words cleared_words(void (*function)()) {
  constexpr size_t most_instructions = 32;
  constexpr uint32_t ret = 0xd65f03c0;
  Words words{};
  size_t found = 0;
  uintptr_t known[32] = {};
  auto clear = [&](uintptr_t base, intptr_t offset) {
    if (base && found < words.size()) words[found++] = reinterpret_cast<void **>(base + offset);
  };
  const uint32_t *start = reinterpret_cast<const uint32_t *>(function);
  for (const uint32_t *code = start; code < start + most_instructions && *code != ret; code++) {
    uint32_t bits = *code, offset = bits >> 10 & 0xfff;
    uintptr_t base = known[bits >> 5 & 31];
    intptr_t pages = int32_t((bits >> 5 << 2 | (bits >> 29 & 3)) << 11) >> 11, pair = int32_t(bits << 10) >> 25;
    if ((bits & 0x9f000000) == 0x90000000) known[bits & 31] = (reinterpret_cast<uintptr_t>(code) & ~0xffful) + pages * 4096;
    else if ((bits & 0xffc00000) == 0x91000000) known[bits & 31] = base ? base + offset : 0; // add
    else if ((bits & 0xffc0001f) == 0xf900001f) clear(base, 8 * offset);
    else if ((bits & 0xffc07c1f) == 0xa9007c1f) clear(base, 8 * pair), clear(base, 8 * pair + 8);
  }
  return found == words.size() ? words : Words{};
}

#else

// The first two words that a short function clears with `movq $0, word(%rip)`, or nulls. A general decoder would take a
// millisecond to build its tables, in every process.
Words cleared_words(void (*function)()) {
  constexpr size_t most_bytes = 96, size = 11;
  Words words{};
  size_t found = 0;
  char *start = reinterpret_cast<char *>(function);
  for (char *code = start; code < start + most_bytes && found < words.size(); code++) {
    int32_t distance, value;
    std::memcpy(&distance, code + 3, 4), std::memcpy(&value, code + 7, 4);
    if (std::memcmp(code, "\x48\xc7\x05", 3) == 0 && value == 0)
      words[found++] = reinterpret_cast<void **>(code + size + distance);
  }
  return found == words.size() ? words : Words{};
}

#endif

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

  // Installing ours shows which word is which. If they are not found, ours stays for good.
  void locate() {
    Words words = cleared_words(remove);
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

Hook hooks[] = {{llvm::install_fatal_error_handler, llvm::remove_fatal_error_handler, ""},
                {llvm::install_bad_alloc_error_handler, llvm::remove_bad_alloc_error_handler, "out of memory: "}};
std::mutex mutex;
bool are_located;
size_t calls;

void enter() {
  std::lock_guard<std::mutex> locked(mutex);
  if (!std::exchange(are_located, true))
    for (Hook &hook : hooks) hook.locate();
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
