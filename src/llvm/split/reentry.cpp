// Makes a function begin in the middle.
//
// With phis, and values that cross from block to block, a new edge would break dominance everywhere. So all of those are
// put in variables first. Blocks can then be copied and joined freely, and the first passes bring SSA back.
//
// A nest of loops that is entered from within is no nest any more, and optimizes badly. So what remains of the current
// iteration of each loop around the head is a copy, which ends at the head of that loop, as if it came from outside.

#include "split.h"

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/Transforms/Utils/Cloning.h>

namespace jitney {

namespace {

// In instructions, of all the copies together.
constexpr size_t most_peeled = 2000;

// An invoke's result then has a place to be stored in.
void give_own_successor(InvokeInst &invoke) {
  BasicBlock *next = invoke.getNormalDest(), *own = BasicBlock::Create(invoke.getContext(), "", invoke.getFunction(), next);
  IRBuilder<>(own).CreateBr(next);
  next->replacePhiUsesWith(invoke.getParent(), own);
  invoke.setNormalDest(own);
}

Instruction &place_after(Instruction &value) {
  if (auto *invoke = dyn_cast<InvokeInst>(&value)) return invoke->getNormalDest()->front();
  return isa<PHINode>(value) ? *value.getParent()->getFirstInsertionPt() : *value.getNextNode();
}

// Gives the load that takes its place.
Instruction &demote_phi(PHINode &phi, Value *variable) {
  for (unsigned index = 0; index < phi.getNumIncomingValues(); index++)
    IRBuilder<>(phi.getIncomingBlock(index)->getTerminator()).CreateStore(phi.getIncomingValue(index), variable);
  Instruction *load = IRBuilder<>(&place_after(phi)).CreateLoad(phi.getType(), variable);
  phi.replaceAllUsesWith(load);
  return *load;
}

void demote_value(Instruction &value, Value *variable) {
  for (Use &use : make_early_inc_range(value.uses()))
    if (auto *user = cast<Instruction>(use.getUser()); user->getParent() != value.getParent())
      use.set(IRBuilder<>(user).CreateLoad(value.getType(), variable));
  IRBuilder<>(&place_after(value)).CreateStore(&value, variable);
}

void demote(BasicBlock &head, IRBuilder<> &at_start, function_ref<Value *(Instruction &)> entering_value) {
  auto variable_for = [&](Instruction &value, bool may_be_live) {
    Value *variable = at_start.CreateAlloca(value.getType());
    if (may_be_live) at_start.CreateStore(entering_value(value), variable);
    return variable;
  };
  // Each with what has its value from now on.
  SmallVector<std::pair<Instruction *, Instruction *>, 0> values;
  for (Instruction &value : instructions(*head.getParent()))
    if (value.getParent() != at_start.GetInsertBlock() && !value.use_empty()) values.push_back({&value, &value});
  for (auto [value, _] : values)
    if (auto *invoke = dyn_cast<InvokeInst>(value)) give_own_successor(*invoke);
  for (auto &[value, current] : values)
    if (auto *phi = dyn_cast<PHINode>(value)) current = &demote_phi(*phi, variable_for(*phi, phi->getParent() == &head));
  for (BasicBlock &block : *head.getParent())
    for (PHINode &phi : block.phis()) phi.dropAllReferences();
  for (auto [value, current] : values)
    if (current->isUsedOutsideOfBlock(current->getParent())) demote_value(*current, variable_for(*value, true));
  for (BasicBlock &block : *head.getParent())
    while (isa<PHINode>(block.front())) block.front().eraseFromParent();
}

// Gives the block to begin with.
BasicBlock *peel_loops_around(BasicBlock &head) {
  Function &function = *head.getParent();
  if (has_labels(function)) return &head;
  DominatorTree dominators(function);
  LoopInfo loops(dominators);
  SmallVector<Loop *> around;
  size_t size = 0;
  for (Loop *loop = loops.getLoopFor(&head); loop && size <= most_peeled; loop = loop->getParentLoop()) {
    if (loop->getHeader() == &head) continue;
    for (BasicBlock *block : loop->blocks()) size += block->size();
    if (size <= most_peeled && loop->isSafeToClone()) around.push_back(loop);
  }
  // From the outside in, so that a copy's ways out lead to the copy before it.
  ValueToValueMapTy latest;
  for (Loop *loop : reverse(around)) {
    SmallVector<BasicBlock *, 16> blocks;
    for (BasicBlock *block : loop->getBlocks().drop_front())
      latest[block] = blocks.emplace_back(CloneBasicBlock(block, latest, "", &function));
    remapInstructionsInBlocks(blocks, latest);
    // These promise something about one iteration only.
    for (BasicBlock *block : blocks)
      for (Instruction &instruction : *block) instruction.setMetadata(LLVMContext::MD_noalias, nullptr);
  }
  return around.empty() ? &head : cast<BasicBlock>(latest[&head]);
}

} // namespace

// The builder is at the jump that ends the entry block. `entering_value` gives what a value is when the function begins.
void enter_at(BasicBlock &head, IRBuilder<> &at_start, function_ref<Value *(Instruction &)> entering_value) {
  demote(head, at_start, entering_value);
  at_start.GetInsertBlock()->getTerminator()->setSuccessor(0, peel_loops_around(head));
}

} // namespace jitney
