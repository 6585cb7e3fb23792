// Begins a piece, and seals it. `copier.cpp` fills it.

#include "split.h"

#include <llvm-c/Core.h>
#include <llvm/IR/DebugInfoMetadata.h>

namespace jitney {

namespace {

bool refuse(char **message, const Twine &text) {
  *message = LLVMCreateMessage(text.str().c_str());
  return false;
}

} // namespace

bool is_worth_inlining(const Function &function, int64_t &budget, size_t largest) {
  if (function.hasFnAttribute(Attribute::NoInline)) return false;
  size_t size = 0;
  for (const BasicBlock &block : function)
    if (block.hasAddressTaken() || (size += block.size()) > largest) return false;
  return (budget -= size) >= 0;
}

Module *module_like(const Module &module) {
  auto *piece = new Module(module.getModuleIdentifier(), module.getContext());
  piece->setDataLayout(module.getDataLayout());
  piece->setTargetTriple(module.getTargetTriple());
#if LLVM_VERSION_MAJOR == 19
  piece->setIsNewDbgInfoFormat(module.IsNewDbgInfoFormat);
#endif
  return piece;
}

// A compile unit lists all of the module's variables and types, which a piece has no need for.
void copy_metadata(const Module &module, Module &piece, ValueToValueMapTy &copies) {
  for (DICompileUnit *unit : module.debug_compile_units())
    for (Metadata *list : {unit->getRawEnumTypes(), unit->getRawRetainedTypes(), unit->getRawGlobalVariables(),
                           unit->getRawImportedEntities(), unit->getRawMacros()})
      if (list) copies.MD()[list].reset(MDTuple::get(piece.getContext(), {}));
  SmallVector<Module::ModuleFlagEntry, 8> flags;
  module.getModuleFlagsMetadata(flags);
  for (auto &flag : flags)
    if (!isa<MDNode>(flag.Val)) piece.addModuleFlag(flag.Behavior, flag.Key->getString(), flag.Val);
}

// Copying a function makes the list, even if it has no debug information.
void drop_empty_units(Module &piece) {
  if (NamedMDNode *units = piece.getNamedMetadata("llvm.dbg.cu"); units && units->getNumOperands() == 0)
    units->eraseFromParent();
}

// Of the split, this reads only what is not IR. With a predicate, calls go straight to the piece's own bodies, and to
// those elsewhere that it accepts.
void seal(const Split &split, Module &piece, const Predicate *is_in_reach) {
  for (Function *function : to_vector<16>(make_pointer_range(piece))) {
    const Entry *entry = split.entry(function->getName());
    if (!entry) continue;
    Function *body = function->isDeclarationForLinker() ? nullptr : detach_body(*function);
    bool is_alias = entry != &split.entries[entry->function];
    bool may_be_direct = is_in_reach && split.is_known(*entry) && !function->use_empty();
    if (may_be_direct && !body && !is_alias && (*is_in_reach)(entry->function)) {
      body =
          Function::Create(function->getFunctionType(), GlobalValue::ExternalLinkage, body_prefix + entry->name, piece);
      body->setCallingConv(function->getCallingConv());
      body->setAttributes(function->getAttributes());
    }
    make_stub(split, *entry, *function);
    if (may_be_direct && body) function->replaceUsesWithIf(body, is_callee);
  }
}

extern "C" void jitney_llvm_split_seal(const Split *split, Module *piece, const Predicate *is_in_reach) {
  seal(*split, *piece, is_in_reach);
}

// Fails if the value is no instruction of the module, or one that nothing can go in front of.
extern "C" bool jitney_llvm_insert_request(Module *module, Value *before, uint64_t version) {
  auto *instruction = dyn_cast<Instruction>(before);
  if (!instruction || !instruction->getParent() || instruction->getModule() != module) return false;
  if (isa<PHINode>(instruction) || instruction->isEHPad()) return false;
  IRBuilder<> builder(instruction);
  std::string name = std::string(body_prefix) + request_name;
  FunctionCallee request = module->getOrInsertFunction(name, builder.getVoidTy(), builder.getInt64Ty());
  builder.CreateCall(request, builder.getInt64(version))->setDoesNotThrow();
  return true;
}

// Fails with a message for LLVMDisposeMessage if a function does not have the type that its callers expect.
extern "C" bool jitney_llvm_split_check(const Split *split, Module *piece, char **message) {
  for (Function &function : *piece) {
    const Entry *entry = split->entry(function.getName());
    if (entry && !function.isDeclarationForLinker() && signature_of(function) != entry->signature)
      return refuse(message, "function '" + entry->name + "' has the type " + signature_of(function) + " in place of " +
                                 entry->signature);
  }
  return true;
}

// Makes a module that a host wrote use the variables of the split one, and keeps the rest of it to itself.
extern "C" bool jitney_llvm_split_adapt(const Split *split, Module *piece, char **message) {
  for (const char *list : {"llvm.global_ctors", "llvm.global_dtors"})
    if (GlobalVariable *routines = piece->getNamedGlobal(list)) routines->eraseFromParent();
  for (GlobalAlias &alias : make_early_inc_range(piece->aliases())) {
    alias.replaceAllUsesWith(alias.getAliasee());
    alias.eraseFromParent();
  }
  for (GlobalVariable &variable : piece->globals()) {
    auto shared = split->variables.find(variable.getName());
    if (shared == split->variables.end() || (variable.isConstant() && variable.hasLocalLinkage())) continue;
    auto [size, is_thread_local] = shared->second;
    if (variable.isThreadLocal() != is_thread_local ||
        (!variable.isDeclaration() && piece->getDataLayout().getTypeAllocSize(variable.getValueType()) != size))
      return refuse(message,
                    "variable '" + variable.getName() + "' differs from the module's in size or in being thread-local");
    declare_variable(variable, false);
  }
  return true;
}

} // namespace jitney
