// Counts calls and loop iterations.
//
// Each function and each loop is a *site*, which calls `jitney.count` with its number. First come the functions, and
// then the loops. A call keeps the first version small, and that version runs only until it is hot.

#include "split.h"

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/CFG.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>

namespace jitney {

namespace {

// A site's words, as in `compile/split.rs`.
enum Word { count, due, continuation, words };

// A site that stays hot asks again, after as many again as it has counted but no more than this.
constexpr uint64_t longest_pause = 1 << 20;

void tell(IRBuilder<> &builder, const Teller &teller, Value *question) {
  Type *word = builder.getInt64Ty();
  FunctionType *type = FunctionType::get(builder.getVoidTy(), {word, word, word}, false);
  Value *function = builder.CreateIntToPtr(builder.getInt64(teller.function), pointer_to(type));
  builder.CreateCall(type, function, {builder.getInt64(teller.context), builder.getInt64(teller.unit), question});
}

CallInst *count_at(const Split &split, BasicBlock &block, uint64_t site) {
  IRBuilder<> builder(&block, block.getFirstInsertionPt());
  return builder.CreateCall(split.count, builder.getInt64(site));
}

bool jumps_backwards(Function &function) {
  SmallPtrSet<BasicBlock *, 32> seen;
  return any_of(function, [&](BasicBlock &block) {
    seen.insert(&block);
    return any_of(successors(&block), [&](BasicBlock *next) { return seen.count(next); });
  });
}

} // namespace

void declare_count(Split &split) {
  Type *word = Type::getInt64Ty(split.module.getContext());
  split.count = Function::Create(FunctionType::get(word, word, false), GlobalValue::ExternalLinkage, "jitney.count", split.module);
  split.count->setDoesNotThrow();
}

// It returns the site's continuation, or zero. Threads may lose each other's counts, which only delays a request.
// What is rare is a function of its own, so that the baseline compiler keeps the rest in registers.
void define_count(Split &split) {
  LLVMContext &context = split.module.getContext();
  Function *rarely = Function::Create(split.count->getFunctionType(), GlobalValue::ExternalLinkage, "jitney.count.due", split.module);
  IRBuilder<> builder(BasicBlock::Create(context, "", split.count));
  Type *word = builder.getInt64Ty(), *table = ArrayType::get(word, words * (split.bodies.size() + split.loops.size()));
  auto *counters = cast<GlobalVariable>(split.module.getOrInsertGlobal(counters_name, table));
  counters->setInitializer(Constant::getNullValue(table));

  Value *site, *first_word;
  auto begin = [&](Function *function) {
    site = function->getArg(0);
    first_word = builder.CreateGEP(table, counters, {builder.getInt64(0), builder.CreateMul(site, builder.getInt64(words))});
  };
  auto place = [&](Word which) { return builder.CreateConstGEP1_32(word, first_word, which); };
  auto load = [&](Word which) { return builder.CreateLoad(word, place(which), /*isVolatile=*/true); };
  auto store = [&](Word which, Value *value) { builder.CreateStore(value, place(which), /*isVolatile=*/true); };
  auto return_unless = [&](Value *condition, Value *result) {
    Function *function = builder.GetInsertBlock()->getParent();
    BasicBlock *rest = BasicBlock::Create(context, "", function), *end = BasicBlock::Create(context, "", function);
    builder.CreateCondBr(condition, rest, end);
    IRBuilder<>(end).CreateRet(result);
    builder.SetInsertPoint(rest);
  };
  Value *zero = builder.getInt64(0);

  begin(split.count);
  Value *limit = load(due), *now = builder.CreateAdd(load(count), builder.getInt64(1));
  store(count, now);
  return_unless(builder.CreateICmpUGE(now, limit), zero);
  builder.CreateRet(builder.CreateCall(rarely, site));

  builder.SetInsertPoint(BasicBlock::Create(context, "", rarely));
  begin(rarely);
  Value *target = load(continuation);
  return_unless(builder.CreateIsNull(target), target);
  Value *threshold = builder.CreateSelect(builder.CreateICmpULT(site, builder.getInt64(split.bodies.size())),
                                          builder.getInt64(split.options.call_threshold),
                                          builder.getInt64(split.options.iteration_threshold));
  now = load(count);
  store(due, threshold);
  return_unless(builder.CreateICmpUGE(now, threshold), zero);
  store(due, builder.CreateAdd(now, builder.CreateBinaryIntrinsic(Intrinsic::umin, now, builder.getInt64(longest_pause))));
  tell(builder, split.options.teller, site);
  builder.CreateRet(load(continuation));
}

void add_counters(Split &split, uint32_t index) {
  Body &body = split.bodies[index];
  body.call_counter = count_at(split, body.function->getEntryBlock(), index);
  body.first_loop = split.loops.size();
  if (!jumps_backwards(*body.function)) return;
  DominatorTree dominators(*body.function);
  LoopInfo loops(dominators);
  DenseMap<Loop *, uint32_t> indices{{nullptr, none}};
  for (Loop *loop : loops.getLoopsInPreorder()) {
    uint32_t parent = indices.lookup(loop->getParentLoop());
    indices[loop] = loop->getHeader()->isEHPad() ? parent : split.loops.size();
    if (loop->getHeader()->isEHPad()) continue;
    split.loops.push_back({index, parent, count_at(split, *loop->getHeader(), split.bodies.size() + split.loops.size())});
  }
  body.loop_count = split.loops.size() - body.first_loop;
  add_exits(split, body, dominators);
}

// From a copy of a body. One loop, or `none`, keeps its counter, and so do the loops around that.
void remove_counters(const Split &split, const Body &body, ValueToValueMapTy &copies, uint32_t kept_loop) {
  if (!body.call_counter) return;
  Function &function = *cast<Instruction>(copies[body.call_counter])->getFunction();
  cast<Instruction>(copies[body.call_counter])->eraseFromParent();
  SmallVector<WeakVH> rests;
  // A loop comes after those around it.
  for (uint32_t index = body.first_loop + body.loop_count; index-- > body.first_loop;) {
    const CountedLoop &loop = split.loops[index];
    if (index == kept_loop) {
      kept_loop = loop.parent;
      continue;
    }
    if (loop.exit) {
      auto *exit = cast<BranchInst>(copies[loop.exit]);
      auto *condition = cast<Instruction>(exit->getCondition());
      exit->getSuccessor(0)->removePredecessor(exit->getParent(), /*KeepOneInputPHIs=*/true);
      rests.push_back(exit->getSuccessor(1));
      ReplaceInstWithInst(exit, BranchInst::Create(exit->getSuccessor(1)));
      condition->eraseFromParent();
    }
    auto *counter = cast<Instruction>(copies[loop.counter]);
    counter->replaceAllUsesWith(Constant::getNullValue(counter->getType()));
    counter->eraseFromParent();
  }
  EliminateUnreachableBlocks(function);
  for (Value *rest : rests)
    if (rest) MergeBlockIntoPredecessor(cast<BasicBlock>(rest));
  if (auto *buffer = cast_or_null<Instruction>(copies.lookup(body.buffer)); buffer && buffer->use_empty())
    buffer->eraseFromParent();
}

// Fails if the value is no instruction of the module, or one that nothing can go in front of.
extern "C" bool jitney_llvm_insert_question(Module *module, Value *before, const Teller *teller, uint64_t question) {
  auto *instruction = dyn_cast<Instruction>(before);
  if (!instruction || !instruction->getParent() || instruction->getModule() != module) return false;
  if (isa<PHINode>(instruction) || instruction->isEHPad()) return false;
  IRBuilder<> builder(instruction);
  tell(builder, *teller, builder.getInt64(question));
  return true;
}

} // namespace jitney
