// Copies bodies out of a split module, and seals the result. The cost depends on what is copied, not on the module.

#include "split.h"

#include <llvm-c/Core.h>
#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/Transforms/Utils/Cloning.h>

namespace jitney {

struct Selection {
  const uint32_t *functions;
  size_t function_count;
  // The loop to make a continuation of, or null.
  const LoopEntry *loop;
  // A first version has no use for what only an optimizer looks into.
  bool is_first_version;
  Predicate may_inline;
};

namespace {

// In instructions before optimization, and in bytes.
constexpr size_t largest_inlined = 400, largest_visible_constant = 4096;

bool means_the_same_anywhere(const Value *constant) {
  if (auto *global = dyn_cast<GlobalValue>(constant)) return !is_section_bound(*global);
  return !isa<BlockAddress>(constant) && all_of(cast<Constant>(constant)->operand_values(), means_the_same_anywhere);
}

// Declares each global when a copied body first refers to it.
class Copier final : ValueMaterializer {
  const Split &split;
  const Selection &selection;
  Module &piece;
  ValueToValueMapTy copies;
  // Each is copied after the bodies so far, which hold the labels of any table.
  SmallVector<const GlobalObject *> to_define;
  int64_t inlining_budget;

  bool is_worth_showing(const Function &function) {
    return !selection.is_first_version && is_worth_inlining(function, inlining_budget);
  }

  Function *declare(const Function &original, StringRef name, GlobalValue::LinkageTypes linkage) {
    Function *copy = Function::Create(original.getFunctionType(), linkage, name, piece);
    copy->setCallingConv(original.getCallingConv());
    copy->setAttributes(original.getAttributes());
    copy->setUnnamedAddr(original.getUnnamedAddr());
    return copy;
  }

  Function *declare(const Entry &entry) {
    if (Function *earlier = piece.getFunction(entry.name)) return earlier;
    return declare(*split.bodies[entry.function].function, entry.name, GlobalValue::ExternalLinkage);
  }

  Value *materialize_function(const Function &function) {
    StringRef name = function.getName();
    // Under another name it is not taken for the entry, which may have no code.
    if (split.entry(name) && must_be_inlined(function) && !piece.getFunction(name)) {
      to_define.push_back(&function);
      return declare(function, (name + ".inlined").str(), function.getLinkage());
    }
    if (const Entry *found = split.entry(name)) {
      const Entry &entry = *found;
      const Body &body = split.bodies[entry.function];
      bool is_new = !piece.getFunction(entry.name), is_alias = found != &split.entries[entry.function];
      // The counter of an available function stands still if another definition is in use.
      if (is_new && !is_alias && body.is_copyable && split.is_known(entry) &&
          (entry.is_available() || selection.may_inline(entry.function)) && is_worth_showing(*body.function)) {
        to_define.push_back(body.function);
        declare(entry)->setLinkage(GlobalValue::AvailableExternallyLinkage);
      }
      return declare(entry);
    }
    if (split.companions.count(&function) && !has_labels(function) &&
        (function.hasFnAttribute(Attribute::AlwaysInline) || is_worth_showing(function))) {
      to_define.push_back(&function);
      return declare(function, name, function.getLinkage());
    }
    return declare(function, name,
                   function.hasExternalWeakLinkage() ? function.getLinkage() : GlobalValue::ExternalLinkage);
  }

  Value *materialize_variable(const GlobalVariable &variable) {
    auto *copy =
        new GlobalVariable(piece, variable.getValueType(), variable.isConstant(), variable.getLinkage(), nullptr,
                           variable.getName(), nullptr, variable.getThreadLocalMode(), variable.getAddressSpace());
    copy->copyAttributesFrom(&variable);
    // The optimizer would drop it, though a piece may not have the callee that its address is passed to.
    if (is_available(variable)) carry_along(*copy);
    if (split.companions.count(&variable)) to_define.push_back(&variable);
    if (split.companions.count(&variable) || variable.isDeclaration()) return copy;
    declare_variable(*copy, variable.isStrongDefinitionForLinker() && !variable.hasComdat());
    if (!selection.is_first_version && variable.isConstant() && variable.hasDefinitiveInitializer() &&
        piece.getDataLayout().getTypeAllocSize(variable.getValueType()) <= largest_visible_constant &&
        means_the_same_anywhere(variable.getInitializer())) {
      copy->setLinkage(GlobalValue::AvailableExternallyLinkage);
      to_define.push_back(&variable);
    }
    return copy;
  }

  // Of another function, in a lazy module whose bodies were not read in time to keep the two together. If nothing can jump
  // to it, any address will do.
  Value *materialize_label(const BlockAddress &label) {
    Function &owner = *label.getFunction();
    if (none_of(owner, [](BasicBlock &block) { return isa<IndirectBrInst>(block.getTerminator()); }))
      return ConstantExpr::getBitCast(MapValue(cast<Constant>(&owner), copies, RF_None, nullptr, this), label.getType());
    std::string name = ("a label of " + owner.getName() + ", which is compiled apart").str();
    return piece.getOrInsertGlobal(name, Type::getInt8Ty(piece.getContext()));
  }

  Value *materialize(Value *value) override {
    if (auto *label = dyn_cast<BlockAddress>(value)) return materialize_label(*label);
    if (auto *function = dyn_cast<Function>(value)) return materialize_function(*function);
    if (auto *variable = dyn_cast<GlobalVariable>(value)) return materialize_variable(*variable);
    auto *alias = dyn_cast<GlobalValue>(value);
    if (!alias) return nullptr;
    if (auto *type = dyn_cast<FunctionType>(alias->getValueType()))
      return Function::Create(type, GlobalValue::ExternalLinkage, alias->getName(), piece);
    return new GlobalVariable(piece, alias->getValueType(), false, GlobalValue::ExternalLinkage, nullptr,
                              alias->getName(), nullptr, alias->getThreadLocalMode());
  }

  void define(const Function &original) {
    Function *inlined = must_be_inlined(original) ? cast_or_null<Function>(copies.lookup(&original)) : nullptr;
    Function &copy = inlined ? *inlined : *piece.getFunction(original.getName());
    for (const Argument &argument : original.args()) copies[&argument] = copy.getArg(argument.getArgNo());
    SmallVector<ReturnInst *> returns;
    CloneFunctionInto(&copy, &original, copies, CloneFunctionChangeType::DifferentModule, returns, "", nullptr, nullptr,
                      this);
  }

  // What was local is external now, but must not be taken for the C library's function of that name.
  void forbid_shadowed_builtins() {
    for (Function &function : piece)
      for (StringRef name : split.shadowed_builtins) function.addFnAttr(("no-builtin-" + name).str());
  }

public:
  Copier(const Split &split, const Selection &selection, Module &piece)
      : split(split), selection(selection), piece(piece),
        inlining_budget(most_inlined_for_each * (1 + selection.function_count)) {}

  void run() {
    copy_metadata(split.module, piece, copies);
    ArrayRef<uint32_t> functions(selection.functions, selection.function_count);
    for (uint32_t index : functions) {
      const Entry &entry = split.entries[index];
      if (!split.is_known(entry)) declare(entry)->setLinkage(GlobalValue::WeakAnyLinkage);
      else if (GlobalValue::isWeakForLinker(entry.linkage)) declare(entry)->setLinkage(GlobalValue::WeakODRLinkage);
      else declare(entry);
    }
    for (uint32_t index : functions) define(*split.bodies[index].function);
    if (selection.loop) {
      // It is not for inlining into itself.
      declare(split.entries[selection.loop->function]);
      copy_as_continuation(split, *selection.loop, piece, copies, *this);
    }
    for (size_t next = 0; next < to_define.size(); next++) {
      if (auto *variable = dyn_cast<GlobalVariable>(to_define[next]))
        cast<GlobalVariable>(copies[variable])
            ->setInitializer(MapValue(variable->getInitializer(), copies, RF_None, nullptr, this));
      else define(*cast<Function>(to_define[next]));
    }
    if (!selection.is_first_version) forbid_shadowed_builtins();
    drop_empty_units(piece);
  }
};

void call_directly(Function &stub, Function &body) {
  stub.replaceUsesWithIf(&body, [](Use &use) {
    auto *call = dyn_cast<CallBase>(use.getUser());
    return call && call->isCallee(&use);
  });
}

bool refuse(char **message, const Twine &text) {
  *message = LLVMCreateMessage(text.str().c_str());
  return false;
}

} // namespace

bool is_worth_inlining(const Function &function, int64_t &budget) {
  if (function.hasFnAttribute(Attribute::NoInline)) return false;
  size_t size = 0;
  for (const BasicBlock &block : function)
    if (block.hasAddressTaken() || (size += block.size()) > largest_inlined) return false;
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

extern "C" Module *jitney_llvm_split_copy(const Split *split, const Selection *selection) {
  Module *piece = module_like(split->module);
  Copier(*split, *selection, *piece).run();
  return piece;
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
    if (may_be_direct && body) call_directly(*function, *body);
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
