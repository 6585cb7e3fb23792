// Keeps a module from binding to its own definition of a function that the session may preempt.
//
// Weak linkage would stop the inliner too, but would change which of two definitions wins. So the uses go to a
// declaration whose name differs only by the byte that turns mangling off. To every pass it is another function, and
// in the object it is the same symbol.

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
