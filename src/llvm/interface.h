// What C++ needs of `compile/llvm/interface.rs`.

#pragma once

#include <llvm/ADT/StringRef.h>
#include <llvm/IR/Module.h>

namespace jitney {

struct Bytes {
  const char *start;
  size_t size;
};

inline Bytes bytes_of(llvm::StringRef text) { return {text.data(), text.size()}; }

template <class Answer> struct Action {
  Answer (*function)(void *closure);
  void *closure;
  Answer operator()() const { return function(closure); }
};

// In the order that the core numbers them.
inline llvm::SmallVector<llvm::GlobalValue *, 16> numbered_globals(llvm::Module &module) {
  llvm::SmallVector<llvm::GlobalValue *, 16> globals;
  for (llvm::GlobalValue &it : module.globals()) globals.push_back(&it);
  for (llvm::GlobalValue &it : module) globals.push_back(&it);
  for (llvm::GlobalValue &it : module.aliases()) globals.push_back(&it);
  for (llvm::GlobalValue &it : module.ifuncs()) globals.push_back(&it);
  return globals;
}

} // namespace jitney
