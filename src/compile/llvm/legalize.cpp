// The last changes to a module before LLVM generates its code. They make that code agree with the baseline compiler's,
// and keep from the code generator the valid IR that it crashes on.

#include "available.h"
#include "tail_calls.h"

#include <llvm/IR/IRBuilder.h>

using namespace llvm;

namespace {

uint64_t member_count(Type *type) {
  return type->isStructTy() ? type->getStructNumElements() : type->isArrayTy() ? type->getArrayNumElements() : 0;
}

// Counts up to three, and any other scalar as three.
uint64_t words_in(Type *type) {
  if (!type->isAggregateType()) return type->isIntOrPtrTy() ? 1 : 3;
  uint64_t words = 0;
  for (Type *member : type->subtypes()) words += words_in(member);
  return std::min<uint64_t>(3, words * (type->isArrayTy() ? std::min<uint64_t>(3, member_count(type)) : 1));
}

// The exception is the first member of a `resume`'s operand, so with none there is nothing to go on with.
void trap_empty_resume(BasicBlock &block) {
  auto *resume = dyn_cast<ResumeInst>(block.getTerminator());
  if (!resume || member_count(resume->getValue()->getType()) > 0) return;
  IRBuilder<> builder(resume);
  builder.CreateIntrinsic(Intrinsic::trap, ArrayRef<Type *>(), ArrayRef<Value *>());
  builder.CreateUnreachable();
  resume->eraseFromParent();
}

} // namespace

// The exception and the selector arrive in two registers. LLVM's verifier lets a landing pad have any type, and its
// passes then crash or never end. Returns a function with such a pad, or null.
extern "C" Function *jitney_llvm_find_odd_landing_pad(Module *module) {
  for (Function &function : *module) {
    if (!function.hasPersonalityFn()) continue;
    // All of a function's pads have one type.
    auto pad = find_if(function, std::mem_fn(&BasicBlock::isLandingPad));
    Type *type = pad == function.end() ? nullptr : pad->getLandingPadInst()->getType();
    if (type && !type->isTokenTy() && words_in(type) != 2) return &function;
  }
  return nullptr;
}

extern "C" void jitney_llvm_legalize(Module *module, bool is_unoptimized) {
  for (GlobalObject &object : module->global_objects())
    if (jitney::is_available(object) && !object.use_empty()) jitney::carry_along(object);
  for (Function &function : *module) {
    if (function.isDeclarationForLinker()) continue;
    if (is_unoptimized) jitney::copy_returns(function);
    if (function.hasPersonalityFn()) for_each(function, trap_empty_resume);
  }
}

// Whether a branch is on a constant, or may be once the questions about what the optimizer knows are answered.
extern "C" bool jitney_llvm_may_branch_on_constants(Module *module) {
  auto is_on_constant = [](BasicBlock &block) {
    Instruction *end = block.getTerminator();
    return isa<BranchInst, SwitchInst>(end) && isa<Constant>(end->getOperand(0));
  };
  return any_of(*module, [&](Function &function) {
    Intrinsic::ID id = function.getIntrinsicID();
    return id == Intrinsic::is_constant || id == Intrinsic::objectsize || any_of(function, is_on_constant);
  });
}
