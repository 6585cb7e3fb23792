// A library of bitcode whose functions other modules inline. It is compiled like any module, and also kept split, so
// that each importer gets a piece with just what it calls.

#include "split.h"

#include <llvm/Linker/Linker.h>
#include <llvm/Transforms/Utils/ModuleUtils.h>

namespace jitney {

// What is inlined elsewhere must still reach the library's own variables and functions, under names that are unique.
// Fails if assembly may know one by its present name, or have its own.
extern "C" bool jitney_llvm_export_locals(Module *module, const char *suffix) {
  SmallVector<GlobalValue *> used;
  for (bool is_compilers : {false, true}) collectUsedGlobalVariables(*module, used, is_compilers);
  if (StringRef(module->getModuleInlineAsm()).contains(':') ||
      any_of(used, [](auto *it) { return it->hasLocalLinkage(); }))
    return false;
  name_definitions(*module);
  for (GlobalValue &global : module->global_values()) {
    auto *function = dyn_cast<Function>(&global);
    if (!global.hasLocalLinkage() || (function && must_be_inlined(*function))) continue;
    global.setName(global.getName() + suffix);
    global.setLinkage(GlobalValue::ExternalLinkage);
    if (auto *object = dyn_cast<GlobalObject>(&global)) object->setComdat(nullptr);
  }
  return true;
}

// A private module may have a name of its own that the library uses too.
static bool would_capture(const Module &module, const GlobalValue &theirs) {
  const GlobalValue *own = theirs.hasLocalLinkage() ? nullptr : module.getNamedValue(theirs.getName());
  return own && !own->isDeclarationForLinker() && !own->hasLocalLinkage() &&
         !(isa<Function>(own) && (own->hasLinkOnceODRLinkage() || own->hasWeakODRLinkage()));
}

// Keeps a reference to the library, however much is inlined.
static void depend_on(Module &module, StringRef name) {
  if (GlobalValue *function = module.getNamedValue(name))
    appendToCompilerUsed(module,
                         new GlobalVariable(module, function->getType(), true, GlobalValue::PrivateLinkage, function));
}

// Consumes a piece in the module's context. Its bodies are there only to be inlined. Errors go to the context's
// handler.
extern "C" void jitney_llvm_import(Module *module, Module *its_piece, bool must_be_linked) {
  std::unique_ptr<Module> piece(its_piece);
  if (any_of(piece->global_values(), [&](GlobalValue &it) { return would_capture(*module, it); })) return;
  for (Function &function : *piece)
    if (must_be_linked && !function.isDeclarationForLinker() && !function.hasLocalLinkage())
      depend_on(*module, function.getName());
  for (GlobalObject &object : piece->global_objects()) {
    if (object.hasLocalLinkage()) continue;
    if (auto *function = dyn_cast<Function>(&object); function && function->isInterposable() && !function->empty())
      function->deleteBody();
    if (!object.isDeclaration()) object.setLinkage(GlobalValue::AvailableExternallyLinkage);
    if (auto *function = dyn_cast<Function>(&object); function && !function->empty())
      function->addFnAttr(imported_attribute);
    object.setVisibility(GlobalValue::DefaultVisibility);
    object.setDSOLocal(false);
    object.setComdat(nullptr);
  }
  if (NamedMDNode *flags = piece->getModuleFlagsMetadata()) flags->eraseFromParent();
  Linker::linkModules(*module, std::move(piece), Linker::LinkOnlyNeeded);
}

} // namespace jitney
