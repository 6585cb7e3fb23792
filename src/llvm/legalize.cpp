// The last changes to a module before LLVM generates its code. They make that code agree with the baseline compiler's,
// and keep from the code generator the valid IR that it crashes on.

#include "available.h"
#include "tail_calls.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/Transforms/Utils/Local.h>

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

bool branches_on_constant(BasicBlock &block) {
  Instruction *end = block.getTerminator();
  return isa<BranchInst, SwitchInst>(end) && isa<Constant>(end->getOperand(0));
}

// Leaves in a list of constructors or destructors only those that are to run. LLVM crashes on an entry that is all
// zeros, and would take a key that is carried along for a definition.
void prune_list(GlobalVariable *list) {
  auto *entries = list && list->hasInitializer() ? dyn_cast<ConstantArray>(list->getInitializer()) : nullptr;
  if (!entries) return;
  SmallVector<Constant *> kept;
  for (Value *operand : entries->operand_values()) {
    auto *entry = dyn_cast<ConstantStruct>(operand);
    if (!entry || entry->getOperand(1)->isNullValue()) break;
    auto *key = dyn_cast<GlobalValue>(entry->getOperand(2)->stripPointerCasts());
    if (!key || !key->isDeclarationForLinker()) kept.push_back(entry);
  }
  if (kept.size() == entries->getNumOperands()) return;
  // A null function ends the list.
  auto *type = cast<StructType>(entries->getType()->getElementType());
  auto null = [&](unsigned index) { return Constant::getNullValue(type->getElementType(index)); };
  Constant *end = ConstantStruct::get(type, {ConstantInt::get(type->getElementType(0), 65535), null(1), null(2)});
  kept.resize(entries->getNumOperands(), end);
  list->setInitializer(ConstantArray::get(entries->getType(), kept));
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

// The passes need this too.
extern "C" void jitney_llvm_prune_routines(Module *module) {
  for (const char *name : {"llvm.global_ctors", "llvm.global_dtors"}) prune_list(module->getNamedGlobal(name));
}

extern "C" void jitney_llvm_legalize(Module *module, bool is_unoptimized) {
  jitney_llvm_prune_routines(module);
  for (GlobalObject &object : module->global_objects())
    if (jitney::is_available(object) && !object.use_empty()) jitney::carry_along(object);
  for (Function &function : *module) {
    if (function.isDeclarationForLinker()) continue;
    // No pass has done this for a function that is `optnone`.
    for (BasicBlock &block : function)
      if (branches_on_constant(block)) ConstantFoldTerminator(&block);
    if (is_unoptimized) jitney::copy_returns(function);
    if (function.hasPersonalityFn()) for_each(function, trap_empty_resume);
  }
}

// Whether a branch is on a constant, or may be once the questions about what the optimizer knows are answered.
extern "C" bool jitney_llvm_may_branch_on_constants(Module *module) {
  return any_of(*module, [&](Function &function) {
    Intrinsic::ID id = function.getIntrinsicID();
    return id == Intrinsic::is_constant || id == Intrinsic::objectsize || any_of(function, branches_on_constant);
  });
}
