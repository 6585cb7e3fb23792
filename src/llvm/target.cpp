// Gives a module its target. Parsing a data layout is a tenth of all the work for a small module, and a process nearly
// always has only one, so the first is kept.

#include <llvm/IR/Module.h>

using namespace llvm;

// A null triple leaves that as it is.
extern "C" void jitney_llvm_set_target(Module *module, const char *triple, const char *data_layout) {
#if LLVM_VERSION_MAJOR < 21
  if (triple) module->setTargetTriple(triple);
#else
  if (triple && module->getTargetTriple().str() != triple) module->setTargetTriple(Triple(triple));
#endif
  // It outlives exit handlers.
  static const DataLayout *first = new DataLayout(data_layout);
  if (module->getDataLayoutStr() == data_layout) return;
  if (first->getStringRepresentation() == data_layout) module->setDataLayout(*first);
  else module->setDataLayout(data_layout);
}
