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
#include "../interface.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/SmallPtrSet.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/ValueMapper.h>

namespace jitney {

using namespace llvm;

// These names are in `compile/split.rs` too.
constexpr char stub_prefix[] = "jitney.stub.", body_prefix[] = "jitney.body.", absorbed_prefix[] = "jitney.absorbed.";
constexpr char anchor_name[] = "jitney.anchor", request_name[] = "jitney.request", loop_suffix[] = ".loop";

struct Options {
  bool chooses_stubs, is_compiled_whole, is_swappable, keeps_debug_info, finds_constants;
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

// Some bits of a value, and where version 1 has them. This and the next are explained in `compile/llvm/interface.rs`.
struct Fragment {
  uint32_t value, first_bit;
  uint16_t bits;
  enum Meaning : uint8_t { itself, content, label } meaning;
  enum Source : uint8_t { constant, frame_address, in_frame, in_registers, near_site } source;
  int64_t number;
};

struct LoopEntry {
  uint32_t function, block, block_count, value_count;
  const Fragment *fragments;
  size_t fragment_count;
};

// These three are explained in `compile/llvm/interface.rs`.
struct Count {
  uint64_t count;
  uint32_t block, callee;
  uint16_t call;
  enum What : uint8_t { of_block, if_true, if_false, of_callee } what;
};

enum class Role : uint8_t { opaque, inlinable, absorbed, hot, root };

struct Description {
  Role role;
  const Count *counts;
  size_t count_count;
};

struct CallSite {
  // Null once the call is gone.
  WeakVH call;
  uint64_t count;
  // Of an indirect call.
  SmallVector<Count, 0> callees;
};

// What a function's counts come to, in a copy of it.
struct Profile {
  uint64_t entries = 0;
  // Of those that have run.
  SmallVector<uint64_t, 0> blocks;
  SmallVector<CallSite, 0> calls;
};

struct Body {
  Function *function;
  // Nothing is tied to one copy of it, so it may have more than one version.
  bool is_copyable;
  // The values that hold addresses of its labels, and those that point into tables of them.
  SmallPtrSet<Value *, 1> labels = {}, places = {};
};

struct Split {
  Module &module;
  Options options;
  std::vector<Body> bodies = {};
  // The first are those of the bodies, in order.
  std::vector<Entry> entries = {};
  StringMap<uint32_t> entry_indices = {};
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
    // A REPL marks the copies of what it may redefine.
    bool may_be_stale = entry.is_available() && bodies[entry.function].function->hasFnAttribute(Attribute::NoInline);
    return !options.is_swappable && !GlobalValue::isInterposableLinkage(entry.linkage) && !may_be_stale;
  }
};

// How many instructions may come along for the inliner, for each function that is compiled.
constexpr int64_t most_inlined_for_each = 4000;
// In instructions before optimization: the largest that the inliner may want at any call, and at a hot one.
constexpr size_t largest_inlined = 400, largest_inlined_if_hot = 4000;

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

inline bool is_intrinsic(const Value &value, Intrinsic::ID which) {
  auto *call = dyn_cast<CallBase>(&value);
  return call && call->getIntrinsicID() == which;
}

inline bool is_callee(Use &use) {
  auto *call = dyn_cast<CallBase>(use.getUser());
  return call && call->isCallee(&use);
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
bool is_worth_inlining(const Function &function, int64_t &budget, size_t largest = largest_inlined);
void seal(const Split &split, Module &piece, const Predicate *is_in_reach);

// In `copyable.cpp`.
bool has_plain_entry(const Function &function);
bool is_safe_to_copy(const Function &function);
bool follow_labels(Body &body, SmallPtrSetImpl<const GlobalValue *> &tables);
bool has_labels(const Function &function);
SmallVector<Constant *, 0> labels_of(Function &function);

// In `continuation.cpp`.
using Blocks = SmallPtrSet<BasicBlock *, 32>;
// The arguments and then the instructions that have a result, as version 1 numbers them.
SmallVector<Value *, 0> numbered_values(Function &function);
// `on_copied` comes while the copy is still like the original.
void copy_as_continuation(const Split &split, const LoopEntry &entry, Module &piece, ValueToValueMapTy &copies,
                          ValueMaterializer &materializer, function_ref<void()> on_copied);

// In `profile.cpp`. This gives a fresh copy its weights and its entry count.
Profile apply_profile(const Function &original, ValueToValueMapTy &copies, ArrayRef<Count> counts);
// Puts tests for the usual callees in front of an indirect call. `declare` may give null.
void promote_callees(CallSite &site, function_ref<Function *(uint32_t)> declare,
                     function_ref<void(Function &, uint64_t)> on_promoted);
// Tells the passes which counts are hot.
void summarize_profile(Module &piece, MutableArrayRef<uint64_t> blocks);

// In `reentry.cpp`.
void enter_at(BasicBlock &head, IRBuilder<> &at_start, function_ref<Value *(Instruction &)> entering_value);

} // namespace jitney
