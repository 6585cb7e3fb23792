// A module whose functions can be compiled one by one, and more than once.
//
// Before its code is generated, a module is *sealed*. Each function `f` becomes two: a *body* that keeps the name, and
// the declaration of a *stub*, `jitney.stub.f`, which takes over every use. What was local to the module becomes
// external, so that a copy of a body in another object can still reach it. The session keeps those names to the module.
//
// A *piece* is a new module with copies of some bodies. It begins as ordinary IR, in which a function is one value
// again, so that it can be inlined and shown to hosts.
//
// This is C++ because LLVM's C API cannot copy a function.

#pragma once

#include "../available.h"
#include "../tail_calls.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/SmallPtrSet.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/ValueMapper.h>

namespace jitney {

using namespace llvm;

// These names are in `compile/split.rs` too.
constexpr char stub_prefix[] = "jitney.stub.", body_prefix[] = "jitney.body.";
constexpr char anchor_name[] = "jitney.anchor", counters_name[] = "jitney.counters";

constexpr uint32_t none = ~0u;

// How JIT code calls the runtime: `function(context, unit, message)`.
struct Upcall {
  uint64_t function, context, unit;
};

struct Options {
  bool is_compiled_whole, is_swappable, keeps_debug_info, has_counters;
  uint64_t call_threshold, iteration_threshold;
  Upcall upcall;
};

// A name that leads to a stub: a function's own, or an alias.
struct Entry {
  StringRef name;
  uint32_t function, align;
  GlobalValue::LinkageTypes linkage;
  // Of a swappable function, what a replacement must have too.
  std::string signature;

  // Its stub is used only if nothing else defines the name.
  bool is_available() const { return GlobalValue::isAvailableExternallyLinkage(linkage); }
};

// Something that a loop needs in order to go on elsewhere, and its place in the buffer that takes it there.
struct Saved {
  Value *value;
  uint64_t offset;
  enum Form { as_it_is, content, label } form;
};

// The code that counts: from `first` to the branch that skips the call, unless the count is due.
struct Counter {
  Instruction *first;
  BranchInst *skip;
  CallInst *call;
};

struct Body {
  Function *function;
  // It has no label whose address gets out, so it may have more than one version.
  bool is_copyable;
  // The values that hold addresses of its labels, and those that point into tables of them.
  SmallPtrSet<Value *, 1> labels = {}, places = {};
  // It has loops, and a `tail` call that is a jump.
  bool jumps_after_loops = false;
  Counter counter = {};
  uint32_t first_loop = 0, loop_count = 0;
  // The buffer, and what all its loops put there.
  AllocaInst *buffer = nullptr;
  std::vector<Saved> frame = {};
};

struct CountedLoop {
  uint32_t function, parent;
  BasicBlock *head;
  Counter counter = {};
  bool can_be_continued = false;
  std::vector<Saved> live = {};
};

struct Split {
  Module &module;
  Options options;
  std::vector<Body> bodies = {};
  // The first are those of the bodies, in order.
  std::vector<Entry> entries = {};
  StringMap<uint32_t> entry_indices = {};
  std::vector<CountedLoop> loops = {};
  GlobalVariable *counters = nullptr;
  Function *when_due = nullptr;
  // What is copied along with the code that uses it: tables of labels, functions that must be inlined, and the
  // `available_externally` definitions that have no stub.
  SmallPtrSet<const GlobalValue *, 8> companions = {};
  // The names of local functions that the C library has too.
  std::vector<std::string> shadowed_builtins = {};
  // The size of each variable that a replacement shares, and whether it is thread-local.
  StringMap<std::pair<uint64_t, bool>> variables = {};

  // By the name of a function or of its stub.
  const Entry *entry(StringRef name) const {
    name.consume_front(stub_prefix);
    auto found = entry_indices.find(name);
    return found == entry_indices.end() ? nullptr : &entries[found->second];
  }

  // Whether a call may assume what the function does.
  bool is_known(const Entry &entry) const {
    return !options.is_swappable && !GlobalValue::isInterposableLinkage(entry.linkage);
  }
};

// A question about a function, by its index.
struct Predicate {
  bool (*function)(void *context, uint32_t index);
  void *context;
  bool operator()(uint32_t index) const { return function(context, index); }
};

inline PointerType *pointer_to(Type *type) {
#if LLVM_VERSION_MAJOR < 17
  // A context may still have typed pointers.
  return type->getPointerTo();
#else
  return PointerType::get(type->getContext(), 0);
#endif
}

inline bool is_section_bound(const GlobalValue &global) {
  StringRef name = global.getName();
  return global.isDeclaration() && (name.consume_front("__start_") || name.consume_front("__stop_"));
}

// In `prepare.cpp`.
bool must_be_inlined(const Function &function);
Function *detach_body(Function &function);
void make_stub(const Split &split, const Entry &entry, Function &declaration);
void declare_variable(GlobalVariable &variable, bool is_final);
std::string signature_of(const Function &function);

// In `piece.cpp`.
Module *module_like(const Module &module);
void copy_metadata(const Module &module, Module &piece, ValueToValueMapTy &copies);
void drop_empty_units(Module &piece);
void seal(const Split &split, Module &piece, const Predicate *is_in_reach);

// In `labels.cpp`.
bool follow_labels(Body &body, SmallPtrSetImpl<const GlobalValue *> &tables);
bool has_labels(const Function &function);
SmallVector<Constant *, 0> labels_of(Function &function);

// In `counters.cpp`.
void begin_counters(Split &split);
void add_counters(Split &split, uint32_t index);
void finish_counters(Split &split);
void remove_counters(const Split &split, const Body &body, ValueToValueMapTy &copies, uint32_t kept_loop);

// In `continuation.cpp`.
uint64_t plan_exits(Body &body, MutableArrayRef<CountedLoop> loops, DominatorTree &dominators);
void add_exits(Body &body, ArrayRef<CountedLoop> loops, uint64_t buffer_size);
Function *copy_as_continuation(const Split &split, uint32_t loop, Module &piece, ValueToValueMapTy &copies,
                               ValueMaterializer &materializer);

} // namespace jitney
