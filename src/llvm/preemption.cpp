// Keeps a module from binding to its own definition of what the session may have another of.
//
// For an allocation function, weak linkage would stop the inliner too, but would change which of two definitions wins. So
// the uses go to a declaration whose name differs only by the byte that turns mangling off. To every pass it is another
// function, and in the object it is the same symbol.

#include "available.h"

#include <llvm/IR/Constants.h>
#include <llvm/IR/Module.h>

using namespace llvm;

// An alias, an IFUNC and the address of a label need the definition itself.
static bool needs_definition(const User *user) {
  if (isa<GlobalAlias, GlobalIFunc, BlockAddress>(user)) return true;
  return isa<ConstantExpr>(user) && any_of(user->users(), needs_definition);
}

extern "C" void jitney_llvm_allow_preemption(GlobalValue *own) {
  auto *type = dyn_cast<FunctionType>(own->getValueType());
  if (!type || own->isDeclarationForLinker()) return;
  // Splitting the module would make it external under this name.
  if (own->hasLocalLinkage()) return own->setName(own->getName() + ".local");
  if (own->use_empty() || (own->hasHiddenVisibility() && !own->isWeakForLinker())) return;

  Function *preempting = Function::Create(type, GlobalValue::ExternalLinkage, own->getAddressSpace(),
                                          "\1" + own->getName(), own->getParent());
  if (auto *function = dyn_cast<Function>(own)) preempting->setCallingConv(function->getCallingConv());
  own->replaceUsesWithIf(preempting, [](Use &use) { return !needs_definition(use.getUser()); });
}

// A front end or a pass may have concluded these from a body, and the next one need not be like it.
static void forget_conclusions(Function &function) {
  for (StringRef name : {"alwaysinline", "argmemonly", "inaccessiblememonly", "inaccessiblemem_or_argmemonly", "memory",
                         "nofree", "norecurse", "noreturn", "nosync", "nounwind", "readnone", "readonly", "speculatable",
                         "willreturn", "writeonly"}) {
    Attribute::AttrKind kind = Attribute::getAttrKindFromName(name);
    if (kind != Attribute::None && function.hasFnAttribute(kind)) function.removeFnAttr(kind);
  }
}

// For a REPL. `compile/review.rs` must agree on which definitions become weak.
extern "C" void jitney_llvm_make_interposable(Module *module) {
  for (GlobalValue &global : module->global_values()) {
    auto *function = dyn_cast<Function>(&global);
    // This may be a copy of what is redefined later.
    if (function && jitney::is_available(global) && !function->hasFnAttribute(Attribute::AlwaysInline))
      function->addFnAttr(Attribute::NoInline);

    auto *variable = dyn_cast<GlobalVariable>(&global);
    bool can_be_replaced = variable ? !variable->isConstant() && !variable->isThreadLocal()
                                    : !isa<GlobalIFunc>(global) && global.getValueType()->isFunctionTy();
    bool is_deduplicated = global.hasComdat() && global.getComdat()->getSelectionKind() != Comdat::NoDeduplicate;
    if (!can_be_replaced || is_deduplicated || global.isDeclaration() || !global.hasExternalLinkage() || !global.hasName())
      continue;
    global.setLinkage(GlobalValue::WeakAnyLinkage);
    if (function) forget_conclusions(*function);
  }
}

// For a function that the module's library has already.
extern "C" void jitney_llvm_keep_only_for_inlining(GlobalValue *own) {
  auto *function = dyn_cast<Function>(own);
  if (!function) return;
  function->setLinkage(GlobalValue::AvailableExternallyLinkage);
  function->setComdat(nullptr);
  function->addFnAttr(jitney::imported_attribute);
}
