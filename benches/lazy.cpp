// ORC's lazy JIT, which has no C API.
#include <llvm-c/Core.h>
#include <llvm/ExecutionEngine/Orc/LLJIT.h>

using namespace llvm;
using namespace llvm::orc;

extern "C" void *new_lazy_jit() {
  JITTargetMachineBuilder machine = cantFail(JITTargetMachineBuilder::detectHost());
  machine.setCodeGenOptLevel(CodeGenOptLevel::None);
  return cantFail(LLLazyJITBuilder().setJITTargetMachineBuilder(std::move(machine)).create()).release();
}

extern "C" void *add_lazily_and_find(void *lazy_jit, LLVMContextRef context, LLVMModuleRef module, const char *name) {
  auto *jit = static_cast<LLLazyJIT *>(lazy_jit);
  ThreadSafeModule owned{std::unique_ptr<Module>(unwrap(module)), std::unique_ptr<LLVMContext>(unwrap(context))};
  cantFail(jit->addLazyIRModule(std::move(owned)));
  return cantFail(jit->lookup(name)).toPtr<void *>();
}
