// Copies out of a module the definitions that the baseline compiler leaves to LLVM. `driver/parts.rs` has the whole story.
//
// The copy declares whatever else it refers to. What was local is external in it, and local again once the two objects
// are one.

#include "split.h"

#include <llvm/IR/InstIterator.h>
#include <llvm/Transforms/Utils/Cloning.h>

namespace jitney {

namespace {

// For what has no name in an object. Its number in the sweep follows. This is in `baseline/left.rs` too.
constexpr char numbered_prefix[] = "jitney.numbered.";

// It has no symbol that the other object could reach.
bool is_only_copied(const GlobalValue &global) {
  auto *function = dyn_cast<Function>(&global);
  return global.hasAvailableExternallyLinkage() || (function && must_be_inlined(*function));
}

// The definitions that are LLVM's, with all that must be in one object with them.
class Closure {
  SmallVector<GlobalValue *> work;
  SmallPtrSet<const Value *, 32> users_seen, operands_seen[2];

  void add_users(Value &value) {
    SmallVector<Value *> used{&value};
    while (!used.empty())
      for (User *user : used.pop_back_val()->users()) {
        if (auto *instruction = dyn_cast<Instruction>(user)) add(*instruction->getFunction());
        else if (auto *global = dyn_cast<GlobalValue>(user)) add(*global);
        else if (users_seen.insert(user).second) used.push_back(user);
      }
  }

  // An assembler knows a label, and the distance between two symbols in data, only within one object.
  void add_operands(Value *value, const GlobalValue &owner, bool is_in_difference) {
    if (auto *label = dyn_cast<BlockAddress>(value)) {
      add(*label->getFunction());
      // Functions are copied one by one, so one cannot have the labels of another.
      is_possible &= !isa<Function>(owner) || label->getFunction() == &owner;
    } else if (auto *global = dyn_cast<GlobalValue>(value)) {
      if (is_in_difference && !global->isDeclaration()) add(*global);
    } else if (isa<Constant>(value) && !isa<ConstantData>(value) && operands_seen[is_in_difference].insert(value).second) {
      auto *expression = dyn_cast<ConstantExpr>(value);
      is_in_difference |= isa<GlobalVariable>(owner) && expression && expression->getOpcode() == Instruction::Sub;
      for (Value *operand : cast<Constant>(value)->operand_values()) add_operands(operand, owner, is_in_difference);
    }
  }

  void follow(GlobalObject &object) {
    for (auto &seen : operands_seen) seen.clear();
    if (is_only_copied(object)) add_users(object);
    // Weak symbols do for a COMDAT, as in the baseline compiler's objects, unless a section has entries that count.
    if (object.hasComdat() && object.hasSection() && groups.insert(object.getComdat()).second)
      for (GlobalObject *member : object.getComdat()->getUsers()) add(*member);
    if (auto *variable = dyn_cast<GlobalVariable>(&object)) return add_operands(variable->getInitializer(), object, false);
    is_possible &= !is_only_copied(object) || !has_labels(cast<Function>(object));
    for (Constant *label : labels_of(cast<Function>(object))) add_users(*label);
    for (Instruction &instruction : instructions(cast<Function>(object)))
      for (Value *operand : instruction.operand_values()) add_operands(operand, object, false);
  }

public:
  SmallPtrSet<const GlobalValue *, 16> members;
  SmallPtrSet<const Comdat *, 1> groups;
  bool is_possible = true;

  void add(GlobalValue &global) {
    if (members.insert(&global).second) work.push_back(&global);
  }

  // Aliases, IFUNCs and the lists of constructors are always the baseline compiler's.
  void complete() {
    while (is_possible && !work.empty()) {
      GlobalValue *global = work.pop_back_val();
      is_possible = isa<Function, GlobalVariable>(global) && !global->hasAppendingLinkage();
      if (is_possible) follow(cast<GlobalObject>(*global));
    }
  }
};

class PartCopier final : ValueMaterializer {
  Module &part;
  const Closure &closure;
  int64_t inlining_budget;
  DenseMap<const GlobalValue *, uint32_t> numbers;
  ValueToValueMapTy copies;
  SmallVector<const Function *> functions;
  SmallVector<const GlobalVariable *> variables;

  bool is_defined(const GlobalValue &global) {
    auto *function = dyn_cast<Function>(&global);
    return closure.members.count(&global) || (function && is_only_copied(global) && !has_labels(*function) &&
                                              function->hasFnAttribute(Attribute::AlwaysInline));
  }

  // Only the baseline compiler knows whether its own copy fuses a product with a sum.
  bool is_worth_showing(const Function &function) {
    auto may_fuse = [](const Instruction &instruction) { return is_intrinsic(instruction, Intrinsic::fmuladd); };
    return inlining_budget > 0 && !function.empty() && !function.isInterposable() &&
           is_worth_inlining(function, inlining_budget) && is_safe_to_copy(function) &&
           none_of(instructions(function), may_fuse);
  }

  GlobalObject *declare(const GlobalValue &global) {
    StringRef symbol = GlobalValue::dropLLVMManglingEscape(global.getName());
    bool is_temporary = global.hasPrivateLinkage() || (global.hasLocalLinkage() && symbol.substr(0, 2) == ".L");
    bool has_name = !is_temporary && !symbol.empty() && !symbol.contains('\0');
    std::string name = has_name ? global.getName().str() : numbered_prefix + std::to_string(numbers.lookup(&global));
    if (auto *type = dyn_cast<FunctionType>(global.getValueType())) {
      Function *copy = Function::Create(type, GlobalValue::ExternalLinkage, global.getAddressSpace(), name, &part);
      if (auto *function = dyn_cast<Function>(&global)) {
        copy->setCallingConv(function->getCallingConv());
        copy->setAttributes(function->getAttributes());
      }
      return copy;
    }
    auto *variable = dyn_cast<GlobalVariable>(&global);
    auto *copy = new GlobalVariable(part, global.getValueType(), variable && variable->isConstant(),
                                    GlobalValue::ExternalLinkage, nullptr, name, nullptr, global.getThreadLocalMode(),
                                    global.getAddressSpace());
    if (variable) copy->copyAttributesFrom(variable);
    if (variable) copy->setMetadata(LLVMContext::MD_absolute_symbol, variable->getMetadata(LLVMContext::MD_absolute_symbol));
    return copy;
  }

  void link_like(const GlobalObject &original, GlobalObject &copy) {
    const Comdat *group = original.getComdat();
    if (is_only_copied(original) || !original.hasLocalLinkage()) copy.setLinkage(original.getLinkage());
    if (closure.groups.count(group)) {
      copy.setComdat(part.getOrInsertComdat(group->getName()));
      copy.getComdat()->setSelectionKind(group->getSelectionKind());
    } else if (group && group->getSelectionKind() != Comdat::NoDeduplicate && original.hasExternalLinkage()) {
      copy.setLinkage(GlobalValue::WeakODRLinkage);
    }
  }

  Value *materialize(Value *value) override {
    auto *global = dyn_cast<GlobalValue>(value);
    if (!global) return nullptr;
    GlobalObject *copy = declare(*global);
    copy->setVisibility(global->getVisibility());
    copy->setDSOLocal(global->isDSOLocal());
    if (global->hasExternalWeakLinkage()) copy->setLinkage(GlobalValue::ExternalWeakLinkage);
    auto *function = dyn_cast<Function>(global);
    if (is_defined(*global)) link_like(cast<GlobalObject>(*global), *copy);
    else if (function && is_worth_showing(*function)) copy->setLinkage(GlobalValue::AvailableExternallyLinkage);
    else return copy;
    if (function) functions.push_back(function);
    else variables.push_back(cast<GlobalVariable>(global));
    return copy;
  }

  void define(const Function &original) {
    Function &copy = cast<Function>(*copies[&original]);
    for (const Argument &argument : original.args()) copies[&argument] = copy.getArg(argument.getArgNo());
    SmallVector<ReturnInst *> returns;
    CloneFunctionInto(&copy, &original, copies, CloneFunctionChangeType::DifferentModule, returns, "", nullptr, nullptr,
                      this);
    if (!is_defined(original)) copy.addFnAttr(imported_attribute);
  }

  void define(const GlobalVariable &original) {
    GlobalVariable &copy = cast<GlobalVariable>(*copies[&original]);
    copy.setInitializer(MapValue(original.getInitializer(), copies, RF_None, nullptr, this));
    SmallVector<std::pair<unsigned, MDNode *>, 1> attachments;
    original.getAllMetadata(attachments);
    for (auto [kind, node] : attachments)
      if (kind != LLVMContext::MD_dbg) copy.addMetadata(kind, *MapMetadata(node, copies, RF_None, nullptr, this));
  }

public:
  PartCopier(Module &part, const Closure &closure, bool shows_callees)
      : part(part), closure(closure),
        inlining_budget(shows_callees ? most_inlined_for_each * (1 + closure.members.size()) : 0) {}

  void run(Module &module, ArrayRef<GlobalValue *> globals) {
    copy_metadata(module, part, copies);
    for (uint32_t number = 0; number < globals.size(); number++) numbers[globals[number]] = number;
    for (GlobalValue *global : globals)
      if (closure.members.count(global) && !is_only_copied(*global)) MapValue(global, copies, RF_None, nullptr, this);
    // A variable may hold labels, which exist once their function does.
    for (size_t function = 0, variable = 0; function < functions.size() || variable < variables.size();) {
      if (function < functions.size()) define(*functions[function++]);
      else define(*variables[variable++]);
    }
    // What is external only here must not be taken for the C library's function of that name.
    for (GlobalValue *global : globals)
      if (auto *copy = dyn_cast_or_null<Function>(copies.lookup(global)); copy && global->hasLocalLinkage())
        copy->addFnAttr(Attribute::NoBuiltin);
    drop_empty_units(part);
  }
};

} // namespace

extern "C" Module *jitney_llvm_copy_part(Module *module, bool *is_left, size_t count, bool shows_callees) {
  SmallVector<GlobalValue *, 16> globals = numbered_globals(*module);
  if (count != globals.size()) return nullptr;
  Closure closure;
  for (size_t number = 0; number < globals.size(); number++)
    if (is_left[number]) closure.add(*globals[number]);
  closure.complete();
  auto is_baselines = [&](const Function &function) {
    return !function.isDeclarationForLinker() && !closure.members.count(&function);
  };
  if (!closure.is_possible || none_of(*module, is_baselines)) return nullptr;
  for (size_t number = 0; number < globals.size(); number++) is_left[number] = closure.members.count(globals[number]);
  Module *part = module_like(*module);
  PartCopier(*part, closure, shows_callees).run(*module, globals);
  return part;
}

} // namespace jitney
