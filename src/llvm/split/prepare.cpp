// Splits a module in place.

#include "split.h"

#include <llvm/Analysis/TargetLibraryInfo.h>
#include <llvm/IR/DebugInfo.h>
#include <llvm/Transforms/Utils/Cloning.h>
#include <llvm/Transforms/Utils/GlobalStatus.h>

extern "C" void jitney_llvm_prefetch(llvm::Function *function);

namespace jitney {

namespace {

constexpr Attribute::AttrKind passing_attributes[] = {Attribute::ByVal, Attribute::StructRet, Attribute::SExt,
                                                      Attribute::ZExt,  Attribute::InReg,     Attribute::Nest};

// Those that say how arguments are passed, and none that promises what the function does.
AttributeList passing_of(const Function &function) {
  AttributeList all = function.getAttributes(), kept;
  for (unsigned index = AttributeList::ReturnIndex; index <= function.arg_size(); index++) {
    auto keep = [&](Attribute::AttrKind kind) {
      if (all.hasAttributeAtIndex(index, kind))
        kept = kept.addAttributeAtIndex(function.getContext(), index, all.getAttributeAtIndex(index, kind));
    };
    for_each(passing_attributes, keep);
    if (all.hasAttributeAtIndex(index, Attribute::ByVal)) keep(Attribute::Alignment);
  }
  return kept;
}

bool has_code(const Function &function) {
  return !function.isDeclarationForLinker() ||
         (is_available(function) && !function.use_empty() && !is_always_inlined(function));
}

// A stub overwrites a scratch register, lies in a section of its own and has nothing in front of it.
bool can_have_stub(const Function &function) {
  CallingConv::ID convention = function.getCallingConv();
  bool is_plain =
      convention == CallingConv::C || convention == CallingConv::Fast || convention == CallingConv::X86_64_SysV;
  return is_plain && has_plain_entry(function) && !must_be_inlined(function) &&
         !function.hasFnAttribute(Attribute::Naked) && !function.isPresplitCoroutine();
}

bool is_builtin(const Function &function) {
  static const auto *library = new TargetLibraryInfoImpl(Triple(function.getParent()->getTargetTriple()));
  LibFunc found;
  return library->getLibFunc(function.getName(), found);
}

// `baseline/plan.rs` must arrive at the same names.
void name_definitions(Module &module) {
  unsigned unnamed = 0;
  for (GlobalValue &global : module.global_values()) {
    StringRef name = GlobalValue::dropLLVMManglingEscape(global.getName());
    if (global.isDeclaration()) continue;
    // No other module can refer to it, whatever its linkage.
    if (name.empty() && !global.isDeclarationForLinker()) global.setLinkage(GlobalValue::InternalLinkage);
    if (name.empty() || (global.hasLocalLinkage() && (name.substr(0, 2) == ".L" || name.contains('\0'))))
      global.setName("jitney.unnamed." + Twine(unnamed++));
    else if (name.size() != global.getName().size()) global.setName(name.str());
  }
}

void add_entry(Split &split, GlobalValue &global, uint32_t index, const Function &function) {
  StringRef name = split.entry_indices.try_emplace(global.getName(), split.entries.size()).first->first();
  uint32_t align = function.getAlign().valueOrOne().value();
  bool is_deduplicated = global.hasComdat() && global.getComdat()->getSelectionKind() != Comdat::NoDeduplicate;
  auto linkage = global.hasExternalLinkage() && is_deduplicated ? GlobalValue::WeakODRLinkage : global.getLinkage();
  split.entries.push_back({name, index, align, linkage, split.options.is_swappable ? signature_of(function) : ""});
}

using Globals = SmallPtrSet<const GlobalValue *, 4>;

void pin_users(const Value &value, Globals &pinned) {
  SmallVector<const Value *> work{&value};
  while (!work.empty())
    for (const User *user : work.pop_back_val()->users()) {
      if (auto *instruction = dyn_cast<Instruction>(user)) {
        const Function *function = instruction->getFunction();
        if (pinned.insert(function).second && must_be_inlined(*function)) work.push_back(function);
      } else if (!isa<GlobalValue>(user)) work.push_back(user);
    }
}

void add_named_by(const Constant &constant, Globals &named) {
  if (auto *alias = dyn_cast<GlobalAlias>(&constant)) add_named_by(*alias->getAliasee(), named);
  else if (auto *global = dyn_cast<GlobalValue>(&constant)) named.insert(global);
  else
    for (const Value *operand : constant.operand_values())
      if (auto *part = dyn_cast<Constant>(operand)) add_named_by(*part, named);
}

// A constructor that has a key runs only if its own object defines that, and its COMDAT group of the key's name wins.
// So a key stays as it is.
Globals keys_of_constructors(Module &module) {
  Globals keys;
  for (const char *name : {"llvm.global_ctors", "llvm.global_dtors"})
    if (GlobalVariable *list = module.getNamedGlobal(name); list && list->hasInitializer())
      for (Value *entry : list->getInitializer()->operand_values())
        if (Constant *key = cast<Constant>(entry)->getAggregateElement(2)) add_named_by(*key, keys);
  return keys;
}

// Only what is linked along with a section finds its bounds, and only its own object a local key or its stack maps.
Globals tied_to_object(Module &module, const Globals &keys) {
  Globals tied;
  for (GlobalVariable &variable : module.globals())
    if (is_section_bound(variable) || variable.getName() == "__LLVM_StackMaps") pin_users(variable, tied);
  for (const GlobalValue *key : keys)
    if (key->hasLocalLinkage()) pin_users(*key, tied);
  return tied;
}

// An IFUNC's resolver and what an alias points into must be defined beside them. Assembly may call a local function
// that is marked as used by its plain name, which no stub has.
Globals pinned_functions(Module &module, const Globals &keys) {
  Globals pinned = keys;
  SmallVector<GlobalValue *> used;
  for (bool by_compiler : {false, true}) collectUsedGlobalVariables(module, used, by_compiler);
  for (GlobalValue *global : used)
    if (global->hasLocalLinkage()) pinned.insert(global);
  for (GlobalIFunc &indirect : module.ifuncs()) pinned.insert(indirect.getResolverFunction());
  for (GlobalAlias &alias : module.aliases())
    if (alias.isDeclarationForLinker() || !isa<Function>(alias.getAliasee()->stripPointerCastsAndAliases()))
      add_named_by(alias, pinned);
  return pinned;
}

// An alias of a stub is one more name for it.
void replace_alias(Split &split, GlobalAlias &alias, Function &stub) {
  Entry original = *split.entry(stub.getName());
  add_entry(split, alias, original.function, *split.bodies[original.function].function);
  Function *replacement = &stub;
  if (alias.isWeakForLinker() || GlobalValue::isWeakForLinker(original.linkage)) {
    replacement = Function::Create(stub.getFunctionType(), GlobalValue::ExternalLinkage, "", split.module);
    replacement->copyAttributesFrom(&stub);
    make_stub(split, split.entries.back(), *replacement);
  }
  alias.replaceAllUsesWith(ConstantExpr::getBitCast(replacement, alias.getType()));
  alias.eraseFromParent();
}

// A piece cannot find this out, since it does not have all the code.
bool is_never_written(const GlobalVariable &variable) {
  GlobalStatus status;
  return variable.hasLocalLinkage() && !variable.hasSection() && !variable.isThreadLocal() &&
         !GlobalStatus::analyzeGlobal(&variable, status) && status.StoredType == GlobalStatus::NotStored &&
         status.Ordering == AtomicOrdering::NotAtomic;
}

void expose_locals(Split &split, const Globals &keys) {
  for (GlobalValue &global : split.module.global_values()) {
    auto *function = dyn_cast<Function>(&global);
    auto *variable = dyn_cast<GlobalVariable>(&global);
    if (function ? must_be_inlined(*function) || function->hasAvailableExternallyLinkage() : is_available(global))
      split.companions.insert(&global);
    if (split.companions.count(&global) || global.isDeclarationForLinker()) continue;
    if (split.options.is_swappable && variable && !(variable->isConstant() && variable->hasLocalLinkage())) {
      uint64_t size = split.module.getDataLayout().getTypeAllocSize(variable->getValueType());
      split.variables[variable->getName()] = {size, variable->isThreadLocal()};
    }
    if (!global.hasLocalLinkage() || keys.count(&global)) continue;
    if (split.options.finds_constants && variable && !variable->isConstant() && is_never_written(*variable))
      variable->setConstant(true);
    global.setLinkage(GlobalValue::ExternalLinkage);
    if (auto *object = dyn_cast<GlobalObject>(&global)) object->setComdat(nullptr);
  }
}

// A weak variable lives for as long as a module refers to it. A lazy module must do so before any of its bodies does.
void use_shared_variables(Module &module) {
  IRBuilder<> builder(module.getContext());
  for (GlobalVariable &variable : module.globals()) {
    if (variable.isDeclarationForLinker() || !(variable.isWeakForLinker() || variable.hasComdat())) continue;
    if (!builder.GetInsertBlock()) {
      Function *user = Function::Create(FunctionType::get(builder.getVoidTy(), false), GlobalValue::ExternalLinkage,
                                        "jitney.uses", module);
      builder.SetInsertPoint(BasicBlock::Create(module.getContext(), "", user));
    }
    builder.CreateLoad(builder.getInt8Ty(), builder.CreateBitCast(&variable, pointer_to(builder.getInt8Ty())),
                       /*isVolatile=*/true);
  }
  if (builder.GetInsertBlock()) builder.CreateRetVoid();
}

} // namespace

// It may be valid only where it is inlined.
bool must_be_inlined(const Function &function) {
  return function.hasLocalLinkage() && function.hasFnAttribute(Attribute::AlwaysInline) &&
         !function.hasAddressTaken() && !has_labels(function);
}

// The blocks move, not the uses: replacing each function in one large table would take quadratic time.
Function *detach_body(Function &function) {
  Function *body = Function::Create(function.getFunctionType(), GlobalValue::ExternalLinkage, "", function.getParent());
  body->copyAttributesFrom(&function);
  body->copyMetadata(&function, 0);
  body->takeName(&function);
  body->setDSOLocal(true);
  body->stealArgumentListFrom(function);
  SmallVector<Constant *, 0> labels = labels_of(function);
#if LLVM_VERSION_MAJOR < 16
  body->getBasicBlockList().splice(body->end(), function.getBasicBlockList());
#else
  body->splice(body->end(), &function);
#endif
  for (Constant *label : labels) {
    Constant *moved = BlockAddress::get(body, cast<BlockAddress>(label)->getBasicBlock());
    if (moved == label) continue;
    label->replaceAllUsesWith(moved);
    label->destroyConstant();
  }
  return body;
}

void make_stub(const Split &split, const Entry &entry, Function &declaration) {
  declaration.deleteBody();
  declaration.setComdat(nullptr);
  declaration.setSection("");
  declaration.setName(stub_prefix + entry.name);
  declaration.setVisibility(GlobalValue::DefaultVisibility);
  declaration.setDSOLocal(!GlobalValue::isWeakForLinker(entry.linkage) && !entry.is_available());
  if (split.options.is_swappable) declaration.setAttributes(passing_of(declaration));
}

// The quicker ways to reach a thread-local hold only in the object that defines it.
void declare_variable(GlobalVariable &variable, bool is_final) {
  variable.setInitializer(nullptr);
  variable.clearMetadata();
  variable.setComdat(nullptr);
  variable.setLinkage(GlobalValue::ExternalLinkage);
  variable.setVisibility(GlobalValue::DefaultVisibility);
  variable.setDSOLocal(is_final && !variable.isThreadLocal());
  if (variable.isThreadLocal()) variable.setThreadLocalMode(GlobalValue::GeneralDynamicTLSModel);
}

std::string signature_of(const Function &function) {
  std::string text;
  raw_string_ostream stream(text);
  stream << *function.getFunctionType();
  if (function.getCallingConv() != CallingConv::C) stream << " cc" << function.getCallingConv();
  AttributeList passing = passing_of(function);
  for (unsigned index = AttributeList::ReturnIndex; index <= function.arg_size(); index++)
    if (passing.hasAttributesAtIndex(index)) stream << ", " << index << ": " << passing.getAsString(index);
  return stream.str();
}

// Two copies of a module that were named before they parted agree on every name.
extern "C" void jitney_llvm_name_definitions(Module *module) { name_definitions(*module); }

extern "C" Split *jitney_llvm_split(Module *module, const Options *options) {
  auto *split = new Split{*module, *options};
  if (!options->keeps_debug_info && module->getNamedMetadata("llvm.dbg.cu")) StripDebugInfo(*module);
  name_definitions(*module);
  Globals keys = keys_of_constructors(*module), tied = tied_to_object(*module, keys);
  Globals pinned = pinned_functions(*module, keys);
  for (Function &function : *module) {
    if (function.hasLocalLinkage() && is_builtin(function))
      split->shadowed_builtins.push_back(function.getName().str());
    bool is_tied = tied.count(&function);
    if (!has_code(function)) continue;
    if (options->chooses_stubs && (!can_have_stub(function) || pinned.count(&function) || is_tied)) continue;
    add_entry(*split, function, split->bodies.size(), function);
    split->bodies.push_back({&function, !is_tied});
    if (split->entries.back().is_available()) function.setLinkage(GlobalValue::ExternalLinkage);
  }
  for (uint32_t index = 0; index < split->bodies.size(); index++) {
    Body &body = split->bodies[index];
    Function &stub = *body.function;
    jitney_llvm_prefetch(&stub);
    if (options->is_compiled_whole) {
      body.function = detach_body(stub);
      make_stub(*split, split->entries[index], stub);
    }
    body.is_copyable = body.is_copyable && is_safe_to_copy(*body.function) && follow_labels(body, split->companions);
  }
  // Whatever has a label that gets out stays with that label's function.
  Globals with_labels;
  for (Body &body : split->bodies)
    if (!body.is_copyable)
      for (Constant *label : labels_of(*body.function)) pin_users(*label, with_labels);
  for (Body &body : split->bodies) body.is_copyable &= !with_labels.count(body.function);

  SmallVector<std::pair<GlobalAlias *, Function *>> aliases;
  for (GlobalAlias &alias : module->aliases())
    if (auto *aliased = dyn_cast<Function>(alias.getAliasee()->stripPointerCastsAndAliases());
        aliased && !alias.isDeclarationForLinker() && split->entry(aliased->getName()))
      aliases.push_back({&alias, aliased});
  for (auto [alias, stub] : aliases) replace_alias(*split, *alias, *stub);
  // A piece could only declare an alias, and would then take it for another object.
  for (GlobalAlias &alias : module->aliases())
    if (GlobalObject *object = alias.getAliaseeObject(); object && !object->isInterposable() && !alias.isInterposable())
      alias.replaceAllUsesWith(alias.getAliasee());
  expose_locals(*split, keys);
  Constant *zero = ConstantInt::get(Type::getInt8Ty(module->getContext()), 0);
  module->getOrInsertGlobal(anchor_name, zero->getType());
  module->getNamedGlobal(anchor_name)->setInitializer(zero);
  return split;
}

extern "C" void jitney_llvm_split_free(Split *split) { delete split; }

// A sealed copy that defines all but the bodies which can be compiled later.
extern "C" Module *jitney_llvm_split_without_bodies(const Split *split) {
  ValueToValueMapTy copies;
  DenseSet<const GlobalValue *> left_out;
  for (const Body &body : split->bodies)
    if (body.is_copyable) left_out.insert(body.function);
  // Older LLVMs copy the variables first, when there are no labels yet for them to hold.
  SmallVector<std::pair<Constant *, GlobalVariable *>, 0> stand_ins;
  for (Function &function : split->module)
    for (Constant *label : left_out.count(&function) ? SmallVector<Constant *, 0>() : labels_of(function)) {
      auto *stand_in = new GlobalVariable(Type::getInt8Ty(function.getContext()), true, GlobalValue::ExternalLinkage);
      stand_ins.push_back({label, stand_in});
      copies[label] = stand_in;
    }
  auto is_defined = [&](const GlobalValue *global) {
    return isa<GlobalVariable>(global) ? !split->companions.count(global) : !left_out.count(global);
  };
#if LLVM_VERSION_MAJOR < 16
  // Nor do they copy IFUNCs.
  for (GlobalIFunc &it : split->module.ifuncs())
    copies[&it] = GlobalIFunc::create(it.getValueType(), it.getAddressSpace(), it.getLinkage(), it.getName(), nullptr, nullptr);
#endif
  Module *copy = CloneModule(split->module, copies, is_defined).release();
#if LLVM_VERSION_MAJOR < 16
  for (GlobalIFunc &it : split->module.ifuncs()) {
    auto *its_copy = cast<GlobalIFunc>(copies[&it]);
    copy->getIFuncList().push_back(its_copy);
    its_copy->copyAttributesFrom(&it);
    its_copy->setResolver(MapValue(it.getResolver(), copies));
  }
#endif
  for (auto [label, stand_in] : stand_ins) {
    stand_in->replaceAllUsesWith(copies[label]);
    delete stand_in;
  }
  for (Function &function : make_early_inc_range(*copy))
    if (function.isDeclaration() && function.use_empty()) function.eraseFromParent();
  seal(*split, *copy, nullptr);
  use_shared_variables(*copy);
  return copy;
}

struct EntryFacts {
  const char *name;
  size_t name_size;
  uint32_t function, align;
  bool is_copyable, is_optnone, is_available;
};

extern "C" bool jitney_llvm_split_entry(const Split *split, uint32_t index, EntryFacts *facts) {
  if (index >= split->entries.size()) return false;
  const Entry &it = split->entries[index];
  const Body &body = split->bodies[it.function];
  *facts = {it.name.data(), it.name.size(), it.function, it.align, body.is_copyable, body.function->hasOptNone(),
            it.is_available()};
  return true;
}

} // namespace jitney
