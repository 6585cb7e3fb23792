// Finds the `tail` calls that can be jumps.
//
// `tail` only says that the callee needs nothing of its caller's frame. An optimizing code generator makes such a call a
// jump if its function does nothing afterwards but return the result, and programs count on that: a state machine of
// functions runs in constant stack. So unoptimized code must make the same jumps.
//
// The optimizer leaves a function one `ret`, so the way from a call to it may lead through branches and phis.

#include "tail_calls.h"

#include <llvm/ADT/DepthFirstIterator.h>
#include <llvm/IR/CFG.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/ValueMapper.h>

using namespace llvm;

namespace {

bool is_marker(const Instruction &instruction) {
  auto *intrinsic = dyn_cast<IntrinsicInst>(&instruction);
  return intrinsic && intrinsic->getType()->isVoidTy() && intrinsic->isAssumeLikeIntrinsic();
}

// Even a pure call ends the way, so a long run of them is not searched once for each.
bool does_nothing(const Instruction &instruction) {
  if (isa<CallInst>(instruction) && !isa<IntrinsicInst>(instruction)) return false;
  return is_marker(instruction) || !(instruction.isTerminator() || isa<AllocaInst>(instruction) ||
                                     instruction.mayHaveSideEffects() || instruction.mayReadFromMemory());
}

// Whether its result is the start of its first operand, in the same registers.
bool keeps_registers(const Instruction &instruction) {
  Type *to = instruction.getType();
  switch (instruction.getOpcode()) {
  case Instruction::Trunc:
  case Instruction::PtrToInt:
    return to->isIntegerTy() && to->getIntegerBitWidth() <= 64;
  case Instruction::IntToPtr:
    return instruction.getOperand(0)->getType()->isIntegerTy(64);
  case Instruction::BitCast:
    return to->isPointerTy() || (to->isVectorTy() && instruction.getOperand(0)->getType()->isVectorTy());
  case Instruction::GetElementPtr:
    return to->isPointerTy() && cast<GetElementPtrInst>(instruction).hasAllZeroIndices();
  case Instruction::ExtractValue:
    return all_of(cast<ExtractValueInst>(instruction).indices(), [](unsigned index) { return index == 0; });
  default:
    return false;
  }
}

// What runs between a call and its function's return.
class WayOut {
  // It also ends the search in an empty loop.
  static constexpr size_t most_blocks = 8;

  CallInst &call;
  // The first is the call's.
  SmallVector<BasicBlock *, 2> blocks;
  ReturnInst *exit = nullptr;

  // What a phi gets on this way. It may have very many edges, so the usual case does not search them.
  Value *incoming(PHINode &phi, BasicBlock *from) {
    bool is_result = call.hasOneUse() && call.user_back() == &phi && phi.getIncomingBlock(*call.use_begin()) == from;
    return is_result ? &call : phi.getIncomingValueForBlock(from);
  }

  Value *through_phis(Value *value) {
    for (size_t index = blocks.size(); index-- > 1;)
      if (auto *phi = dyn_cast<PHINode>(value); phi && phi->getParent() == blocks[index])
        value = incoming(*phi, blocks[index - 1]);
    return value;
  }

  bool is_own_part(InsertValueInst &insertion) {
    Value *part = through_phis(insertion.getInsertedValueOperand());
    auto *extraction = dyn_cast<ExtractValueInst>(part);
    return isa<UndefValue>(part) || (extraction && extraction->getIndices() == insertion.getIndices() &&
                                     through_phis(extraction->getAggregateOperand()) == &call);
  }

  // Whether the registers hold this value when the callee returns.
  bool is_left_by_call(Value *value) {
    for (;;) {
      value = through_phis(value);
      if (value == &call || isa<UndefValue>(value) || value == call.getReturnedArgOperand()) return true;
      auto *step = dyn_cast<Instruction>(value);
      auto *insertion = dyn_cast<InsertValueInst>(value);
      if (insertion ? insertion->getType() != call.getType() || !is_own_part(*insertion)
                    : !step || !keeps_registers(*step))
        return false;
      value = step->getOperand(0);
    }
  }

  // A caller that promises to extend its result needs the same promise of the callee.
  bool keeps_extension() {
    Function &caller = *call.getFunction();
    return all_of(std::array{Attribute::ZExt, Attribute::SExt}, [&](Attribute::AttrKind extension) {
      return !caller.hasRetAttribute(extension) ||
             (call.hasRetAttr(extension) && call.getType() == caller.getReturnType());
    });
  }

public:
  // The call must be reachable, since other code may be defined by itself.
  explicit WayOut(CallInst &call) : call(call), blocks{call.getParent()} {
    for (Instruction *next = call.getNextNode(); blocks.size() <= most_blocks;) {
      if (does_nothing(*next)) next = next->getNextNode();
      else if (isa<BranchInst>(next) && next->getNumSuccessors() == 1)
        next = &blocks.emplace_back(next->getSuccessor(0))->front();
      else {
        exit = dyn_cast<ReturnInst>(next);
        break;
      }
    }
  }

  bool allows_jump() {
    if (!exit || call.getFunction()->getFnAttribute("disable-tail-calls").getValueAsString() == "true") return false;
    return !exit->getReturnValue() || (keeps_extension() && is_left_by_call(exit->getReturnValue()));
  }

  // Ends the call's block with a copy of the rest of the way.
  void copy_return() {
    if (blocks.size() == 1) return;
    Instruction *branch = blocks[0]->getTerminator();
    ValueToValueMapTy copies;
    for (size_t index = 1; index < blocks.size(); index++)
      for (Instruction &instruction : *blocks[index]) {
        if (auto *phi = dyn_cast<PHINode>(&instruction)) {
          Value *value = incoming(*phi, blocks[index - 1]), *copy = copies.lookup(value);
          copies[phi] = copy ? copy : value;
        } else if (!is_marker(instruction) && !isa<BranchInst>(instruction)) {
          IRBuilder<> builder(branch);
          builder.SetCurrentDebugLocation(instruction.getDebugLoc());
          Instruction *copy = builder.Insert(instruction.clone());
          RemapInstruction(copy, copies, RF_IgnoreMissingLocals | RF_NoModuleLevelChanges);
          copies[&instruction] = copy;
        }
      }
    blocks[1]->removePredecessor(blocks[0], /*KeepOneInputPHIs=*/blocks[1]->hasNPredecessorsOrMore(2));
    branch->eraseFromParent();
  }
};

} // namespace

void jitney::copy_returns(Function &function) {
  SmallVector<CallInst *> calls;
  for (BasicBlock *block : depth_first(&function))
    for (Instruction &instruction : *block)
      if (auto *call = dyn_cast<CallInst>(&instruction); call && call->isTailCall() && !isa<IntrinsicInst>(call))
        calls.push_back(call);
  for (CallInst *call : calls)
    if (WayOut way(*call); way.allows_jump()) way.copy_return();
}

bool jitney::is_jump(CallInst &call) {
  return call.isTailCall() && !isa<IntrinsicInst>(call) && WayOut(call).allows_jump();
}
