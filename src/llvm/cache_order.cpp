// Walks over IR in the order that is kind to the cache.
//
// A large module is tens of megabytes of small linked objects, so reading or freeing it is mostly waiting for memory.
// Whoever built it allocated the instructions one after another, though, so what lies just past one is wanted next.

#include <llvm/IR/Module.h>

using namespace llvm;

extern "C" void jitney_llvm_prefetch(Function *function) {
  constexpr uintptr_t ahead = 2048, line = 64;
  for (BasicBlock &block : *function) {
    __builtin_prefetch(reinterpret_cast<void *>(reinterpret_cast<uintptr_t>(&block) + ahead / 2));
    for (Instruction &instruction : block)
      for (uintptr_t offset : {ahead, ahead + line, ahead + 2 * line})
        __builtin_prefetch(reinterpret_cast<void *>(reinterpret_cast<uintptr_t>(&instruction) + offset));
  }
}

extern "C" void jitney_llvm_dispose(Module *module) {
  for (Function &function : *module) {
    if (function.empty()) continue;
    jitney_llvm_prefetch(&function);
    function.dropAllReferences();
    // glibc merges small free chunks only when a large one is asked for. Now they are still in the cache.
    void *volatile large = malloc(2048);
    free(large);
  }
  delete module;
}
