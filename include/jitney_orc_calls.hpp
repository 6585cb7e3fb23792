// A part of jitney_orc.hpp: the table of functions that it calls Jitney through. SPDX-License-Identifier: Apache-2.0
//
// Hosts have no use for it. src/engine/lljit/interface.rs says what each function does.
#ifndef JITNEY_ORC_CALLS_HPP
#define JITNEY_ORC_CALLS_HPP

#include <llvm/ADT/StringRef.h>
#include <llvm/IR/Module.h>
#include <llvm/Target/TargetMachine.h>

#include <string>

namespace jitney::lljit {

constexpr uint32_t calls_version = 1;

struct Jit;
struct Unit;

struct Bytes {
  const char *start;
  size_t size;

  static Bytes of(llvm::StringRef text) { return {text.data(), text.size()}; }
  llvm::StringRef text() const { return {start, size}; }
};

struct Sink {
  void *context;
  void (*take)(void *, Bytes);

  static Sink into(std::string &text) {
    return {&text, [](void *text, Bytes bytes) { static_cast<std::string *>(text)->assign(bytes.start, bytes.size); }};
  }
  void give(llvm::StringRef text) const { take(context, Bytes::of(text)); }
};

enum class Use : uint8_t { definition, import, weak_import };

using Visit = void (*)(void *, Use, Bytes name, uint64_t address);
using Generate = bool (*)(void *, Bytes bitcode, const Bytes *functions, size_t count, Sink result);

struct Machine {
  Bytes triple, cpu, features;
  uint32_t llvm_major;
  uint8_t level;
  bool fuses;
  llvm::TargetMachine *copy;
  Generate generate;
  void *context;
};

struct Calls {
  Jit *(*create)(const Machine *);
  void (*destroy)(Jit *);
  void (*left_to_llvm)(Bytes reason);
  void (*count_module)(uint64_t nanoseconds, bool is_cached);
  void (*compile)(Jit *, llvm::Module *, Bytes bitcode, Sink object);
  bool (*is_stale)(Jit *, Bytes object);
  Unit *(*lay_out)(Jit *, Bytes object, void *context, Visit);
  void (*link)(Unit *, const uint64_t *imports, size_t count, Sink failure);
  Unit *(*hand_over)(Jit *, Bytes object, Bytes anchor, Sink new_object);
  void (*adopt)(Unit *, uint64_t anchor);
  void (*free)(Unit *);
};

struct Connection {
  // Null if the library is older than this header.
  const Calls *calls;
  // Null in a back end. Its context is a `JITTargetMachineBuilder`.
  Generate generate;
};

} // namespace jitney::lljit

#endif
