// A library of bitcode whose functions other modules inline. It is compiled like any module, and also kept split, so
// that each importer gets a piece with just what it calls.

#include "split.h"

#include <llvm/Linker/Linker.h>

namespace jitney {

// What is inlined elsewhere must still reach the library's own variables and functions, under names that are unique.
extern "C" void jitney_llvm_export_locals(Module *module, const char *suffix) {
  name_definitions(*module);
  for (GlobalValue &global : module->global_values()) {
    auto *function = dyn_cast<Function>(&global);
    if (!global.hasLocalLinkage() || (function && must_be_inlined(*function))) continue;
    global.setName(global.getName() + suffix);
    global.setLinkage(GlobalValue::ExternalLinkage);
    if (auto *object = dyn_cast<GlobalObject>(&global)) object->setComdat(nullptr);
  }
}

// Consumes a piece in the module's context. Its bodies are there only to be inlined. Errors go to the context's
// handler.
extern "C" void jitney_llvm_import(Module *module, Module *piece) {
  for (GlobalObject &object : piece->global_objects()) {
    if (object.hasLocalLinkage()) continue;
    if (auto *function = dyn_cast<Function>(&object); function && function->isInterposable() && !function->empty())
      function->deleteBody();
    if (!object.isDeclaration()) object.setLinkage(GlobalValue::AvailableExternallyLinkage);
    object.setVisibility(GlobalValue::DefaultVisibility);
    object.setDSOLocal(false);
    object.setComdat(nullptr);
  }
  if (NamedMDNode *flags = piece->getModuleFlagsMetadata()) flags->eraseFromParent();
  Linker::linkModules(*module, std::unique_ptr<Module>(piece), Linker::LinkOnlyNeeded);
}

} // namespace jitney
