// On-stack replacement: a running loop moves to optimized code.
//
// A *continuation* is a copy of a function that begins at the head of one loop. When a loop's counter returns one, the
// first version puts what is live into a buffer, calls the continuation with that, and returns its result. The old
// frame stays below, so pointers into it stay good. Only the variables that nothing points to are copied out of it,
// which lets them live in registers.
//
// A function that is entered in the middle of a nest of loops optimizes badly. So the continuation of an inner loop
// keeps the exits of the loops around it, and soon leaves for the continuation of one of those.

#include "split.h"

#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Transforms/Utils/Cloning.h>
#include <llvm/Transforms/Utils/PromoteMemToReg.h>
#include <llvm/Transforms/Utils/SSAUpdater.h>

namespace jitney {

namespace {

// Asking for the size of such a type is a fatal error.
bool is_scalable(Type *type) {
#if LLVM_VERSION_MAJOR < 17
  auto *structure = dyn_cast<StructType>(type);
  return isa<ScalableVectorType>(type) || (structure && structure->containsScalableVectorType());
#else
  return type->isScalableTy();
#endif
}

bool is_tied_to_frame(const Instruction &instruction) {
  auto *call = dyn_cast<CallBase>(&instruction);
  if (!call) return false;
  switch (call->getIntrinsicID()) {
  case Intrinsic::vastart:
  case Intrinsic::frameaddress:
  case Intrinsic::returnaddress:
  case Intrinsic::addressofreturnaddress:
  case Intrinsic::localescape:
  case Intrinsic::eh_sjlj_setjmp:
    return true;
  default:
    return call->isMustTailCall() || call->hasFnAttr(Attribute::ReturnsTwice) || call->getType()->isTokenTy();
  }
}

bool is_intrinsic(const Instruction &instruction, Intrinsic::ID which) {
  auto *intrinsic = dyn_cast<IntrinsicInst>(&instruction);
  return intrinsic && intrinsic->getIntrinsicID() == which;
}

std::string continuation_name(const Function &function) { return (function.getName() + ".loop").str(); }

FunctionType *continuation_type(const Function &function) {
  return FunctionType::get(function.getReturnType(), pointer_to(Type::getInt8Ty(function.getContext())), false);
}

// What the function promises of its arguments and of memory does not hold for its continuation.
AttributeList continuation_attributes(const Function &function, bool is_definition) {
  AttrBuilder whole(function.getContext());
  for (Attribute attribute : function.getAttributes().getFnAttrs()) {
    auto kept = {Attribute::NoUnwind,           Attribute::UWTable,        Attribute::MinSize, Attribute::StrictFP,
                 Attribute::NullPointerIsValid, Attribute::OptimizeForSize};
    if (is_definition && (attribute.isStringAttribute() || is_contained(kept, attribute.getKindAsEnum())))
      whole.addAttribute(attribute);
  }
  AttributeSet result = function.getAttributes().getRetAttrs();
  return AttributeList::get(function.getContext(), AttributeSet::get(function.getContext(), whole), result, {});
}

Type *type_in_buffer(const Saved &saved) {
  return saved.form == Saved::content ? cast<AllocaInst>(saved.value)->getAllocatedType() : saved.value->getType();
}

Value *place_in(IRBuilder<> &builder, Value *buffer, const Saved &saved, Type *type) {
  return builder.CreateBitCast(builder.CreateConstGEP1_64(builder.getInt8Ty(), buffer, saved.offset), pointer_to(type));
}

// A label crosses as its number, since the continuation has labels of its own.
Value *translate_label(IRBuilder<> &builder, Value *value, Function &function, bool to_number) {
  Value *result = Constant::getNullValue(value->getType());
  uint64_t index = 0;
  for (Constant *address : labels_of(function)) {
    Value *label = builder.CreateBitCast(address, value->getType());
    Value *number = builder.CreateIntToPtr(builder.getInt64(++index), value->getType());
    result = builder.CreateSelect(builder.CreateICmpEQ(value, to_number ? label : number), to_number ? number : label,
                                  result);
  }
  return result;
}

void save(IRBuilder<> &builder, const Body &body, const Saved &saved) {
  Value *value = saved.value;
  if (saved.form == Saved::content) value = builder.CreateLoad(type_in_buffer(saved), value);
  if (saved.form == Saved::label) value = translate_label(builder, value, *body.function, true);
  builder.CreateAlignedStore(value, place_in(builder, body.buffer, saved, value->getType()), Align(1));
}

Value *restore(IRBuilder<> &builder, Function &continuation, const Saved &saved) {
  Type *type = type_in_buffer(saved);
  Value *value = builder.CreateAlignedLoad(type, place_in(builder, continuation.getArg(0), saved, type), Align(1));
  return saved.form == Saved::label ? translate_label(builder, value, continuation, false) : value;
}

// Lays out the buffer, and keeps the work linear in the size of the function.
class Planner {
  Body &body;
  DominatorTree &dominators;
  int64_t budget;
  DenseMap<BasicBlock *, SmallVector<Instruction *, 0>> used_outside;

  void add(std::vector<Saved> &list, uint64_t &end, Value *value, Saved::Form form) {
    list.push_back({value, end, body.labels.count(value) ? Saved::label : form});
    if (is_scalable(type_in_buffer(list.back()))) return void(budget = -1);
    end += alignTo(body.function->getParent()->getDataLayout().getTypeAllocSize(type_in_buffer(list.back())), 8);
    size = std::max(size, end);
  }

  ArrayRef<Instruction *> exports_of(BasicBlock *block) {
    auto [entry, is_new] = used_outside.try_emplace(block);
    if (!is_new) return entry->second;
    for (Instruction &instruction : *block) {
      auto *variable = dyn_cast<AllocaInst>(&instruction);
      if (!(variable && variable->isStaticAlloca()) && instruction.isUsedOutsideOfBlock(block))
        entry->second.push_back(&instruction);
    }
    return entry->second;
  }

public:
  uint64_t size = 0, frame_size = 0;

  Planner(Body &body, DominatorTree &dominators, size_t instructions)
      : body(body), dominators(dominators), budget(1000 + 2 * instructions) {
    BasicBlock &entry = body.function->getEntryBlock();
    auto is_elsewhere = [&](User *user) {
      return isa<PHINode>(user) || cast<Instruction>(user)->getParent() != &entry;
    };
    for (Argument &argument : body.function->args())
      if (any_of(argument.users(), is_elsewhere)) add(body.frame, frame_size, &argument, Saved::as_it_is);
    for (Instruction &instruction : entry) {
      auto *variable = dyn_cast<AllocaInst>(&instruction);
      if (!variable || !variable->isStaticAlloca() || !variable->isUsedOutsideOfBlock(&entry)) continue;
      bool is_scalar = variable->getAllocatedType()->isSingleValueType() && !variable->isArrayAllocation();
      add(body.frame, frame_size, variable,
          is_scalar && isAllocaPromotable(variable) ? Saved::content : Saved::as_it_is);
    }
  }

  // Whatever is live at the head of a loop is a phi there, or is defined in a block that dominates it.
  bool plan(CountedLoop &loop) {
    BasicBlock *head = loop.head;
    uint64_t end = frame_size;
    for (PHINode &phi : head->phis()) add(loop.live, end, &phi, Saved::as_it_is);
    for (DomTreeNode *node = dominators[head]->getIDom(); node; node = node->getIDom()) {
      ArrayRef<Instruction *> exports = exports_of(node->getBlock());
      if ((budget -= 1 + exports.size()) < 0) return false;
      for (Instruction *value : exports) {
        if (!value->isTerminator() || dominators.dominates(value, head)) add(loop.live, end, value, Saved::as_it_is);
      }
    }
    // The continuation has tables of its own.
    return budget >= 0 && none_of(loop.live, [&](const Saved &saved) { return body.places.count(saved.value); });
  }
};

SmallPtrSet<BasicBlock *, 32> reached_without_unwinding(Function &function) {
  SmallPtrSet<BasicBlock *, 32> reached;
  for (SmallVector<BasicBlock *> work{&function.getEntryBlock()}; !work.empty();)
    if (BasicBlock *block = work.pop_back_val(); !block->isEHPad() && reached.insert(block).second)
      append_range(work, successors(block));
  return reached;
}

// Going back to a stack pointer of the old frame, as at the end of a variable-length array, would free the new one.
void keep_frame(Function &continuation, IRBuilder<> &at_start) {
  for (Instruction &instruction : instructions(continuation)) {
    if (!is_intrinsic(instruction, Intrinsic::stackrestore)) continue;
    Value *wanted = instruction.getOperand(0);
    SmallVector<Type *, 1> overloads(LLVM_VERSION_MAJOR < 18 ? 0 : 1, wanted->getType());
    Value *own = at_start.CreateIntrinsic(Intrinsic::stacksave, overloads, {});
    IRBuilder<> builder(&instruction);
    instruction.setOperand(0, builder.CreateSelect(builder.CreateICmpULT(wanted, own), wanted, own));
  }
}

// Makes the uses of a value see `entering` on the paths that come from the continuation's start.
void merge(Instruction &value, BasicBlock &start, Value *entering) {
  SSAUpdater updater;
  updater.Initialize(value.getType(), value.getName());
  updater.AddAvailableValue(value.getParent(), &value);
  updater.AddAvailableValue(&start, entering);
  for (Use *use : to_vector<8>(make_pointer_range(value.uses())))
    if (isa<PHINode>(use->getUser()) || cast<Instruction>(use->getUser())->getParent() != value.getParent())
      updater.RewriteUse(*use);
}

} // namespace

// Returns the size of the buffer.
uint64_t plan_exits(Body &body, MutableArrayRef<CountedLoop> loops, DominatorTree &dominators) {
  Function &function = *body.function;
  if (function.hasOptNone() || function.getParent()->getNamedValue(continuation_name(function))) return 0;
  size_t instruction_count = 0;
  bool tells_types_apart = false;
  for (Instruction &instruction : instructions(function)) {
    if (is_tied_to_frame(instruction)) return 0;
    tells_types_apart |= is_intrinsic(instruction, Intrinsic::eh_typeid_for);
    if (auto *call = dyn_cast<CallInst>(&instruction); call && dominators.isReachableFromEntry(call->getParent()))
      body.jumps_after_loops |= is_jump(*call);
    instruction_count++;
  }
  // A landing pad gets the exception's type as a number, which means something else in each version.
  auto ordinary = tells_types_apart ? reached_without_unwinding(function) : SmallPtrSet<BasicBlock *, 32>();
  Planner planner(body, dominators, instruction_count);
  for (CountedLoop &loop : loops)
    loop.can_be_continued = (!tells_types_apart || ordinary.count(loop.head)) && planner.plan(loop);
  return planner.size;
}

void add_exits(Body &body, ArrayRef<CountedLoop> loops, uint64_t buffer_size) {
  if (none_of(loops, [](const CountedLoop &loop) { return loop.can_be_continued; })) return;
  Function &function = *body.function;
  IRBuilder<> builder(&function.getEntryBlock().front());
  body.buffer = builder.CreateAlloca(builder.getInt8Ty(), builder.getInt64(buffer_size));
  BasicBlock *leave = BasicBlock::Create(function.getContext(), "", &function);
  builder.SetInsertPoint(leave);
  PHINode *continuation = builder.CreatePHI(builder.getInt64Ty(), loops.size());
  for (const Saved &saved : body.frame) save(builder, body, saved);
  FunctionType *type = continuation_type(function);
  CallInst *result = builder.CreateCall(type, builder.CreateIntToPtr(continuation, pointer_to(type)), body.buffer);
  result->setAttributes(continuation_attributes(function, false));
  result->getType()->isVoidTy() ? builder.CreateRetVoid() : builder.CreateRet(result);

  for (const CountedLoop &loop : loops) {
    if (!loop.can_be_continued) continue;
    CallInst *target = loop.counter.call;
    BasicBlock *saving = BasicBlock::Create(function.getContext(), "", &function, leave);
    target->getNextNode()->eraseFromParent();
    builder.SetInsertPoint(target->getParent());
    builder.CreateCondBr(builder.CreateIsNotNull(target), saving, loop.counter.skip->getSuccessor(0));
    builder.SetInsertPoint(saving);
    for (const Saved &saved : loop.live) save(builder, body, saved);
    builder.CreateBr(leave);
    continuation->addIncoming(target, saving);
  }
}

Function *copy_as_continuation(const Split &split, uint32_t index, Module &piece, ValueToValueMapTy &copies,
                               ValueMaterializer &materializer) {
  const CountedLoop &loop = split.loops[index];
  const Body &body = split.bodies[loop.function];
  Function &original = *body.function;
  Function *function =
      Function::Create(continuation_type(original), GlobalValue::ExternalLinkage, continuation_name(original), piece);
  BasicBlock *start = BasicBlock::Create(piece.getContext(), "", function);
  IRBuilder<> builder(start);
  for (Argument &argument : original.args()) copies[&argument] = UndefValue::get(argument.getType());
  for (const Saved &saved : body.frame)
    if (isa<Argument>(saved.value)) copies[saved.value] = restore(builder, *function, saved);
  SmallVector<ReturnInst *> returns;
  CloneFunctionInto(function, &original, copies, CloneFunctionChangeType::DifferentModule, returns, "", nullptr,
                    nullptr, &materializer);
  function->setCallingConv(CallingConv::C);
  function->setAttributes(continuation_attributes(original, true));

  // These may mark only the function's own variables.
  for (Instruction &instruction : make_early_inc_range(instructions(*function)))
    if (instruction.isLifetimeStartOrEnd()) instruction.eraseFromParent();
  auto renew = [&](Value *variable) {
    auto *copy = cast<Instruction>(copies[variable]);
    copy->removeFromParent();
    return builder.Insert(copy);
  };
  renew(body.buffer);
  for (const Saved &saved : body.frame) {
    if (isa<Argument>(saved.value)) continue;
    Value *restored = restore(builder, *function, saved);
    if (saved.form == Saved::content)
      builder.CreateStore(restored, renew(saved.value));
    else
      copies[saved.value]->replaceAllUsesWith(restored);
  }
  auto *head = cast<BasicBlock>(copies[loop.head]);
  SmallVector<std::pair<Instruction *, Value *>> others;
  for (const Saved &saved : loop.live) {
    auto *copy = cast<Instruction>(copies[saved.value]);
    Value *restored = restore(builder, *function, saved);
    if (copy->getParent() == head)
      cast<PHINode>(copy)->addIncoming(restored, start);
    else
      others.push_back({copy, restored});
  }
  keep_frame(*function, builder);
  builder.CreateBr(head);
  for (auto [value, restored] : others) merge(*value, *start, restored);
  remove_counters(split, body, copies, loop.parent);
  return function;
}

} // namespace jitney
