// The types of `compile/llvm/interface.rs` that C++ needs too.

#pragma once

#include <llvm/ADT/StringRef.h>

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

} // namespace jitney
