// Tells LLVM what version 1 has counted.
//
// Version 1 counts a function's entries, its loops' heads, one edge of each branch and the targets of each switch. What
// enters a block leaves it, so one pass in reverse post-order finds the rest. The counts need not add up: they were read
// while the code ran, and a `longjmp` leaves by no edge. Whatever they are, they only steer the passes.
//
// A profile is of the past, and code that has not run yet may be hot later. LLVM would take it for cold, and optimize it
// for size. So each edge gets one more than it has counted, and all counts are scaled up until such code is above zero.

#include "../tail_calls.h"
#include "split.h"

#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/IR/CFG.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/ProfileSummary.h>
#include <llvm/Transforms/Utils/CallPromotionUtils.h>

namespace jitney {

namespace {

constexpr uint64_t count_scale = 256;
// With this, no sum or scaled count overflows.
constexpr uint64_t greatest_count = uint64_t(1) << 40;

uint64_t remainder_of(uint64_t whole, uint64_t part) { return whole - std::min(whole, part); }

MDNode *weights_of(LLVMContext &context, ArrayRef<uint64_t> counts) {
  uint64_t divisor = 1 + (*std::max_element(counts.begin(), counts.end()) >> 31);
  SmallVector<uint32_t> weights;
  for (uint64_t count : counts) weights.push_back(count / divisor + 1);
  return MDBuilder(context).createBranchWeights(weights);
}

struct BlockCounts {
  // Of the block itself, and of its branch's two edges, where version 1 has counted them.
  const Count *counted[3] = {};
  // In the order of their calls.
  SmallVector<const Count *, 0> callees;
  // Through the edges that are known so far.
  uint64_t entered = 0;

  uint64_t total() const { return std::min(counted[0] ? counted[0]->count : entered, greatest_count); }
};

class Annotator {
  DenseMap<const BasicBlock *, BlockCounts> blocks;

  void follow(Instruction &terminator, const BlockCounts &counts) {
    auto *branch = dyn_cast<BranchInst>(&terminator);
    if (branch && branch->isConditional()) {
      unsigned known = counts.counted[Count::if_true] ? 0 : 1;
      const Count *probe = counts.counted[Count::if_true + known];
      uint64_t edges[2];
      edges[known] = probe ? std::min(probe->count, greatest_count) : 0;
      edges[1 - known] = probe ? remainder_of(counts.total(), edges[known]) : 0;
      if (edges[0] + edges[1] > 0) branch->setMetadata(LLVMContext::MD_prof, weights_of(branch->getContext(), edges));
      for (unsigned index : {0, 1}) blocks[branch->getSuccessor(index)].entered += edges[index];
    } else if (branch || isa<InvokeInst>(terminator)) {
      blocks[terminator.getSuccessor(0)].entered += counts.total();
    }
  }

  // A target has counted all its ways in, so this comes when the branches among those are known.
  void weigh_targets(Instruction &terminator) {
    SmallDenseMap<const BasicBlock *, unsigned> edges_to;
    for (BasicBlock *target : successors(&terminator)) edges_to[target]++;
    SmallVector<uint64_t> edges;
    for (BasicBlock *target : successors(&terminator))
      edges.push_back(remainder_of(blocks[target].total(), blocks[target].entered) / edges_to[target]);
    if (edges.size() > 1) terminator.setMetadata(LLVMContext::MD_prof, weights_of(terminator.getContext(), edges));
  }

  void list_calls(BasicBlock &block, ArrayRef<bool> are_indirect, Profile &profile) {
    const BlockCounts &counts = blocks[&block];
    uint32_t position = 0, indirect_calls = 0;
    ArrayRef<const Count *> callees = counts.callees;
    for (Instruction &instruction : block) {
      auto *call = dyn_cast<CallBase>(&instruction);
      if (!call) continue;
      CallSite &site = profile.calls.emplace_back(CallSite{call, counts.total(), {}});
      if (!are_indirect[position++]) continue;
      for (; !callees.empty() && callees.front()->call == indirect_calls; callees = callees.drop_front())
        site.callees.push_back(*callees.front());
      indirect_calls++;
    }
  }

public:
  Profile run(const Function &original, ValueToValueMapTy &copies, ArrayRef<Count> counts) {
    SmallVector<BasicBlock *, 0> all;
    for (const BasicBlock &block : original) all.push_back(cast<BasicBlock>(copies[&block]));
    for (BasicBlock *block : all) blocks[block];
    for (const Count &count : counts)
      if (count.block >= all.size()) continue;
      else if (count.what == Count::of_callee) blocks[all[count.block]].callees.push_back(&count);
      else blocks[all[count.block]].counted[count.what] = &count;

    for (BasicBlock *block : ReversePostOrderTraversal<BasicBlock *>(all.front()))
      follow(*block->getTerminator(), blocks[block]);
    Profile profile;
    profile.entries = blocks[all.front()].total();
    all.front()->getParent()->setEntryCount(std::max<uint64_t>(profile.entries, 1) * count_scale);
    for (const BasicBlock &its : original) {
      BasicBlock &block = *cast<BasicBlock>(copies[&its]);
      if (uint64_t total = blocks[&block].total()) {
        profile.blocks.push_back(total);
        if (isa<SwitchInst, IndirectBrInst>(block.getTerminator())) weigh_targets(*block.getTerminator());
      }
      // In a continuation, an argument may have become a constant.
      SmallVector<bool> are_indirect;
      for (const Instruction &instruction : its)
        if (auto *call = dyn_cast<CallBase>(&instruction)) are_indirect.push_back(call->isIndirectCall());
      list_calls(block, are_indirect, profile);
    }
    return profile;
  }
};

} // namespace

Profile apply_profile(const Function &original, ValueToValueMapTy &copies, ArrayRef<Count> counts) {
  return Annotator().run(original, copies, counts);
}

void promote_callees(CallSite &site, function_ref<Function *(uint32_t)> declare,
                     function_ref<void(Function &, uint64_t)> on_promoted) {
  // Each test must catch this share of the calls that come to it.
  constexpr uint64_t least_share = 4;
  auto &call = cast<CallBase>(*site.call);
  // LLVM does not always make two jumps of what was one.
  if (!call.isIndirectCall() || (isa<CallInst>(call) && is_jump(cast<CallInst>(call)))) return;
  stable_sort(site.callees, [](const Count &a, const Count &b) { return a.count > b.count; });
  uint64_t left = site.count;
  for (const Count &target : site.callees) {
    uint64_t count = std::min(target.count, left);
    if (count == 0 || count * least_share < left) break;
    Function *callee = declare(target.callee);
    if (!callee || callee->getFunctionType() != call.getFunctionType() ||
        callee->getCallingConv() != call.getCallingConv() || !isLegalToPromote(call, callee))
      continue;
    left -= count;
    promoteCallWithIfThenElse(call, callee, weights_of(call.getContext(), {count, left}));
    on_promoted(*callee, count);
  }
}

void summarize_profile(Module &piece, MutableArrayRef<uint64_t> blocks) {
  if (blocks.empty()) return;
  sort(blocks, std::greater<>());
  uint64_t total = 0, covered = 0, least_hot = 0;
  for (uint64_t count : blocks) total = SaturatingAdd(total, count);
  for (uint64_t count : blocks)
    if (covered <= total - total / 100) covered = SaturatingAdd(covered, least_hot = count);
  // LLVM calls hot what makes up 99% of the counts, and cold what is beyond 99.9999%.
  SummaryEntryVector cutoffs{{990000, least_hot * count_scale, 1}, {999999, 0, 1}};
  uint64_t greatest = blocks.front() * count_scale;
  ProfileSummary summary(ProfileSummary::PSK_Instr, cutoffs, SaturatingMultiply(total, count_scale), greatest, greatest,
                         greatest, blocks.size(), piece.size());
  piece.setProfileSummary(summary.getMD(piece.getContext()), ProfileSummary::PSK_Instr);
}

} // namespace jitney
