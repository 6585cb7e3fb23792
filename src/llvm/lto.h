// See `lto.cpp`.

#pragma once

#include <llvm/IR/Module.h>
#include <llvm/Support/Error.h>

namespace jitney {

inline llvm::Error failure(const llvm::Twine &message) {
  return llvm::make_error<llvm::StringError>(message, llvm::inconvertibleErrorCode());
}

// The cause of a failure goes to the context's handler.
llvm::Error join_modules(llvm::Module &whole, std::unique_ptr<llvm::Module> part);

// Drops the questions that only serve the optimizer. To answer a check with yes would silently turn a defence off.
llvm::Error lower_type_tests(llvm::Module &module);

} // namespace jitney
