// Which functions may have more than one copy.
//
// Much can be tied to one copy of a function: data in front of it, its entries in a stack map, what its inline assembly
// defines, the addresses of its labels. So only what is known to be free of all that is copied.
//
// Labels, as in `goto *table[opcode]`, are allowed if their addresses go straight to the function's jumps, or through tables
// that only it reads. Each version then gets tables of its own, and never jumps into another.

#include "split.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>

namespace jitney {

namespace {

bool begins_with(StringRef text, StringRef prefix) { return text.consume_front(prefix); }

// Instructions, labels that are new in each copy, and the directives that only put bytes among those.
bool is_only_code(StringRef assembly) {
  static constexpr const char *harmless[] = {".align", ".att_syntax", ".balign", ".byte", ".intel_syntax", ".p2align"};
  auto is_in_name = [](char letter) { return isAlnum(letter) || letter == '_' || letter == '.'; };
  while (!(assembly = assembly.ltrim(" \t\r\n;")).empty()) {
    StringRef word = assembly.take_while(is_in_name), rest = assembly.drop_front(word.size()).ltrim(" \t");
    bool is_unique = rest.consume_front("${:uid}") || (!word.empty() && all_of(word, isDigit));
    if (rest.consume_front(":")) {
      if (!is_unique) return false;
      assembly = rest;
    } else if (begins_with(rest, "=") || begins_with(rest, "\"") ||
               (begins_with(word, ".") && !is_contained(harmless, word))) {
      return false;
    } else {
      assembly = assembly.drop_until([](char letter) { return letter == '\n' || letter == ';'; });
    }
  }
  return true;
}

bool is_safe_call(const CallBase &call) {
  if (auto *assembly = dyn_cast<InlineAsm>(call.getCalledOperand())) return is_only_code(assembly->getAsmString());
  StringRef name = call.getCalledOperand()->getName();
  auto families = {"llvm.experimental.stackmap", "llvm.experimental.patchpoint", "llvm.experimental.gc.",
                   "llvm.localescape", "llvm.xray.", "llvm.codeview.", "llvm.instrprof."};
  return !call.getOperandBundle(LLVMContext::OB_deopt) &&
         none_of(families, [&](StringRef family) { return begins_with(name, family); });
}

} // namespace

// Nothing lies in front of it or at its entry, and no table lists it.
bool has_plain_entry(const Function &function) {
  static constexpr const char *harmless[] = {"PGOFuncName", "annotation",     "callback", "dbg",
                                             "prof",        "section_prefix", "srcloc",   "type"};
  SmallVector<std::pair<unsigned, MDNode *>, 2> attachments;
  function.getAllMetadata(attachments);
  auto is_harmless = [&](const std::pair<unsigned, MDNode *> &attachment) {
    return any_of(harmless, [&](StringRef kind) { return function.getContext().getMDKindID(kind) == attachment.first; });
  };
  auto is_instrumentation = [](Attribute attribute) {
    StringRef name = attribute.isStringAttribute() ? attribute.getKindAsString() : "";
    return begins_with(name, "patchable-function") || begins_with(name, "xray-") || name == "function-instrument" ||
           name == "mrecord-mcount" || name == "implicit-section-name";
  };
  StringRef section = function.getSection();
  return (section.empty() || section == ".text" || begins_with(section, ".text.")) && !function.hasPrefixData() &&
         !function.hasPrologueData() && all_of(attachments, is_harmless) &&
         none_of(function.getAttributes().getFnAttrs(), is_instrumentation);
}

// But for its labels.
bool is_safe_to_copy(const Function &function) {
  auto is_safe = [](const Instruction &instruction) {
    auto *call = dyn_cast<CallBase>(&instruction);
    return !call || is_safe_call(*call);
  };
  return has_plain_entry(function) && !function.hasGC() && !function.isPresplitCoroutine() &&
         !function.hasFnAttribute(Attribute::Naked) && all_of(instructions(function), is_safe);
}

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

} // namespace jitney
