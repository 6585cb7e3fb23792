// Writes a module as words, for `src/ir/sweep.rs`, which describes them.
//
// The module has not been verified. Whatever would make the words meaningless ends the sweep with a definition that says
// so, and all else is left to the checker.

#include "interface.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Operator.h>

#include <cstring>

using namespace llvm;

namespace sweep {

// As in `sweep.rs`.
enum class Tag : uint32_t {
  invalid, unknown, module, flag, comdat, global, initializer, personality, property, attachment, opcode, attributes,
  plain_type, float_type, integer_type, pointer_type, vector_type, array_type, struct_type, named_type, function_type,
  uniform, number, data, aggregate, expression, block_address, equivalent, assembly, metadata,
  location = 254, bundle = 255,
};

// The low bits of a value's word.
enum Kind : uint32_t { local, constant, global, block };

struct Wide {
  uint64_t number;
};

class Words {
  LLVM_ATTRIBUTE_ALWAYS_INLINE void put_one(uint32_t word) { all.push_back(word); }
  void put_one(Tag tag) { put_one(uint32_t(tag)); }
  void put_one(Wide wide) { put(uint32_t(wide.number), uint32_t(wide.number >> 32)); }
  void put_one(ArrayRef<uint32_t> list) {
    put_one(uint32_t(list.size()));
    all.append(list.begin(), list.end());
  }
  void put_one(StringRef text) {
    put_one(Wide{text.size()});
    size_t start = all.size();
    all.resize(start + (text.size() + 3) / 4);
    if (!text.empty()) memcpy(&all[start], text.data(), text.size());
  }

public:
  SmallVector<uint32_t, 256> all;

  template <class... Parts> __attribute__((flatten)) void put(const Parts &...parts) { (put_one(parts), ...); }
};

using List = SmallVector<uint32_t, 8>;

class Sweep {
  // Of types and constants.
  static constexpr unsigned deepest = 256;

  Module &module;
  SmallVector<GlobalValue *, 16> globals;
  SmallDenseMap<Type *, uint32_t, 32> types;
  // Constants and globals, by their words.
  SmallDenseMap<const Value *, uint32_t, 32> constants;
  uint32_t constant_count = 0;
  SmallDenseMap<void *, uint32_t, 8> attribute_lists;
  DenseMap<const Comdat *, uint32_t> comdats;
  DenseMap<const BasicBlock *, uint32_t> addressed_blocks;
  // By LLVM's number, plus one.
  uint8_t opcodes[Instruction::OtherOpsEnd] = {};
  uint8_t opcode_count = 0;
  unsigned depth = 0;

  // Of the current function. A result that only the next instruction uses is never entered.
  const Function *function = nullptr;
  SmallDenseMap<const Value *, uint32_t, 32> locals;
  const Value *previous = nullptr;
  uint32_t next_index = 0;
  std::vector<std::pair<size_t, const Value *>> forward;

  // Nothing after this definition is read, so any number will do for the caller.
  LLVM_ATTRIBUTE_NOINLINE uint32_t fail(Tag tag, const Twine &message) {
    definitions.put(tag, StringRef(message.str()));
    return 0;
  }

  uint32_t type(Type *wanted) {
    auto known = types.find(wanted);
    return known != types.end() ? known->second : define_type(wanted);
  }

  LLVM_ATTRIBUTE_NOINLINE uint32_t define_type(Type *it) {
    static constexpr Type::TypeID plain[] = {Type::VoidTyID, Type::LabelTyID, Type::MetadataTyID, Type::TokenTyID};
    static constexpr Type::TypeID floats[] = {Type::HalfTyID,     Type::BFloatTyID, Type::FloatTyID,    Type::DoubleTyID,
                                              Type::X86_FP80TyID, Type::FP128TyID,  Type::PPC_FP128TyID};
    List parts;
    if (++depth > deepest) fail(Tag::unknown, "a type that is nested very deeply");
    else if (!it->isPointerTy())
      for (Type *part : it->subtypes()) parts.push_back(type(part));
    depth--;
    auto define = [&](Tag tag, uint64_t number) { definitions.put(tag, Wide{number}, ArrayRef<uint32_t>(parts)); };
    auto *structure = dyn_cast<StructType>(it);
    if (is_contained(plain, it->getTypeID())) define(Tag::plain_type, find(plain, it->getTypeID()) - plain);
    else if (is_contained(floats, it->getTypeID())) define(Tag::float_type, find(floats, it->getTypeID()) - floats);
    else if (it->isIntegerTy()) define(Tag::integer_type, it->getIntegerBitWidth());
    else if (it->isPointerTy()) define(Tag::pointer_type, it->getPointerAddressSpace());
    else if (auto *vector = dyn_cast<FixedVectorType>(it)) define(Tag::vector_type, vector->getNumElements());
    else if (it->isArrayTy()) define(Tag::array_type, it->getArrayNumElements());
    else if (it->isFunctionTy()) define(Tag::function_type, it->isFunctionVarArg());
    else if (structure && structure->isLiteral()) define(Tag::struct_type, structure->isPacked());
    else if (structure) {
      define(Tag::named_type, structure->isOpaque() ? 2 : structure->isPacked());
      definitions.put(structure->getName());
    } else {
      std::string name;
      raw_string_ostream(name) << *it;
      fail(Tag::unknown, "the type " + name);
    }
    return types.try_emplace(it, types.size()).first->second;
  }

  uint32_t attributes(AttributeList list) {
    if (list.isEmpty()) return 0;
    auto [entry, is_new] = attribute_lists.try_emplace(list.getRawPointer(), attribute_lists.size() + 1);
    if (is_new) define_attributes(list);
    return entry->second;
  }

  LLVM_ATTRIBUTE_NOINLINE void define_attributes(AttributeList list) {
    Words record;
    record.put(Tag::attributes, list.getNumAttrSets());
    for (unsigned slot : list.indexes()) {
      record.put(slot, list.getAttributes(slot).getNumAttributes());
      for (Attribute it : list.getAttributes(slot)) {
        if (it.isStringAttribute()) {
          record.put(it.getKindAsString(), 1u, it.getValueAsString());
          continue;
        }
        uint64_t argument = it.isIntAttribute() ? it.getValueAsInt() : 0;
        if (it.isTypeAttribute())
          argument = it.getValueAsType() ? type(it.getValueAsType()) : fail(Tag::invalid, "an attribute has no type");
        record.put(Attribute::getNameFromAttrKind(it.getKindAsEnum()), 0u, Wide{argument});
      }
    }
    definitions.all.append(record.all);
  }

  uint32_t opcode(unsigned number) {
    if (!opcodes[number]) {
      definitions.put(Tag::opcode, StringRef(Instruction::getOpcodeName(number)));
      opcodes[number] = ++opcode_count;
    }
    return opcodes[number] - 1;
  }

  uint32_t constant(const Value *wanted) {
    auto known = constants.find(wanted);
    return known != constants.end() ? known->second : new_constant(wanted);
  }

  LLVM_ATTRIBUTE_NOINLINE uint32_t new_constant(const Value *wanted) {
    if (!wanted) return fail(Tag::invalid, "an operand is null");
    if (++depth > deepest) fail(Tag::unknown, "a constant that is nested very deeply");
    else define_constant(wanted, type(wanted->getType()));
    depth--;
    return constants[wanted] = constant_count++ << 2 | Kind::constant;
  }

  List constant_operands(const Value *user) {
    List words;
    for (const Value *operand : cast<User>(user)->operand_values()) words.push_back(constant(operand));
    return words;
  }

  LLVM_ATTRIBUTE_NOINLINE void define_constant(const Value *it, uint32_t its_type) {
    auto number = [&](const APInt &bits) {
      definitions.put(Tag::number, its_type, bits.getNumWords());
      for (unsigned index = 0; index < bits.getNumWords(); index++) definitions.put(Wide{bits.getRawData()[index]});
    };
    if (auto *integer = dyn_cast<ConstantInt>(it)) number(integer->getValue());
    else if (auto *real = dyn_cast<ConstantFP>(it)) number(real->getValueAPF().bitcastToAPInt());
    else if (isa<ConstantPointerNull, ConstantAggregateZero, ConstantTokenNone>(it))
      definitions.put(Tag::uniform, its_type, 0u);
    else if (isa<UndefValue>(it)) definitions.put(Tag::uniform, its_type, isa<PoisonValue>(it) ? 2u : 1u);
    else if (auto *data = dyn_cast<ConstantDataSequential>(it))
      definitions.put(Tag::data, its_type, data->getRawDataValues());
    else if (isa<ConstantAggregate>(it))
      definitions.put(Tag::aggregate, its_type, ArrayRef<uint32_t>(constant_operands(it)));
    else if (auto *expression = dyn_cast<ConstantExpr>(it)) define_expression(*expression, its_type);
    else if (auto *address = dyn_cast<BlockAddress>(it))
      definitions.put(Tag::block_address, its_type, constant(address->getFunction()), position(address->getBasicBlock()));
    else if (isa<DSOLocalEquivalent, NoCFIValue>(it))
      definitions.put(Tag::equivalent, its_type, uint32_t(isa<NoCFIValue>(it)), constant(cast<User>(it)->getOperand(0)));
    else if (auto *code = dyn_cast<InlineAsm>(it))
      definitions.put(Tag::assembly, its_type, StringRef(code->getAsmString()), StringRef(code->getConstraintString()),
                      uint32_t(code->hasSideEffects() | code->isAlignStack() << 1 |
                               (code->getDialect() == InlineAsm::AD_Intel) << 2 | code->canThrow() << 3));
    else if (isa<MetadataAsValue>(it)) definitions.put(Tag::metadata, its_type);
    else if (isa<GlobalValue, Argument>(it)) fail(Tag::invalid, "an operand belongs to another module or function");
    else fail(Tag::unknown, "a constant of an unknown kind");
  }

  void define_expression(const ConstantExpr &it, uint32_t its_type) {
    uint32_t first = opcode(it.getOpcode());
#if LLVM_VERSION_MAJOR < 19
    if (it.isCompare()) first |= it.getPredicate() << 8;
#endif
    auto *element = dyn_cast<GEPOperator>(&it);
    uint32_t stepped_over = element ? type(element->getSourceElementType()) : 0;
    if (!(element || it.isCast() || Instruction::isBinaryOp(it.getOpcode()) || first >> 8 ||
          it.getOpcode() == Instruction::Select))
      fail(Tag::unknown, Twine("the constant expression ") + it.getOpcodeName());
    List operands = constant_operands(&it);
    definitions.put(Tag::expression, its_type, first, its_type);
    if (element) definitions.put(stepped_over);
    definitions.put(ArrayRef<uint32_t>(operands));
  }

  uint32_t position(const BasicBlock *wanted) {
    uint32_t next = 0;
    if (!addressed_blocks.count(wanted))
      for (const BasicBlock &each : *wanted->getParent()) addressed_blocks[&each] = next++;
    return addressed_blocks.lookup(wanted);
  }

  void define_global(GlobalValue &it, uint32_t index) {
    auto *object = dyn_cast<GlobalObject>(&it);
    auto *variable = dyn_cast<GlobalVariable>(&it);
    auto *code = dyn_cast<Function>(&it);
    uint32_t kind = variable ? 0 : code ? 1 : isa<GlobalAlias>(it) ? 2 : 3, comdat = 0;
    MaybeAlign align = variable ? variable->getAlign() : code ? code->getAlign() : MaybeAlign();
    AttributeList list = code ? code->getAttributes() : AttributeList();
    if (variable) list = variable->getAttributesAsList(AttributeList::FunctionIndex);
    if (const Comdat *group = variable || code ? object->getComdat() : nullptr) {
      auto [entry, is_new] = comdats.try_emplace(group, comdats.size() + 1);
      if (is_new) definitions.put(Tag::comdat, group->getName(), uint32_t(group->getSelectionKind()));
      comdat = entry->second;
    }
    definitions.put(Tag::global, it.getName(), object ? object->getSection() : StringRef(), Wide{align ? align->value() : 0},
                    kind, type(it.getType()), type(it.getValueType()), uint32_t(it.getLinkage()),
                    uint32_t(it.getVisibility()), code ? code->getCallingConv() : 0u, attributes(list), comdat,
                    uint32_t(!it.isDeclaration()), uint32_t(variable && variable->isConstant()),
                    uint32_t(it.isThreadLocal()));
    bool properties[] = {code && code->hasGC(), it.hasPartition(), code && code->hasPrefixData(),
                         code && code->hasPrologueData()};
    for (uint32_t property = 0; property < std::size(properties); property++)
      if (properties[property]) definitions.put(Tag::property, index, property);
    if (object && object->hasMetadata()) {
      SmallVector<std::pair<unsigned, MDNode *>, 4> attachments;
      SmallVector<StringRef, 64> names;
      object->getAllMetadata(attachments);
      module.getContext().getMDKindNames(names);
      for (auto &attachment : attachments) definitions.put(Tag::attachment, index, names[attachment.first]);
    }
  }

  void put_operand(const Value *it) {
    if (it && it == previous) return code.put((next_index - 1) << 2 | Kind::local);
    if (isa_and_nonnull<Instruction, BasicBlock>(it)) {
      auto known = locals.find(it);
      if (known == locals.end()) forward.emplace_back(code.all.size(), it);
      return code.put(known == locals.end() ? 0 : known->second);
    }
    auto *argument = dyn_cast_or_null<Argument>(it);
    code.put(argument && argument->getParent() == function ? argument->getArgNo() << 2 | Kind::local : constant(it));
  }

  // The byte that has it and whether the access is volatile. LLVM keeps a number for C's `consume`.
  static uint32_t access(AtomicOrdering ordering, bool is_volatile) { return rank(ordering) << 1 | is_volatile; }
  static uint32_t rank(AtomicOrdering ordering) { return uint32_t(ordering) - (uint32_t(ordering) > 3); }

  void put_instruction(const Instruction &it) {
    auto begin = [&](uint32_t variant = 0, Align align = Align(), uint32_t access = 0) {
      code.put(opcode(it.getOpcode()) | variant << 8 | Log2(align) << 16 | access << 24, type(it.getType()));
    };
    switch (it.getOpcode()) {
    case Instruction::Load: {
      auto &load = cast<LoadInst>(it);
      begin(0, load.getAlign(), access(load.getOrdering(), load.isVolatile()));
      break;
    }
    case Instruction::Store: {
      auto &store = cast<StoreInst>(it);
      begin(0, store.getAlign(), access(store.getOrdering(), store.isVolatile()));
      break;
    }
    case Instruction::GetElementPtr:
      begin();
      code.put(type(cast<GetElementPtrInst>(it).getSourceElementType()));
      break;
    case Instruction::Alloca: {
      auto &room = cast<AllocaInst>(it);
      if (room.isUsedWithInAlloca() || room.isSwiftError()) fail(Tag::unknown, "an alloca that is inalloca or swifterror");
      begin(0, room.getAlign());
      code.put(type(room.getAllocatedType()));
      break;
    }
    case Instruction::ICmp:
    case Instruction::FCmp:
      begin(cast<CmpInst>(it).getPredicate());
      break;
    case Instruction::LandingPad:
      begin(cast<LandingPadInst>(it).isCleanup());
      break;
    case Instruction::Fence:
      begin(0, Align(), access(cast<FenceInst>(it).getOrdering(), false));
      break;
    case Instruction::AtomicCmpXchg: {
      auto &exchange = cast<AtomicCmpXchgInst>(it);
      begin(rank(exchange.getFailureOrdering()), exchange.getAlign(),
            access(exchange.getSuccessOrdering(), exchange.isVolatile()));
      break;
    }
    case Instruction::AtomicRMW: {
      auto &update = cast<AtomicRMWInst>(it);
      begin(update_number(update.getOperation()), update.getAlign(), access(update.getOrdering(), update.isVolatile()));
      break;
    }
    case Instruction::Call:
    case Instruction::Invoke:
    case Instruction::CallBr: {
      auto &call = cast<CallBase>(it);
      for (unsigned index = 0; index < call.getNumOperandBundles(); index++) {
        OperandBundleUse bundle = call.getOperandBundleAt(index);
        code.put(Tag::bundle, bundle.getTagName(), uint32_t(bundle.Inputs.size()));
        for (const Value *input : bundle.Inputs) put_operand(input);
      }
      begin(isa<CallInst>(call) ? cast<CallInst>(call).getTailCallKind() : CallInst::TCK_None);
      code.put(type(call.getFunctionType()), attributes(call.getAttributes()), call.getCallingConv());
      break;
    }
    default:
      begin();
    }
    size_t count = code.all.size();
    code.put(0u);
    put_operands(it);
    code.all[count] = code.all.size() - count - 1;
    if (const DebugLoc &location = it.getDebugLoc()) code.put(Tag::location, location.getLine(), location.getCol());
  }

  // LLVM's own numbers change between versions. Bitcode's, which these are, do not.
  static uint32_t update_number(AtomicRMWInst::BinOp operation) {
    static constexpr StringLiteral names[] = {
        "xchg", "add",  "sub",  "and",  "nand",      "or",        "xor",       "max",      "min",      "umax",    "umin",
        "fadd", "fsub", "fmax", "fmin", "uinc_wrap", "udec_wrap", "usub_cond", "usub_sat", "fmaximum", "fminimum"};
    return find(names, AtomicRMWInst::getOperationName(operation)) - names;
  }

  void put_operands(const Instruction &it) {
    auto put_indices = [&](ArrayRef<unsigned> indices) {
      for (unsigned index : indices) put_operand(ConstantInt::get(Type::getInt32Ty(it.getContext()), index));
    };
    if (auto *call = dyn_cast<CallBase>(&it)) {
      put_operand(call->getCalledOperand());
      for (const Value *argument : call->args()) put_operand(argument);
    } else if (auto *choice = dyn_cast<SwitchInst>(&it)) {
      put_operand(choice->getCondition());
      for (auto &each : choice->cases()) put_operand(each.getCaseValue());
    } else if (isa<BranchInst, IndirectBrInst>(it)) {
      if (it.getNumOperands() > it.getNumSuccessors()) put_operand(it.getOperand(0));
    } else {
      for (const Value *operand : it.operand_values()) put_operand(operand);
      if (auto *phi = dyn_cast<PHINode>(&it))
        for (const BasicBlock *source : phi->blocks()) put_operand(source);
      else if (auto *extraction = dyn_cast<ExtractValueInst>(&it)) put_indices(extraction->getIndices());
      else if (auto *insertion = dyn_cast<InsertValueInst>(&it)) put_indices(insertion->getIndices());
      else if (auto *shuffle = dyn_cast<ShuffleVectorInst>(&it)) put_operand(shuffle->getShuffleMaskForBitcode());
    }
    if (it.isTerminator())
      for (unsigned index = 0, count = it.getNumSuccessors(); index < count; index++) put_operand(it.getSuccessor(index));
  }

public:
  Words definitions, code;

  explicit Sweep(Module &module) : module(module) {}

  void sweep_globals() {
    globals = jitney::numbered_globals(module);
    NamedMDNode *units = module.getNamedMetadata("llvm.dbg.cu");
#if LLVM_VERSION_MAJOR < 21
    StringRef triple = module.getTargetTriple();
#else
    StringRef triple = module.getTargetTriple().str();
#endif
    definitions.put(Tag::module, triple, StringRef(module.getDataLayoutStr()),
                    uint32_t(!module.getModuleInlineAsm().empty()), uint32_t(units && units->getNumOperands() > 0),
                    uint32_t(globals.size()));
    if (NamedMDNode *flags = module.getModuleFlagsMetadata())
      for (MDNode *flag : flags->operands()) {
        auto *name = flag->getNumOperands() == 3 ? dyn_cast_or_null<MDString>(flag->getOperand(1)) : nullptr;
        if (name) definitions.put(Tag::flag, name->getString());
        else fail(Tag::invalid, "a module flag must have a behaviour, a name and a value");
      }
    constants.reserve(2 * globals.size());
    for (uint32_t index = 0; index < globals.size(); index++) {
      constants[globals[index]] = index << 2 | Kind::global;
      define_global(*globals[index], index);
    }
    for (uint32_t index = 0; index < globals.size(); index++) {
      auto *code = dyn_cast<Function>(globals[index]);
      if (code && code->hasPersonalityFn()) definitions.put(Tag::personality, index, constant(code->getPersonalityFn()));
      if (!code && !globals[index]->isDeclaration())
        definitions.put(Tag::initializer, index, constant(globals[index]->getOperand(0)));
    }
  }

  // The glue is one large unit, in which the compiler gives up on inlining even LLVM's accessors.
  __attribute__((flatten)) void sweep_function(uint32_t index) {
    function = cast<Function>(globals[index]);
    locals.clear();
    forward.clear();
    previous = nullptr;
    next_index = function->arg_size();
    uint32_t next_block = 0;
    for (const BasicBlock &each : *function) {
      locals[&each] = next_block++ << 2 | Kind::block;
      prefetch_after(each);
      bool is_ended = false;
      for (const Instruction &it : each) {
        prefetch_after(it);
        if (std::exchange(is_ended, it.isTerminator())) fail(Tag::invalid, "a block goes on after its terminator");
        put_instruction(it);
        if (!it.use_empty() && !(it.hasOneUse() && it.user_back() == it.getNextNode()))
          locals[&it] = next_index << 2 | Kind::local;
        previous = &it;
        next_index++;
      }
      if (!is_ended) fail(Tag::invalid, "a block does not end with a terminator");
    }
    for (auto [position, value] : forward) {
      auto known = locals.find(value);
      code.all[position] = known != locals.end() ? known->second : fail(Tag::invalid, "an operand is in another function");
    }
  }

  // Where the last function and each of its locations are in the source. A file's names follow its first mention.
  void sweep_origin() {
    auto *subprogram = dyn_cast_or_null<DISubprogram>(function->getMetadata(LLVMContext::MD_dbg));
    if (!subprogram) return;
    auto text = [](Metadata *it) { return isa_and_nonnull<MDString>(it) ? cast<MDString>(it)->getString() : ""; };
    SmallDenseMap<DIFile *, uint32_t, 8> files;
    auto put_file = [&](Metadata *scope) {
      auto *file = isa_and_nonnull<DIScope>(scope) ? dyn_cast_or_null<DIFile>(cast<DIScope>(scope)->getRawFile()) : nullptr;
      auto [entry, is_new] = files.try_emplace(file, files.size());
      code.put(entry->second);
      if (is_new) code.put(text(file ? file->getRawDirectory() : nullptr), text(file ? file->getRawFilename() : nullptr));
    };
    code.put(text(subprogram->getRawName()), subprogram->getLine(), subprogram->getScopeLine());
    put_file(subprogram);
    for (const Instruction &it : instructions(*function))
      if (const DebugLoc &location = it.getDebugLoc()) put_file(location->getRawScope());
  }
};

struct Swept {
  const uint32_t *definitions;
  size_t definition_count;
  const uint32_t *code;
  size_t code_count;
};

} // namespace sweep

extern "C" sweep::Sweep *jitney_llvm_begin_sweep(Module *module) { return new sweep::Sweep(*module); }

extern "C" sweep::Swept jitney_llvm_sweep(sweep::Sweep *it, uint32_t function) {
  it->definitions.all.clear();
  it->code.all.clear();
  if (function == UINT32_MAX) it->sweep_globals();
  else if (function == UINT32_MAX - 1) it->sweep_origin();
  else it->sweep_function(function);
  return {it->definitions.all.data(), it->definitions.all.size(), it->code.all.data(), it->code.all.size()};
}

extern "C" void jitney_llvm_end_sweep(sweep::Sweep *it) { delete it; }
