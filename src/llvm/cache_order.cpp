// Walks over IR in the order that is kind to the cache.
//
// A large module is tens of megabytes of small linked objects, so reading or freeing it is mostly waiting for memory.
// Whoever built it allocated the instructions one after another, though, so what lies just past one is wanted next.

#include <llvm/IR/Module.h>

using namespace llvm;

static void prefetch(const void *object, uintptr_t distance) {
  __builtin_prefetch(reinterpret_cast<void *>(reinterpret_cast<uintptr_t>(object) + distance));
}

static void prefetch_after(const BasicBlock &block) { prefetch(&block, 1024); }

static void prefetch_after(const Instruction &instruction) {
  constexpr uintptr_t ahead = 2048, line = 64;
  for (uintptr_t distance : {ahead, ahead + line, ahead + 2 * line}) prefetch(&instruction, distance);
}

extern "C" void jitney_llvm_prefetch(Function *function) {
  for (BasicBlock &block : *function) {
    prefetch_after(block);
    for (Instruction &instruction : block) prefetch_after(instruction);
  }
}

extern "C" void jitney_llvm_dispose(Module *module) {
  // A few functions are in the cache anyway.
  bool is_large = module->size() > 8;
  for (Function &function : *module) {
    if (!is_large || function.empty()) continue;
    jitney_llvm_prefetch(&function);
    function.dropAllReferences();
    // glibc merges small free chunks only when a large one is asked for. Now they are still in the cache.
    void *volatile large = malloc(2048);
    free(large);
  }
  delete module;
}
