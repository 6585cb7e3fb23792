// A part of jitney_orc.hpp: has the host's own LLVM generate code for hot functions. SPDX-License-Identifier: Apache-2.0
//
// The object defines those functions and nothing else. All that they refer to is version 1's, and Jitney links them to that.
#ifndef JITNEY_ORC_OPTIMIZER_HPP
#define JITNEY_ORC_OPTIMIZER_HPP

#include "jitney_orc_calls.hpp"

#include <llvm/ADT/StringSet.h>
#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/ExecutionEngine/Orc/CompileUtils.h>
#include <llvm/IR/DebugInfo.h>
#include <llvm/IR/InstrTypes.h>

namespace jitney::lljit {

inline llvm::StringRef symbol_name(const llvm::GlobalValue &global) {
  return llvm::GlobalValue::dropLLVMManglingEscape(global.getName());
}

inline void make_external(llvm::GlobalObject &global) {
  global.setLinkage(llvm::GlobalValue::ExternalLinkage);
  global.setVisibility(llvm::GlobalValue::DefaultVisibility);
  global.setComdat(nullptr);
  global.setSection("");
}

inline llvm::GlobalValue *declare_like(llvm::GlobalValue &global, const llvm::Twine &name) {
  constexpr auto external = llvm::GlobalValue::ExternalLinkage;
  if (auto *type = llvm::dyn_cast<llvm::FunctionType>(global.getValueType()))
    return llvm::Function::Create(type, external, name, global.getParent());
  return new llvm::GlobalVariable(*global.getParent(), global.getValueType(), false, external, nullptr, name);
}

// A function's address stays that of version 1, its stub. Only a call that no other module can take may go to the new body.
inline void refer_to_stub(llvm::Function &function) {
  bool is_final = !function.isWeakForLinker();
  function.replaceUsesWithIf(declare_like(function, "jitney.stub." + symbol_name(function)), [&](llvm::Use &use) {
    auto *call = llvm::dyn_cast<llvm::CallBase>(use.getUser());
    return !(is_final && call && call->isCallee(&use));
  });
}

inline void keep_only(llvm::Module &module, const llvm::StringSet<> &hot) {
  llvm::StripDebugInfo(module);
  for (llvm::GlobalAlias &alias : llvm::make_early_inc_range(module.aliases())) {
    llvm::GlobalValue *declaration = declare_like(alias, "");
    declaration->takeName(&alias);
    alias.replaceAllUsesWith(declaration);
    alias.eraseFromParent();
  }
  for (llvm::GlobalVariable &variable : llvm::make_early_inc_range(module.globals())) {
    if (variable.hasAppendingLinkage()) {
      variable.eraseFromParent();
    } else if (!variable.isDeclaration()) {
      variable.setInitializer(nullptr);
      make_external(variable);
    }
  }
  std::vector<llvm::Function *> kept;
  for (llvm::Function &function : module) {
    // The addresses of its labels are those of version 1.
    bool has_labels = llvm::any_of(function, [](llvm::BasicBlock &block) { return block.hasAddressTaken(); });
    if (hot.count(symbol_name(function)) && !has_labels) {
      kept.push_back(&function);
    } else if (!function.isDeclaration()) {
      function.deleteBody();
      make_external(function);
    }
  }
  // Version 1 may be far away.
  for (llvm::GlobalValue &global : module.global_values()) {
    global.setVisibility(llvm::GlobalValue::DefaultVisibility);
    global.setDSOLocal(false);
  }
  for (llvm::Function *function : kept) {
    refer_to_stub(*function);
    make_external(*function);
    function->setDSOLocal(true);
  }
}

inline llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
compile_functions(llvm::orc::JITTargetMachineBuilder machine, llvm::StringRef bitcode, const llvm::StringSet<> &hot) {
  llvm::LLVMContext context;
  auto module = llvm::parseBitcodeFile({bitcode, "hot code"}, context);
  if (!module) return module.takeError();
  keep_only(**module, hot);
  machine.setRelocationModel(llvm::Reloc::PIC_).setCodeModel(llvm::CodeModel::Small);
  return llvm::orc::ConcurrentIRCompiler(std::move(machine))(**module);
}

// A `Generate`. It runs on a thread of Jitney's.
inline bool generate(void *machine, Bytes bitcode, const Bytes *functions, size_t count, Sink result) {
  llvm::StringSet<> hot;
  for (size_t index = 0; index < count; index++) hot.insert(functions[index].text());
  auto object = compile_functions(*static_cast<llvm::orc::JITTargetMachineBuilder *>(machine), bitcode.text(), hot);
  if (!object) return result.give(llvm::toString(object.takeError())), false;
  return result.give((*object)->getBuffer()), true;
}

} // namespace jitney::lljit

#endif
