// Whether a module's assembly may take in a file, so that its object depends on more than its IR.
//
// LLVM does not tell which files its assembler opened, so this goes by the text. A directive may be in any case, and
// may be pieced together: by a macro, or in a function by `$`, which stands for an operand or a choice of dialect.

#include <llvm/ADT/StringExtras.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/InstrTypes.h>
#include <llvm/IR/Module.h>

using namespace llvm;

namespace {

// Whether the text begins with one of the directives, or with a part of one and then a `$`.
bool may_begin_inclusion(StringRef text) {
  for (StringRef directive : {".incbin", ".include", ".macro", ".irp"}) {
    size_t same = 0;
    while (same < std::min(text.size(), directive.size()) && toLower(text[same]) == directive[same]) same++;
    if (same == directive.size() || (same > 0 && same < text.size() && text[same] == '$')) return true;
  }
  return false;
}

bool may_include(StringRef assembly) {
  for (size_t dot = assembly.find('.'); dot != StringRef::npos; dot = assembly.find('.', dot + 1))
    if (may_begin_inclusion(assembly.substr(dot))) return true;
  return false;
}

} // namespace

extern "C" bool jitney_llvm_includes_files(const Module *module) {
  if (may_include(module->getModuleInlineAsm())) return true;
  for (const Function &function : *module)
    for (const Instruction &instruction : instructions(function)) {
      auto *call = dyn_cast<CallBase>(&instruction);
      auto *assembly = call ? dyn_cast<InlineAsm>(call->getCalledOperand()) : nullptr;
      if (!assembly) continue;
      if (may_include(assembly->getAsmString())) return true;
      // An operand can be printed as a symbol's bare name.
      for (const Value *operand : call->args())
        if (may_begin_inclusion((operand->stripPointerCasts()->getName() + "$").str())) return true;
    }
  return false;
}
