// Counts calls and loop iterations.
//
// Each function and each loop is a *site*, with three words in one table: first come the functions, and then the loops.
// A site adds to its count, and when that is due makes a call. Threads may lose each other's counts, which only delays
// a request.

#include "split.h"

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/CFG.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>

namespace jitney {

namespace {

// A site's words, as in `compile/split.rs`.
enum Word { count, due, continuation, words };

// A site that stays hot asks again, after as many again as it has counted but no more than this.
constexpr uint64_t longest_pause = 1 << 20;

void emit_upcall(IRBuilder<> &builder, const Upcall &upcall, Value *message) {
  Type *word = builder.getInt64Ty();
  FunctionType *type = FunctionType::get(builder.getVoidTy(), {word, word, word}, false);
  Value *function = builder.CreateIntToPtr(builder.getInt64(upcall.function), pointer_to(type));
  builder.CreateCall(type, function, {builder.getInt64(upcall.context), builder.getInt64(upcall.unit), message});
}

// Splits the block. The place of a word is an instruction, since constants are slow to make and to replace.
Counter count_before(const Split &split, Instruction &next, uint64_t site) {
  BasicBlock *block = next.getParent(), *rest = block->splitBasicBlock(&next);
  BasicBlock *when_due = BasicBlock::Create(block->getContext(), "", block->getParent(), rest);
  block->getTerminator()->eraseFromParent();
  IRBuilder<> builder(block);
  builder.SetCurrentDebugLocation(next.getDebugLoc());
  Type *word = builder.getInt64Ty();
  auto place = [&](Word which) {
    return builder.Insert(GetElementPtrInst::Create(word, split.counters, builder.getInt64(words * site + which)));
  };
  Instruction *first = place(count);
  Value *now = builder.CreateAdd(builder.CreateLoad(word, first, /*isVolatile=*/true), builder.getInt64(1));
  builder.CreateStore(now, first, /*isVolatile=*/true);
  Value *is_early = builder.CreateICmpULT(now, builder.CreateLoad(word, place(due), /*isVolatile=*/true));
  BranchInst *skip = builder.CreateCondBr(is_early, rest, when_due);
  builder.SetInsertPoint(when_due);
  CallInst *call = builder.CreateCall(split.when_due, builder.getInt64(site));
  builder.CreateBr(rest);
  return {first, skip, call};
}

// The variables that begin a function must stay in its first block. A debugger expects the parameters stored there too.
Instruction &after_variables(BasicBlock &entry) {
  Instruction *next = &entry.front();
  for (Instruction &instruction : entry)
    if (auto *variable = dyn_cast<AllocaInst>(&instruction); variable && variable->isStaticAlloca())
      next = instruction.getNextNode();
  while (isa<DbgInfoIntrinsic>(next) || (isa<StoreInst>(next) && !next->getDebugLoc())) next = next->getNextNode();
  return *next;
}

bool jumps_backwards(Function &function) {
  SmallPtrSet<BasicBlock *, 32> seen;
  return any_of(function, [&](BasicBlock &block) {
    seen.insert(&block);
    return any_of(successors(&block), [&](BasicBlock *next) { return seen.count(next); });
  });
}

} // namespace

// The table's size is not known yet, so one word stands for it.
void begin_counters(Split &split) {
  Type *word = Type::getInt64Ty(split.module.getContext());
  split.counters = new GlobalVariable(split.module, word, false, GlobalValue::ExternalLinkage, nullptr);
  split.when_due =
      Function::Create(FunctionType::get(word, word, false), GlobalValue::ExternalLinkage, "jitney.due", split.module);
  split.when_due->setDoesNotThrow();
}

void add_counters(Split &split, uint32_t index) {
  Body &body = split.bodies[index];
  body.first_loop = split.loops.size();
  uint64_t buffer_size = 0;
  if (jumps_backwards(*body.function)) {
    DominatorTree dominators(*body.function);
    LoopInfo loops(dominators);
    DenseMap<Loop *, uint32_t> indices{{nullptr, none}};
    for (Loop *loop : loops.getLoopsInPreorder()) {
      uint32_t parent = indices.lookup(loop->getParentLoop());
      indices[loop] = loop->getHeader()->isEHPad() ? parent : split.loops.size();
      if (!loop->getHeader()->isEHPad()) split.loops.push_back({index, parent, loop->getHeader()});
    }
    body.loop_count = split.loops.size() - body.first_loop;
    buffer_size = plan_exits(body, MutableArrayRef<CountedLoop>(split.loops).slice(body.first_loop), dominators);
  }
  body.counter = count_before(split, after_variables(body.function->getEntryBlock()), index);
  for (uint32_t loop = body.first_loop; loop < split.loops.size(); loop++)
    split.loops[loop].counter =
        count_before(split, *split.loops[loop].head->getFirstInsertionPt(), split.bodies.size() + loop);
  add_exits(body, ArrayRef<CountedLoop>(split.loops).slice(body.first_loop), buffer_size);
}

// Defines the table, and what a site calls when its count is due. That returns the site's continuation, or zero.
void finish_counters(Split &split) {
  LLVMContext &context = split.module.getContext();
  IRBuilder<> builder(BasicBlock::Create(context, "", split.when_due));
  Type *word = builder.getInt64Ty(), *table = ArrayType::get(word, words * (split.bodies.size() + split.loops.size()));
  GlobalVariable *stand_in = split.counters;
  split.counters = new GlobalVariable(split.module, table, false, GlobalValue::ExternalLinkage,
                                      Constant::getNullValue(table), counters_name);
  Constant *start = ConstantExpr::getBitCast(split.counters, stand_in->getType());
  stand_in->replaceAllUsesWith(start);
  stand_in->eraseFromParent();

  Value *site = split.when_due->getArg(0),
        *own = builder.CreateGEP(word, start, builder.CreateMul(site, builder.getInt64(words)));
  auto load = [&](Word which) {
    return builder.CreateLoad(word, builder.CreateConstGEP1_32(word, own, which), /*isVolatile=*/true);
  };
  auto set_due = [&](Value *value) {
    builder.CreateStore(value, builder.CreateConstGEP1_32(word, own, due), /*isVolatile=*/true);
  };
  BasicBlock *end = BasicBlock::Create(context, "", split.when_due);
  auto end_unless = [&](Value *condition) {
    BasicBlock *rest = BasicBlock::Create(context, "", split.when_due, end);
    builder.CreateCondBr(condition, rest, end);
    builder.SetInsertPoint(rest);
  };
  end_unless(builder.CreateIsNull(load(continuation)));
  Value *now = load(count),
        *threshold = builder.CreateSelect(builder.CreateICmpULT(site, builder.getInt64(split.bodies.size())),
                                          builder.getInt64(split.options.call_threshold),
                                          builder.getInt64(split.options.iteration_threshold));
  set_due(threshold);
  end_unless(builder.CreateICmpUGE(now, threshold));
  set_due(builder.CreateAdd(now, builder.CreateBinaryIntrinsic(Intrinsic::umin, now, builder.getInt64(longest_pause))));
  emit_upcall(builder, split.options.upcall, site);
  builder.CreateBr(end);
  builder.SetInsertPoint(end);
  builder.CreateRet(load(continuation));
}

// From a copy of a body. One loop, or `none`, keeps its exit, and so do the loops around that.
void remove_counters(const Split &split, const Body &body, ValueToValueMapTy &copies, uint32_t kept_loop) {
  if (!body.counter.first) return;
  Function &function = *cast<Instruction>(copies[body.counter.first])->getFunction();
  SmallVector<WeakVH> rests;
  auto remove = [&](const Counter &counter) {
    auto *first = cast<Instruction>(copies[counter.first]);
    BasicBlock *block = first->getParent(), *rest = cast<BranchInst>(copies[counter.skip])->getSuccessor(0);
    while (&block->back() != first) block->back().eraseFromParent();
    first->eraseFromParent();
    IRBuilder<>(block).CreateBr(rest);
    rests.push_back(rest);
  };
  remove(body.counter);
  // A loop comes after those around it.
  for (uint32_t index = body.first_loop + body.loop_count; index-- > body.first_loop;) {
    const CountedLoop &loop = split.loops[index];
    if (index != kept_loop || !loop.can_be_continued) remove(loop.counter);
    if (index == kept_loop) kept_loop = loop.parent;
  }
  EliminateUnreachableBlocks(function);
  for (Value *rest : rests)
    if (rest) MergeBlockIntoPredecessor(cast<BasicBlock>(rest));
  if (auto *buffer = cast_or_null<Instruction>(copies.lookup(body.buffer)); buffer && buffer->use_empty())
    buffer->eraseFromParent();
}

// Fails if the value is no instruction of the module, or one that nothing can go in front of.
extern "C" bool jitney_llvm_insert_upcall(Module *module, Value *before, const Upcall *upcall, uint64_t message) {
  auto *instruction = dyn_cast<Instruction>(before);
  if (!instruction || !instruction->getParent() || instruction->getModule() != module) return false;
  if (isa<PHINode>(instruction) || instruction->isEHPad()) return false;
  IRBuilder<> builder(instruction);
  emit_upcall(builder, *upcall, builder.getInt64(message));
  return true;
}

} // namespace jitney
