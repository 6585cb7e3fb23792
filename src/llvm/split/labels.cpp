// Addresses of labels, as in `goto *table[opcode]`.
//
// Each version of a function has labels of its own, and must never jump to those of another. That holds if their
// addresses go straight to its jumps, or through tables that only it reads: each version then gets its own tables.

#include "split.h"

namespace jitney {

bool has_labels(const Function &function) {
  return any_of(function, [](const BasicBlock &block) { return block.hasAddressTaken(); });
}

SmallVector<Constant *, 0> labels_of(Function &function) {
  SmallVector<Constant *, 0> labels;
  for (BasicBlock &block : function)
    if (block.hasAddressTaken()) labels.push_back(BlockAddress::get(&block));
  return labels;
}

// Says whether no label gets out, and if so adds the function's tables.
bool follow_labels(Body &body, SmallPtrSetImpl<const GlobalValue *> &tables) {
  enum Holds { label, place_in_table };
  SmallVector<std::pair<Value *, Holds>, 0> work;
  auto reach = [&](Value *value, Holds holds) {
    if ((holds == label ? body.labels : body.places).insert(value).second) work.push_back({value, holds});
  };
  for (Constant *address : labels_of(*body.function)) reach(address, label);
  while (!work.empty()) {
    auto [value, holds] = work.pop_back_val();
    if (auto *constant = dyn_cast<Constant>(value)) constant->removeDeadConstantUsers();
    for (User *user : value->users()) {
      auto *instruction = dyn_cast<Instruction>(user);
      auto *table = dyn_cast<GlobalVariable>(user);
      if (instruction && instruction->getFunction() != body.function) return false;
      if (isa<BitCastOperator>(user) || (holds == label && isa<PHINode, SelectInst>(user))) reach(user, holds);
      else if (holds == label && isa<ConstantArray>(user)) reach(user, label);
      else if (holds == label && table && table->hasLocalLinkage()) reach(user, place_in_table);
      else if (holds == place_in_table && isa<GEPOperator>(user)) reach(user, place_in_table);
      else if (holds == place_in_table && isa<LoadInst>(user) && user->getType()->isPointerTy()) reach(user, label);
      else if (!isa<IndirectBrInst>(user)) return false;
    }
  }
  for (Value *place : body.places)
    if (auto *table = dyn_cast<GlobalVariable>(place)) tables.insert(table);
  return true;
}

extern "C" bool jitney_llvm_lets_labels_out(Module *module) {
  SmallPtrSet<const GlobalValue *, 1> tables;
  return any_of(*module, [&](Function &function) {
    Body body{&function, true};
    return !follow_labels(body, tables);
  });
}

} // namespace jitney
