// What the baseline compiler must know, and LLVM's C API does not tell in every version.

#include <llvm-c/Core.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/Intrinsics.h>
#include <llvm/IR/Module.h>

using namespace llvm;

namespace {

struct Bytes {
  const char *start;
  size_t size;
};

Bytes bytes_of(StringRef text) { return {text.data(), text.size()}; }

} // namespace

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

extern "C" bool jitney_llvm_must_be_tail(Value *value) { return cast<CallBase>(value)->isMustTailCall(); }

extern "C" bool jitney_llvm_has_bundles(Value *value) { return cast<CallBase>(value)->hasOperandBundles(); }

// Whether inline assembly has no text, and so only stands in the optimizer's way.
extern "C" bool jitney_llvm_is_blank(Value *value) {
  return StringRef(cast<InlineAsm>(value)->getAsmString()).trim().empty();
}

// Whether a function asks for bytes around its code, or for more than code.
extern "C" bool jitney_llvm_has_extras(Value *value) {
  auto *function = cast<Function>(value);
  return function->hasPrefixData() || function->hasPrologueData() || function->hasGC() ||
         (function->hasMetadata() && (function->getMetadata("func_sanitize") || function->getMetadata("kcfi_type") ||
                                      function->getMetadata("pcsections")));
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
