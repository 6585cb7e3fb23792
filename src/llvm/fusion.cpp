// Fused multiply-add, which LLVM's C API has no way to choose.

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>

using namespace llvm;

// Lets every product be fused with a sum, or none. `llvm.fma` is the program's own demand, and stays.
extern "C" void jitney_llvm_set_fusion(Module *module, bool is_allowed) {
  for (Function &function : *module) {
    if (!is_allowed) function.removeFnAttr("unsafe-fp-math");
    for (Instruction &instruction : make_early_inc_range(instructions(function))) {
      if (!isa<FPMathOperator>(instruction)) continue;
      instruction.setHasAllowContract(is_allowed);
      auto *call = dyn_cast<IntrinsicInst>(&instruction);
      if (is_allowed || !call || call->getIntrinsicID() != Intrinsic::fmuladd) continue;
      IRBuilder<> builder(call);
      builder.setFastMathFlags(call->getFastMathFlags());
      Value *product = builder.CreateFMul(call->getArgOperand(0), call->getArgOperand(1));
      call->replaceAllUsesWith(builder.CreateFAdd(product, call->getArgOperand(2)));
      call->eraseFromParent();
    }
  }
}
