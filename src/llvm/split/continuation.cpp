// On-stack replacement: a running loop moves to optimized code.
//
// A *continuation* is a copy of a function that begins at the head of one loop. Version 1 calls it with its frame pointer,
// a copy of its registers and the loop's site, and returns its result. Fragments say where among those each value is.
//
// The old frame stays below, so pointers into it stay good. A variable moves out of it only if it is small and
// nothing can point to it, which lets it live in registers.
//
// Version 1 keeps only the values that its own code goes on to use, so any other may be anything. Whatever LLVM could
// make of those is taken out: assumptions, and the questions whose answers have made code dead there.

#include "split.h"

#include <llvm/IR/Dominators.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/Cloning.h>
#include <llvm/Transforms/Utils/PromoteMemToReg.h>

namespace jitney {

namespace {

// In bytes, of the variables that get new room though the old frame has some for them.
constexpr uint64_t largest_renewed = 256, most_renewed = 2048;

// Reads the values of version 1, in the continuation's first block.
class Restorer {
  IRBuilder<> &builder;
  Function &function;
  ArrayRef<Fragment> all;

  Value *pointer(Value *base, int64_t offset, Type *type) {
    return builder.CreateBitCast(builder.CreateConstGEP1_64(builder.getInt8Ty(), base, offset), pointer_to(type));
  }

  Value *load(const Fragment &fragment, Type *type) {
    Value *base = function.getArg(fragment.source - Fragment::in_frame);
    return builder.CreateAlignedLoad(type, pointer(base, fragment.number, type), Align(1));
  }

  Value *read_bits(const Fragment &fragment) {
    Type *type = builder.getIntNTy(fragment.bits);
    if (fragment.source == Fragment::constant) return builder.CreateTrunc(builder.getInt64(fragment.number), type);
    if (fragment.source == Fragment::frame_address) return builder.CreatePtrToInt(in_frame(fragment.number), type);
    return builder.CreateTrunc(load(fragment, builder.getIntNTy(alignTo(fragment.bits, 8))), type);
  }

  // In memory, which the passes see through.
  Value *assemble(ArrayRef<Fragment> fragments, Type *type) {
    Value *room = builder.CreateAlloca(type);
    uint64_t size = function.getParent()->getDataLayout().getTypeAllocSize(type);
    builder.CreateMemSet(room, builder.getInt8(0), size, Align(1));
    for (const Fragment &fragment : fragments) {
      Type *bytes = builder.getIntNTy(alignTo(fragment.first_bit % 8 + fragment.bits, 8));
      Value *place = pointer(builder.CreateBitCast(room, function.getArg(0)->getType()), fragment.first_bit / 8, bytes);
      Value *bits = builder.CreateShl(builder.CreateZExt(read_bits(fragment), bytes), fragment.first_bit % 8);
      builder.CreateAlignedStore(builder.CreateOr(builder.CreateAlignedLoad(bytes, place, Align(1)), bits), place, Align(1));
    }
    return builder.CreateLoad(type, room);
  }

public:
  Restorer(IRBuilder<> &builder, Function &function, ArrayRef<Fragment> all)
      : builder(builder), function(function), all(all) {}

  ArrayRef<Fragment> fragments_of(uint32_t value) const {
    auto rest = all.drop_front(partition_point(all, [&](auto &it) { return it.meaning != it.label && it.value < value; }) - all.begin());
    return rest.take_while([&](auto &it) { return it.meaning != it.label && it.value == value; });
  }

  Value *in_frame(int64_t offset) { return pointer(function.getArg(0), offset, builder.getInt8Ty()); }

  Value *restore(ArrayRef<Fragment> fragments, Type *type) {
    // The value may be dead, and then LLVM must not know that it is null, and take a dead load from it for a mistake.
    static constexpr Fragment unknown_zero{0, 0, 64, Fragment::itself, Fragment::in_registers, 0};
    if (fragments.empty() && !type->isIntOrPtrTy()) return Constant::getNullValue(type);
    if (fragments.size() > 1 || !type->isIntOrPtrTy()) return assemble(fragments, type);
    const Fragment &only = fragments.empty() ? unknown_zero : fragments.front();
    if (only.first_bit != 0) return assemble(fragments, type);
    if (type->isIntegerTy()) return builder.CreateZExtOrTrunc(read_bits(only), type);
    if (only.source == Fragment::frame_address) return builder.CreateBitCast(in_frame(only.number), type);
    return only.source != Fragment::constant && only.bits == 64 ? load(only, type) : builder.CreateIntToPtr(read_bits(only), type);
  }

  // From the address of a block in version 1 to that of its copy.
  Value *translate_label(Value *old, ArrayRef<BasicBlock *> blocks) {
    Value *result = Constant::getNullValue(old->getType());
    for (const Fragment &label : all)
      if (label.meaning == Fragment::label && blocks[label.value]->hasAddressTaken()) {
        Value *own = builder.CreateBitCast(BlockAddress::get(blocks[label.value]), old->getType());
        result = builder.CreateSelect(builder.CreateICmpEQ(old, load(label, old->getType())), own, result);
      }
    return result;
  }
};

// With typed pointers they are behind a cast.
SmallVector<Instruction *, 2> lifetime_markers(Instruction &variable) {
  SmallVector<Instruction *, 2> markers;
  for (User *user : variable.users())
    if (auto *it = cast<Instruction>(user); it->isLifetimeStartOrEnd()) markers.push_back(it);
    else if (isa<BitCastInst>(it)) append_range(markers, lifetime_markers(*it));
  return markers;
}

// Whether a variable has one lifetime that holds all its uses, and is not alive at the head. The search uses up `budget`.
bool is_dead_at(BasicBlock &head, AllocaInst &variable, DominatorTree &dominators, int64_t &budget) {
  auto [markers, start] = std::pair(lifetime_markers(variable), static_cast<Instruction *>(nullptr));
  Blocks ends, reached;
  for (Instruction *marker : markers)
    if (is_intrinsic(*marker, Intrinsic::lifetime_end)) ends.insert(marker->getParent());
    else if (std::exchange(start, marker)) return false;
  auto follows_start = [&](User *user) { return dominators.dominates(start->getParent(), cast<Instruction>(user)->getParent()); };
  if (!start || !all_of(variable.users(), follows_start)) return false;
  if (any_of(markers, [&](Instruction *it) { return it->getParent() == start->getParent() && start->comesBefore(it); }))
    return true;
  for (SmallVector<BasicBlock *> work(successors(start->getParent())); !work.empty();) {
    BasicBlock *block = work.pop_back_val();
    if (block == &head || --budget < 0) return false;
    if (!ends.count(block) && reached.insert(block).second) append_range(work, successors(block));
  }
  return true;
}

// Variables that stay in the old frame may share their room, so no access to one may pass the start of another.
void drop_lifetimes(Instruction &variable, bool may_share) {
  for (Instruction *marker : lifetime_markers(variable)) {
    if (may_share && is_intrinsic(*marker, Intrinsic::lifetime_start))
      IRBuilder<>(marker).CreateFence(AtomicOrdering::SequentiallyConsistent, SyncScope::SingleThread);
    marker->eraseFromParent();
  }
}

// What `llvm.frameaddress` and its kin are in version 1. A frame begins with its caller's, and the return address.
Value *frame_question(CallBase &call, Value *frame) {
  IRBuilder<> builder(&call);
  auto load = [&](Value *from) { return builder.CreateLoad(frame->getType(), builder.CreateBitCast(from, pointer_to(frame->getType()))); };
  uint64_t depth = call.arg_empty() ? 0 : cast<ConstantInt>(call.getArgOperand(0))->getZExtValue();
  while (depth--) frame = load(frame);
  if (is_intrinsic(call, Intrinsic::frameaddress)) return builder.CreateBitCast(frame, call.getType());
  Value *place = builder.CreateConstGEP1_64(builder.getInt8Ty(), frame, 8);
  return builder.CreateBitCast(is_intrinsic(call, Intrinsic::returnaddress) ? load(place) : place, call.getType());
}

// Going back to a stack pointer of the old frame, as at the end of a variable-length array, would free the new one.
void keep_frame(CallBase &restore, IRBuilder<> &at_start) {
  Value *wanted = restore.getOperand(0);
  SmallVector<Type *, 1> overloads(LLVM_VERSION_MAJOR < 18 ? 0 : 1, wanted->getType());
  Value *own = at_start.CreateIntrinsic(Intrinsic::stacksave, overloads, {});
  IRBuilder<> builder(&restore);
  restore.setOperand(0, builder.CreateSelect(builder.CreateICmpULT(wanted, own), wanted, own));
}

// What the function promises of its arguments and of memory does not hold for its continuation.
AttributeList continuation_attributes(const Function &function) {
  AttrBuilder whole(function.getContext());
  for (Attribute attribute : function.getAttributes().getFnAttrs()) {
    auto kept = {Attribute::NoUnwind,     Attribute::UWTable,            Attribute::MinSize,
                 Attribute::StrictFP,     Attribute::NullPointerIsValid, Attribute::OptimizeForSize,
                 Attribute::StackProtect, Attribute::StackProtectStrong, Attribute::StackProtectReq};
    if (attribute.isStringAttribute() || is_contained(kept, attribute.getKindAsEnum())) whole.addAttribute(attribute);
  }
  AttributeSet result = function.getAttributes().getRetAttrs();
  return AttributeList::get(function.getContext(), AttributeSet::get(function.getContext(), whole), result, {});
}

// Turns the copy of a function into its continuation.
class Continuer {
  const Body &body;
  Function &function;
  IRBuilder<> builder;
  Restorer restorer;
  SmallVector<Value *, 0> originals;
  SmallVector<BasicBlock *, 0> blocks;
  // By the copy of each instruction.
  DenseMap<const Value *, uint32_t> numbers;
  // The function's `sret` argument, which the ABI has it return.
  Value *result_pointer = nullptr;

  ArrayRef<Fragment> fragments_of(Instruction &value) {
    auto found = numbers.find(&value);
    return found == numbers.end() ? ArrayRef<Fragment>() : restorer.fragments_of(found->second);
  }

  Value *entering_value(Instruction &value) {
    Value *restored = restorer.restore(fragments_of(value), value.getType());
    bool is_label = numbers.count(&value) && body.labels.count(originals[numbers[&value]]);
    return is_label ? restorer.translate_label(restored, blocks) : restored;
  }

  void replace(Instruction &instruction, Value *with) {
    if (with) instruction.replaceAllUsesWith(with);
    numbers.erase(&instruction);
    instruction.eraseFromParent();
  }

  void renew(AllocaInst &variable, Value *content) {
    variable.removeFromParent();
    builder.Insert(&variable);
    if (!content) return;
    drop_lifetimes(variable, false);
    builder.CreateStore(content, &variable);
  }

  void move_variables(BasicBlock &head) {
    DominatorTree dominators(function);
    int64_t budget = 1000 + 16 * originals.size();
    uint64_t room = most_renewed;
    // Moving one erases its markers, which may be in the same block.
    SmallVector<AllocaInst *, 16> variables;
    for (Instruction &instruction : *blocks.front())
      if (auto *it = dyn_cast<AllocaInst>(&instruction); it && isa<ConstantInt>(it->getArraySize())) variables.push_back(it);
    for (AllocaInst *variable : variables) {
      ArrayRef<Fragment> fragments = fragments_of(*variable);
      Type *type = variable->getAllocatedType();
      bool is_in_frame = fragments.size() == 1 && fragments[0].source == Fragment::frame_address;
      uint64_t size = SaturatingMultiply<uint64_t>(function.getParent()->getDataLayout().getTypeAllocSize(type),
                                                   cast<ConstantInt>(variable->getArraySize())->getLimitedValue());
      if (!fragments.empty() && fragments[0].meaning == Fragment::content) {
        renew(*variable, restorer.restore(fragments, type));
      } else if (size <= std::min(room, largest_renewed) && is_dead_at(head, *variable, dominators, budget)) {
        room -= size;
        renew(*variable, nullptr);
      } else if (is_in_frame && type->isSingleValueType() && !variable->isArrayAllocation() && isAllocaPromotable(variable)) {
        renew(*variable, builder.CreateAlignedLoad(type, entering_value(*variable), Align(1)));
      } else {
        drop_lifetimes(*variable, true);
        replace(*variable, entering_value(*variable));
      }
    }
  }

  void adapt(Instruction &instruction) {
    if (isa<AllocaInst>(instruction)) drop_lifetimes(instruction, false);
    if (isa<ReturnInst>(instruction) && result_pointer) {
      IRBuilder<>(&instruction).CreateRet(result_pointer);
      return replace(instruction, nullptr);
    }
    auto *call = dyn_cast<CallInst>(&instruction);
    if (call && call->isMustTailCall()) call->setTailCallKind(CallInst::TCK_Tail);
    switch (call ? call->getIntrinsicID() : Intrinsic::not_intrinsic) {
    case Intrinsic::assume:
      return replace(*call, nullptr);
    case Intrinsic::is_constant:
    case Intrinsic::objectsize:
      return replace(*call, fragments_of(*call).empty() ? Constant::getNullValue(call->getType()) : entering_value(*call));
    case Intrinsic::frameaddress:
    case Intrinsic::returnaddress:
    case Intrinsic::addressofreturnaddress:
      return replace(*call, frame_question(*call, function.getArg(0)));
    case Intrinsic::stackrestore:
      return keep_frame(*call, builder);
    }
  }

public:
  Continuer(const Body &body, Function &function, ArrayRef<Fragment> fragments)
      : body(body), function(function), builder(BasicBlock::Create(function.getContext(), "", &function)),
        restorer(builder, function, fragments), originals(numbered_values(*body.function)) {}

  void copy(ValueToValueMapTy &copies, ValueMaterializer &materializer) {
    Function &original = *body.function;
    for (Argument &argument : original.args()) {
      copies[&argument] = restorer.restore(restorer.fragments_of(argument.getArgNo()), argument.getType());
      if (argument.hasStructRetAttr()) result_pointer = builder.CreateBitCast(copies[&argument], function.getReturnType());
    }
    SmallVector<ReturnInst *> returns;
    CloneFunctionInto(&function, &original, copies, CloneFunctionChangeType::DifferentModule, returns, "", nullptr,
                      nullptr, &materializer);
    function.setAttributes(continuation_attributes(original));
    for (BasicBlock &block : original) blocks.push_back(cast<BasicBlock>(copies[&block]));
    for (uint32_t number = original.arg_size(); number < originals.size(); number++)
      numbers[copies[originals[number]]] = number;
    builder.SetInsertPoint(builder.CreateBr(blocks.front()));
  }

  void begin_at(uint32_t block) {
    BasicBlock &head = *blocks[block];
    move_variables(head);
    // Adapting one may erase those that follow.
    SmallVector<WeakVH, 0> all;
    for (BasicBlock *its : blocks)
      for (Instruction &instruction : *its) all.emplace_back(&instruction);
    for (Value *instruction : all)
      if (instruction) adapt(cast<Instruction>(*instruction));
    enter_at(head, builder, [&](Instruction &value) { return entering_value(value); });
    EliminateUnreachableBlocks(function);
  }
};

} // namespace

SmallVector<Value *, 0> numbered_values(Function &function) {
  SmallVector<Value *, 0> values(make_pointer_range(function.args()));
  for (Instruction &instruction : instructions(function))
    if (!instruction.getType()->isVoidTy()) values.push_back(&instruction);
  return values;
}

void copy_as_continuation(const Split &split, const LoopEntry &entry, Module &piece, ValueToValueMapTy &copies,
                          ValueMaterializer &materializer, function_ref<void()> on_copied) {
  const Body &body = split.bodies[entry.function];
  Type *pointer = pointer_to(Type::getInt8Ty(piece.getContext()));
  Type *result = body.function->hasStructRetAttr() ? pointer : body.function->getReturnType();
  Function *function = Function::Create(FunctionType::get(result, {pointer, pointer, pointer}, false),
                                        GlobalValue::ExternalLinkage, body.function->getName() + loop_suffix, piece);
  Continuer continuer(body, *function, ArrayRef<Fragment>(entry.fragments, entry.fragment_count));
  continuer.copy(copies, materializer);
  on_copied();
  continuer.begin_at(entry.block);
}

} // namespace jitney
