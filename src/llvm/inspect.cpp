// What the baseline compiler must know, and LLVM's C API does not tell in every version.

#include "available.h"
#include "interface.h"
#include "split/split.h"

#include <llvm-c/Comdat.h>
#include <llvm-c/Core.h>
#include <llvm-c/Target.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/Intrinsics.h>
#include <llvm/IR/Module.h>
#if LLVM_VERSION_MAJOR < 17
#include <llvm/Analysis/EHPersonalities.h>
#else
#include <llvm/IR/EHPersonalities.h>
#endif

using namespace llvm;

using jitney::Bytes;
using jitney::bytes_of;

// Of an integer or a float of up to 128 bits.
extern "C" void jitney_llvm_constant_bits(Value *value, uint64_t words[2]) {
  auto copy = [&](const APInt &bits) { std::copy_n(bits.getRawData(), std::min(bits.getNumWords(), 2u), words); };
  if (auto *integer = dyn_cast<ConstantInt>(value)) return copy(integer->getValue());
  copy(cast<ConstantFP>(value)->getValueAPF().bitcastToAPInt());
}

extern "C" Bytes jitney_llvm_constant_data(Value *value) {
  return bytes_of(cast<ConstantDataSequential>(value)->getRawDataValues());
}

extern "C" Value *jitney_llvm_constant_element(Value *value, unsigned index) {
  return cast<Constant>(value)->getAggregateElement(index);
}

extern "C" Value *jitney_llvm_case_value(Value *value, unsigned index) {
  return (cast<SwitchInst>(value)->case_begin() + index)->getCaseValue();
}

extern "C" BasicBlock *jitney_llvm_addressed_block(Value *value) { return cast<BlockAddress>(value)->getBasicBlock(); }

extern "C" Bytes jitney_llvm_intrinsic_name(unsigned id) { return bytes_of(Intrinsic::getBaseName(id)); }

// Equal for two functions or calls exactly if they have the same attributes.
extern "C" void *jitney_llvm_attributes_key(Value *value) {
  auto *call = dyn_cast<CallBase>(value);
  return (call ? call->getAttributes() : cast<Function>(value)->getAttributes()).getRawPointer();
}

extern "C" Bytes jitney_llvm_attribute_name(LLVMAttributeRef handle) {
  Attribute attribute = unwrap(handle);
  return bytes_of(attribute.isStringAttribute() ? attribute.getKindAsString()
                                                : Attribute::getNameFromAttrKind(attribute.getKindAsEnum()));
}

extern "C" unsigned jitney_llvm_bundle_count(Value *value) { return cast<CallBase>(value)->getNumOperandBundles(); }

extern "C" Bytes jitney_llvm_bundle_tag(Value *value, unsigned index) {
  return bytes_of(cast<CallBase>(value)->getOperandBundleAt(index).getTagName());
}

extern "C" Value *jitney_llvm_without_casts(Value *value) { return value->stripPointerCasts(); }

extern "C" bool jitney_llvm_is_available(Value *value) { return jitney::is_available(*cast<GlobalValue>(value)); }

extern "C" bool jitney_llvm_is_always_inlined(Value *value) {
  return jitney::is_always_inlined(*cast<GlobalValue>(value));
}

extern "C" bool jitney_llvm_must_be_inlined(Value *value) {
  auto *function = dyn_cast<Function>(value);
  return function && jitney::must_be_inlined(*function);
}

extern "C" bool jitney_llvm_has_address_taken(Value *value) { return cast<Function>(value)->hasAddressTaken(); }

// Whether its frames are shown to its personality even if it has no landing pad. Those that LLVM knows do nothing then.
extern "C" bool jitney_llvm_always_needs_personality(Value *value) {
  auto *function = cast<Function>(value);
  return function->hasPersonalityFn() && !isNoOpWithoutInvoke(classifyEHPersonality(function->getPersonalityFn()));
}

// Whether inline assembly only stands in the optimizer's way. Even with no text it can copy: an input that is tied to an
// output reaches that, unless both are the same memory.
extern "C" bool jitney_llvm_is_barrier(Value *value) {
  auto *assembly = cast<InlineAsm>(value);
  auto copies = [](const InlineAsm::ConstraintInfo &it) {
    return it.Type == InlineAsm::isOutput && (!it.isIndirect || it.hasMatchingInput() || it.isMultipleAlternative ||
                                              it.Codes != InlineAsm::ConstraintCodeVector{"m"});
  };
  return StringRef(assembly->getAsmString()).trim().empty() && none_of(assembly->ParseConstraints(), copies);
}

// As in `treatment.rs`.
enum class Subject : uint8_t { property, attachment, variable_attribute };

// Shows what a global has beyond what all have.
extern "C" void jitney_llvm_for_each_property(Value *value, void (*visit)(void *, Subject, Bytes, Bytes), void *context) {
  auto show = [&](Subject subject, StringRef name, StringRef text = "") {
    visit(context, subject, bytes_of(name), bytes_of(text));
  };
  auto show_if = [&](bool has_it, StringRef name) { has_it ? show(Subject::property, name) : void(); };
  auto *global = cast<GlobalValue>(value);
  show_if(global->getDLLStorageClass() != GlobalValue::DefaultStorageClass, "dllstorage");
  show_if(global->hasPartition(), "partition");
  if (auto *function = dyn_cast<Function>(global)) {
    show_if(function->hasPrefixData(), "prefix");
    show_if(function->hasPrologueData(), "prologue");
    show_if(function->hasGC(), "gc");
    show_if(function->hasPersonalityFn(), "personality");
  } else if (auto *variable = dyn_cast<GlobalVariable>(global)) {
    show_if(variable->isExternallyInitialized(), "externally_initialized");
#if LLVM_VERSION_MAJOR >= 15
    show_if(variable->hasSanitizerMetadata(), "sanitizer");
#endif
#if LLVM_VERSION_MAJOR >= 18
    show_if(variable->getCodeModel().has_value(), "code_model");
#endif
    for (Attribute attribute : variable->getAttributes())
      visit(context, Subject::variable_attribute, jitney_llvm_attribute_name(wrap(attribute)), {});
  }
  auto *object = dyn_cast<GlobalObject>(global);
  if (object && object->hasComdat()) {
    Comdat::SelectionKind kind = object->getComdat()->getSelectionKind();
    show(Subject::property, "comdat", kind == Comdat::Any ? "any" : kind == Comdat::NoDeduplicate ? "nodeduplicate" : "");
  }
  if (object && object->hasMetadata()) {
    SmallVector<std::pair<unsigned, MDNode *>, 4> attachments;
    SmallVector<StringRef, 64> names;
    object->getAllMetadata(attachments);
    object->getContext().getMDKindNames(names);
    for (auto [kind, node] : attachments) show(Subject::attachment, names[kind]);
  }
}

// Asking for the size of such a type is a fatal error.
extern "C" bool jitney_llvm_is_scalable(Type *type) {
#if LLVM_VERSION_MAJOR < 17
  auto *structure = dyn_cast<StructType>(type);
  return isa<ScalableVectorType>(type) || (structure && structure->containsScalableVectorType());
#else
  return type->isScalableTy();
#endif
}

// The functions that `baseline/read/llvm.rs` calls.
extern "C" void *jitney_llvm_find_reader_function(const char *wanted) {
#define F(name) {#name, reinterpret_cast<void *>(name)}
  static const std::pair<const char *, void *> functions[] = {
      F(LLVMGetModuleDataLayout), F(LLVMGetFirstFunction), F(LLVMGetFirstGlobal), F(LLVMGetFirstGlobalAlias),
      F(LLVMGetFirstGlobalIFunc), F(LLVMGetNamedFunction), F(LLVMGetModuleInlineAsm),
      F(LLVMGetNamedMetadataNumOperands), F(LLVMCopyModuleFlagsMetadata), F(LLVMABISizeOfType),
      F(LLVMABIAlignmentOfType), F(LLVMPreferredAlignmentOfGlobal), F(LLVMOffsetOfElement), F(LLVMGetTypeKind),
      F(jitney_llvm_is_scalable), F(LLVMGetIntTypeWidth), F(LLVMGetPointerAddressSpace), F(LLVMGetElementType),
      F(LLVMGetArrayLength), F(LLVMGetVectorSize), F(LLVMCountStructElementTypes), F(LLVMStructGetTypeAtIndex),
      F(LLVMGetReturnType), F(LLVMIsFunctionVarArg), F(LLVMPrintTypeToString), F(LLVMGetFirstInstruction),
      F(LLVMGetBasicBlockTerminator), F(LLVMGetComdatSelectionKind), F(jitney_llvm_attribute_name),
      F(LLVMIsStringAttribute), F(LLVMGetEnumAttributeValue), F(LLVMGetTypeAttributeValue),
      F(LLVMGetStringAttributeValue), F(LLVMGetValueKind), F(LLVMTypeOf), F(LLVMGetOperand), F(LLVMGetNumOperands),
      F(LLVMGetValueName2), F(LLVMPrintValueToString), F(LLVMGetAlignment), F(LLVMGetLinkage), F(LLVMGetVisibility),
      F(LLVMGlobalGetValueType), F(LLVMIsDeclaration), F(LLVMGetSection), F(LLVMGetComdat), F(jitney_llvm_is_available),
      F(jitney_llvm_is_always_inlined), F(jitney_llvm_must_be_inlined), F(jitney_llvm_for_each_property),
      F(LLVMIsThreadLocal), F(LLVMIsGlobalConstant), F(LLVMGetNextFunction), F(LLVMGetNextGlobal),
      F(LLVMGetNextGlobalAlias), F(LLVMGetNextGlobalIFunc), F(jitney_llvm_prefetch), F(LLVMGetEntryBasicBlock),
      F(LLVMCountParams), F(LLVMGetParam), F(LLVMGetFunctionCallConv), F(LLVMGetPersonalityFn),
      F(jitney_llvm_has_address_taken), F(jitney_llvm_always_needs_personality), F(LLVMGetIntrinsicID),
      F(LLVMGetAttributeCountAtIndex), F(LLVMGetAttributesAtIndex), F(jitney_llvm_attributes_key),
      F(LLVMGetConstOpcode), F(jitney_llvm_constant_element), F(LLVMIsNull), F(jitney_llvm_addressed_block),
      F(jitney_llvm_is_barrier), F(jitney_llvm_without_casts), F(jitney_llvm_constant_bits),
      F(jitney_llvm_constant_data), F(LLVMGetInstructionOpcode), F(LLVMGetNextInstruction), F(LLVMGetNumSuccessors),
      F(LLVMGetSuccessor), F(jitney_llvm_case_value), F(LLVMCountIncoming), F(LLVMGetIncomingBlock),
      F(LLVMGetICmpPredicate), F(LLVMGetFCmpPredicate), F(LLVMGetAllocatedType), F(LLVMGetGEPSourceElementType),
      F(LLVMGetVolatile), F(LLVMGetOrdering), F(LLVMGetAtomicRMWBinOp), F(LLVMGetMaskValue), F(LLVMIsCleanup),
      F(LLVMGetNumIndices), F(LLVMGetIndices), F(LLVMGetCalledValue), F(LLVMGetCalledFunctionType),
      F(LLVMGetNumArgOperands), F(LLVMGetInstructionCallConv), F(jitney_llvm_tail), F(jitney_llvm_bundle_count),
      F(jitney_llvm_bundle_tag), F(LLVMGetCallSiteAttributeCount), F(LLVMGetCallSiteAttributes),
      F(jitney_llvm_intrinsic_name), F(LLVMModuleFlagEntriesGetKey), F(LLVMDisposeModuleFlagsMetadata),
      F(LLVMDisposeMessage)};
#undef F
  for (auto [name, address] : functions)
    if (strcmp(name, wanted) == 0) return address;
  return nullptr;
}
