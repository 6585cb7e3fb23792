// What C++ needs of `src/mcjit/interface.rs`, which says what each function does.

#pragma once

#include "../interface.h"

namespace jitney::mcjit {

struct Engine;

struct Machine {
  Bytes triple, cpu, features;
  uint8_t level;
  bool fuses, has_large_model;
};

enum Segment : uint8_t { read_only, code, data };

struct Extent {
  uint64_t size, align;
};

enum class Resolution : uint8_t { found, added, missing_function, missing_variable, unknown };

struct Host {
  void *context;
  bool has_memory_manager;
  void (*fail)(void *, Bytes message);
  void (*store)(void *, llvm::Module *, Bytes object);
  Resolution (*resolve)(void *, Bytes name, uint64_t *address);
  void (*reserve)(void *, const Extent *per_segment);
  uint8_t *(*allocate)(void *, Segment, Extent);
  void (*finalize)(void *);
  bool (*has_listeners)(void *);
  void (*loaded)(void *, uint64_t key, Bytes object, Bytes placed, Bytes frames);
};

struct Calls {
  Engine *(*create)(const Machine *, const Host *);
  void (*left_to_llvm)(Bytes reason);
  void (*add_module)(Engine *, llvm::Module *, bool verifies, bool is_stored);
  bool (*add_object)(Engine *, llvm::Module *, Bytes object);
  bool (*defines)(Engine *, Bytes name);
  void (*link)(Engine *, bool is_final);
  uint64_t (*find)(Engine *, llvm::Module *, Bytes name);
  void (*dispose)(Engine *);
  void (*collect)();
};

} // namespace jitney::mcjit
