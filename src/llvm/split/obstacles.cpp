// What keeps a running loop from moving to a continuation.

#include "split.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>

namespace jitney {

namespace {

using Values = SetVector<Instruction *>;

Blocks reached_from(BasicBlock &first, bool unwinds) {
  Blocks reached;
  for (SmallVector<BasicBlock *> work{&first}; !work.empty();)
    if (BasicBlock *block = work.pop_back_val(); (unwinds || !block->isEHPad()) && reached.insert(block).second)
      append_range(work, successors(block));
  return reached;
}

bool any_calls(const Blocks &blocks, Intrinsic::ID which) {
  auto calls = [&](Instruction &instruction) { return is_intrinsic(instruction, which); };
  return any_of(blocks, [&](BasicBlock *block) { return any_of(*block, calls); });
}

// Whether version 1 may have made the value that an instruction has at the head.
bool is_old(Instruction &value, BasicBlock &head, DominatorTree &dominators) {
  return value.getParent() == &head ? isa<PHINode>(value) : dominators.dominates(value.getParent(), &head);
}

// Adds whatever hands on a number that one of them holds.
void add_copies(Values &values) {
  for (size_t next = 0; next < values.size(); next++)
    for (User *user : values[next]->users())
      if (isa<PHINode, SelectInst, ExtractValueInst, InsertValueInst, CastInst, FreezeInst>(user) && !user->getType()->isPointerTy())
        values.insert(cast<Instruction>(user));
}

// Optimized IR reuses the number of a type from before the loop, or a selector that was found equal to it.
bool compares_old_type_number(BasicBlock &head, const Blocks &ahead, DominatorTree &dominators) {
  Values numbers, kept;
  for (Instruction &it : instructions(*head.getParent()))
    if (isa<LandingPadInst>(it) || is_intrinsic(it, Intrinsic::eh_typeid_for)) numbers.insert(&it);
  add_copies(numbers);
  for (Instruction *number : numbers)
    if (is_old(*number, head, dominators)) kept.insert(number);
  add_copies(kept);
  for (Instruction *number : kept)
    for (User *user : number->users()) {
      BasicBlock *block = cast<Instruction>(user)->getParent();
      // To come back to a block before the head is to make its values anew.
      bool is_fresh = block == number->getParent() && dominators.properlyDominates(block, &head);
      if (isa<ICmpInst, SwitchInst>(user) && ahead.count(block) && !is_fresh) return true;
    }
  return false;
}

// What a load gives if its variable is stored to only once, as IR that is not optimized keeps a stack pointer.
Value *only_stored(Value *value) {
  auto *load = dyn_cast<LoadInst>(value);
  if (!load || !isa<AllocaInst>(load->getPointerOperand())) return value;
  StoreInst *only = nullptr;
  for (User *user : load->getPointerOperand()->users())
    if (!isa<LoadInst>(user) && (only || !(only = dyn_cast<StoreInst>(user)))) return value;
  return only ? only->getValueOperand() : value;
}

bool takes_stack(Instruction &it) { return isa<AllocaInst>(it) || (isa<CallBase>(it) && !isa<IntrinsicInst>(it)); }

// The continuation's frame is below version 1's variable-length arrays, so their room stays taken after their scope.
bool reuses_old_stack(BasicBlock &head, const Blocks &ahead, DominatorTree &dominators) {
  SmallVector<BasicBlock *> work;
  for (BasicBlock *block : ahead)
    for (Instruction &it : *block) {
      if (!is_intrinsic(it, Intrinsic::stackrestore)) continue;
      auto *saved = dyn_cast<Instruction>(only_stored(it.getOperand(0)));
      if (saved && is_intrinsic(*saved, Intrinsic::stacksave) && !is_old(*saved, head, dominators)) continue;
      if (std::any_of(it.getIterator(), block->end(), takes_stack)) return true;
      append_range(work, successors(block));
      break;
    }
  for (Blocks reached; !work.empty();) {
    BasicBlock *block = work.pop_back_val();
    if (!reached.insert(block).second) continue;
    if (any_of(*block, takes_stack)) return true;
    append_range(work, successors(block));
  }
  return false;
}

StringRef obstacle_to(const Split &split, const LoopEntry &entry) {
  const Body &body = split.bodies[entry.function];
  Function &function = *body.function;
  if (!body.is_copyable) return "something is tied to its one copy";
  if (function.size() != entry.block_count || numbered_values(function).size() != entry.value_count)
    return "LLVM has rewritten its old IR";
  if (split.module.getNamedValue((function.getName() + loop_suffix).str())) return "its loop's name is taken";
  BasicBlock &head = *std::next(function.begin(), entry.block);
  if (head.isEHPad()) return "its loop begins with a landing pad";
  Blocks ahead = reached_from(head, true);
  DominatorTree dominators(function);
  if (any_calls(ahead, Intrinsic::vastart)) return "it calls va_start in or after its loop";
  // A landing pad gets the exception's type as a number, which means something else in each version.
  if (any_calls(reached_from(head, false), Intrinsic::eh_typeid_for) &&
      !reached_from(function.getEntryBlock(), false).count(&head))
    return "its loop is on the way to a catch clause";
  if (compares_old_type_number(head, ahead, dominators)) return "its loop keeps the number of an exception's type";
  if (reuses_old_stack(head, ahead, dominators)) return "the stack of a variable-length array is needed again after its loop";
  // The continuation has tables of its own.
  for (Value *place : body.places)
    if (auto *it = dyn_cast<Instruction>(place); it && it->isUsedOutsideOfBlock(it->getParent()))
      if (dominators.dominates(it, &head)) return "its loop keeps a pointer into a table of labels";
  return "";
}

} // namespace

extern "C" Bytes jitney_llvm_find_obstacle(const Split *split, const LoopEntry *entry) {
  return bytes_of(obstacle_to(*split, *entry));
}

} // namespace jitney
