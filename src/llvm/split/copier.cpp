// Copies bodies out of a split module. The cost depends on what is copied, not on the module.
//
// A static compiler gains much from knowing all the callers of a function: it passes on their constants, changes how
// arguments are passed, and inlines one that is called once. A piece never has them all, since version 1 stays. So where the
// profile shows that only the piece calls a function, the piece *absorbs* it: it gets a local copy, and all other callers keep
// the old body. Should those make it hot again, it gets a body for everyone.

#include "../tail_calls.h"
#include "split.h"

#include <llvm/ADT/DepthFirstIterator.h>
#include <llvm/IR/CFG.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/Transforms/Utils/Cloning.h>
#include <llvm/Transforms/Utils/ModuleUtils.h>

namespace jitney {

struct Selection {
  const uint32_t *functions;
  size_t function_count;
  // The loop to make a continuation of, or null.
  const LoopEntry *loop;
  // A first version has no use for what only an optimizer looks into.
  bool is_first_version;
  Description (*description)(void *context, uint32_t index);
  void *context;

  Description describe(uint32_t index) const { return description(context, index); }
};

namespace {

// In bytes.
constexpr size_t largest_visible_constant = 1 << 20;
// From here on a call may be hot enough for a large callee to be inlined.
constexpr uint64_t least_hot_calls = 64;
// Of a function's indirect calls, only the hottest are promoted. Each adds blocks, and LLVM's time is not linear in those.
constexpr size_t most_promoted = 256;

bool means_the_same_anywhere(const Value *constant) {
  if (auto *global = dyn_cast<GlobalValue>(constant)) return !is_section_bound(*global);
  return !isa<BlockAddress>(constant) && all_of(cast<Constant>(constant)->operand_values(), means_the_same_anywhere);
}

// Those that make or take a jump. It may become a call if one of the two gets another signature.
DenseSet<const Value *> ends_of_jumps(Module &module) {
  DenseSet<const Value *> ends;
  for (Function &function : module) {
    if (function.empty()) continue;
    for (BasicBlock *block : depth_first(&function))
      for (Instruction &instruction : *block)
        if (auto *call = dyn_cast<CallInst>(&instruction); call && is_jump(*call))
          ends.insert(&function), ends.insert(call->getCalledOperand());
  }
  return ends;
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
  // The functions that have their copy, or are to get it or none.
  DenseSet<uint32_t> settled;
  // Whether a profile is to say which callees come along. If not, each does that is mentioned.
  bool follows_profile = false;
  SmallVector<uint64_t, 0> block_counts;
  // By function: how often it was entered, and how often from the other hot functions of the piece.
  DenseMap<uint32_t, uint64_t> entries, calls_from_within;

  bool is_worth_showing(const Function &function, size_t largest = largest_inlined) {
    return !selection.is_first_version && is_worth_inlining(function, inlining_budget, largest);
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

  // Null for an alias, or what must not be looked into.
  const Entry *known_entry(const Value *value) const {
    const Entry *entry = isa<Function>(value) ? split.entry(value->getName()) : nullptr;
    bool is_own = entry && entry == &split.entries[entry->function];
    return is_own && split.bodies[entry->function].is_copyable && split.is_known(*entry) ? entry : nullptr;
  }

  // Whether a function is small even with the absorbed ones that would come along. It takes their sizes off `room`.
  bool fits(const Function &function, int64_t &room) const {
    for (const Instruction &instruction : instructions(function)) {
      auto *call = dyn_cast<CallBase>(&instruction);
      const Entry *callee = call ? known_entry(call->getCalledOperand()) : nullptr;
      bool comes_along =
          callee && !settled.count(callee->function) && selection.describe(callee->function).role == Role::absorbed;
      if (--room < 0 || (comes_along && !fits(*split.bodies[callee->function].function, room))) return false;
    }
    return true;
  }

  // Gives a function that the piece has declared a body too, if that may be of use.
  void bring_along(Function &declaration, size_t largest) {
    const Entry *entry = known_entry(&declaration);
    if (!entry || selection.is_first_version || settled.count(entry->function)) return;
    Function &original = *split.bodies[entry->function].function;
    Role role = selection.describe(entry->function).role;
    if (role != Role::absorbed) {
      int64_t room = largest;
      // The counter of an available function stands still if another definition is in use.
      if (role == Role::opaque && !entry->is_available()) return;
      if (!fits(original, room) || !is_worth_showing(original, largest)) return;
      declaration.setLinkage(GlobalValue::AvailableExternallyLinkage);
    }
    settled.insert(entry->function);
    to_define.push_back(&original);
  }

  Value *materialize_function(const Function &function) {
    StringRef name = function.getName();
    // Under another name it is not taken for the entry, which may have no code.
    if (split.entry(name) && must_be_inlined(function) && !piece.getFunction(name)) {
      to_define.push_back(&function);
      return declare(function, (name + ".inlined").str(), function.getLinkage());
    }
    if (const Entry *entry = split.entry(name)) {
      Function *declaration = declare(*entry);
      if (!follows_profile) bring_along(*declaration, largest_inlined);
      return declaration;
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

  // Has `copy` make a copy of a function, and then gives that its profile and its callees.
  void copy_with_profile(const Function &original, function_ref<void(function_ref<void()> on_copied)> copy) {
    const Entry *entry = split.entry(original.getName());
    Description description = entry ? selection.describe(entry->function) : Description{Role::opaque, nullptr, 0};
    Profile profile;
    follows_profile = description.count_count > 0;
    copy([&] {
      if (follows_profile) profile = apply_profile(original, copies, {description.counts, description.count_count});
    });
    if (!follows_profile) return;
    entries[entry->function] = profile.entries;
    append_range(block_counts, profile.blocks);
    auto on_call = [&](Function &callee, uint64_t count) {
      // A continuation may have the rest of the program before it.
      if (count > 0 || selection.loop)
        bring_along(callee, count >= least_hot_calls ? largest_inlined_if_hot : largest_inlined);
      if (const Entry *its = known_entry(&callee); its && its != entry && description.role >= Role::absorbed)
        calls_from_within[its->function] += count;
    };
    auto declare_callee = [&](uint32_t index) {
      return known_entry(split.bodies[index].function) ? declare(split.entries[index]) : nullptr;
    };
    SmallVector<CallSite *> indirect;
    for (CallSite &site : profile.calls) {
      if (!site.call) continue;
      if (Function *callee = cast<CallBase>(*site.call).getCalledFunction()) on_call(*callee, site.count);
      else if (!site.callees.empty()) indirect.push_back(&site);
    }
    stable_sort(indirect, [](const CallSite *a, const CallSite *b) { return a->count > b->count; });
    indirect.truncate(std::min(indirect.size(), most_promoted));
    for (CallSite *site : indirect) promote_callees(*site, declare_callee, on_call);
  }

  void define(const Function &original) {
    Function *inlined = must_be_inlined(original) ? cast_or_null<Function>(copies.lookup(&original)) : nullptr;
    Function &copy = inlined ? *inlined : *piece.getFunction(original.getName());
    for (const Argument &argument : original.args()) copies[&argument] = copy.getArg(argument.getArgNo());
    copy_with_profile(original, [&](function_ref<void()> on_copied) {
      SmallVector<ReturnInst *> returns;
      CloneFunctionInto(&copy, &original, copies, CloneFunctionChangeType::DifferentModule, returns, "", nullptr,
                        nullptr, this);
      on_copied();
    });
  }

  // The counts are a little off, since they were read while the code ran.
  bool is_called_only_from_within(uint32_t index) {
    return entries[index] > 0 && calls_from_within[index] >= entries[index] - entries[index] / 64;
  }

  // Its address stays that of the stub. It gives up its name, since the passes fit it to the calls that they see, and LLVM
  // may yet add one of `puts` or `memset`.
  void absorb(Function &copy) {
    Function *stub = declare(copy, (stub_prefix + copy.getName()).str(), GlobalValue::ExternalLinkage);
    copy.replaceUsesWithIf(stub, [](Use &use) { return !is_callee(use); });
    copy.setLinkage(GlobalValue::InternalLinkage);
    copy.setName(absorbed_prefix + copy.getName().str());
  }

  void absorb_functions() {
    DenseSet<const Value *> jumping = ends_of_jumps(piece);
    SmallVector<GlobalValue *> pinned;
    for (Function *copy : to_vector<16>(make_pointer_range(piece))) {
      const Entry *entry = known_entry(copy);
      if (!entry || copy->isDeclarationForLinker()) continue;
      Role role = selection.describe(entry->function).role;
      // A later piece could not call it, and would have to compile it again.
      bool is_large = copy->getInstructionCount() > largest_inlined_if_hot;
      bool is_private = role == Role::hot && !is_large && !has_labels(*copy) && is_called_only_from_within(entry->function);
      if (role == Role::absorbed || (is_private && !jumping.count(copy))) absorb(*copy);
      if (role == Role::absorbed && jumping.count(copy)) pinned.push_back(copy);
    }
    appendToCompilerUsed(piece, pinned);
  }

  // What was local is external now, but must not be taken for the C library's function of that name.
  void forbid_shadowed_builtins() {
    for (Function &function : piece)
      for (StringRef name : split.shadowed_builtins) function.addFnAttr(("no-builtin-" + name).str());
  }

public:
  Copier(const Split &split, const Selection &selection, Module &piece)
      : split(split), selection(selection), piece(piece),
        inlining_budget(most_inlined_for_each * (selection.loop ? 8 : 1 + selection.function_count)) {}

  void run() {
    copy_metadata(split.module, piece, copies);
    ArrayRef<uint32_t> functions(selection.functions, selection.function_count);
    for (uint32_t index : functions) {
      const Entry &entry = split.entries[index];
      if (!split.is_known(entry)) declare(entry)->setLinkage(GlobalValue::WeakAnyLinkage);
      else if (GlobalValue::isWeakForLinker(entry.linkage)) declare(entry)->setLinkage(GlobalValue::WeakODRLinkage);
      else declare(entry);
    }
    settled.insert(functions.begin(), functions.end());
    for (uint32_t index : functions) define(*split.bodies[index].function);
    if (selection.loop) {
      // It is not for inlining into itself.
      declare(split.entries[selection.loop->function]);
      settled.insert(selection.loop->function);
      copy_with_profile(*split.bodies[selection.loop->function].function, [&](function_ref<void()> on_copied) {
        copy_as_continuation(split, *selection.loop, piece, copies, *this, on_copied);
      });
    }
    for (size_t next = 0; next < to_define.size(); next++) {
      follows_profile = !block_counts.empty();
      if (auto *variable = dyn_cast<GlobalVariable>(to_define[next]))
        cast<GlobalVariable>(copies[variable])
            ->setInitializer(MapValue(variable->getInitializer(), copies, RF_None, nullptr, this));
      else define(*cast<Function>(to_define[next]));
    }
    if (!selection.is_first_version) {
      absorb_functions();
      forbid_shadowed_builtins();
      summarize_profile(piece, block_counts);
    }
    drop_empty_units(piece);
  }
};

} // namespace

extern "C" Module *jitney_llvm_split_copy(const Split *split, const Selection *selection) {
  Module *piece = module_like(split->module);
  Copier(*split, *selection, *piece).run();
  return piece;
}

} // namespace jitney
