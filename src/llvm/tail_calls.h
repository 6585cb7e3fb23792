// See `tail_calls.cpp`.

#pragma once

#include <llvm/IR/Instructions.h>

namespace jitney {

// Of a call that is reachable.
bool is_jump(llvm::CallInst &call);

// Unoptimized, LLVM makes a jump only of a call that is in the block of its `ret`. This gives each one its own.
void copy_returns(llvm::Function &function);

} // namespace jitney
