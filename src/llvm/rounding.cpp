// Leaves the optimizer no choice of how to round, so that a function gives the same results in every version.
//
// `llvm.fmuladd` may round once or twice, and becomes whichever version 1 has chosen. The inexact functions of the maths
// library are not correctly rounded, so folding `sinf(1)` or turning `pow(x, 2)` into a product may change the last bit.
// They stay the calls that they are in version 1. Fast-math flags allow a change, and keep their effect.

#include "interface.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Module.h>

using namespace llvm;

namespace {

// As in `compile/llvm/interface.rs`.
enum class MulAdd : uint8_t { either, apart, fused };

struct MulAddQuestion {
  MulAdd (*function)(void *closure, jitney::Bytes name);
  void *closure;
};

bool is_inexact(StringRef name) {
  static constexpr const char *names[] = {"acos",  "acosh", "asin", "asinh", "atan",   "atan2", "atanh", "cabs",
                                          "cbrt",  "cos",   "cosh", "erf",   "exp",    "exp10", "exp2",  "expm1",
                                          "hypot", "log",   "log2", "log10", "log1p",  "pow",   "sin",   "sincos",
                                          "sinh",  "tan",   "tanh", "erfc",  "lgamma", "tgamma"};
  return is_contained(names, name);
}

void replace(CallBase &call, Value *result) {
  call.replaceAllUsesWith(result);
  call.eraseFromParent();
}

void settle_muladd(CallBase &call, MulAdd choice) {
  Type *element = call.getType()->getScalarType();
  // LLVM vectorizes a sum of products only in this form.
  if (call.hasAllowReassoc()) return;
  // Whether a `half` is fused depends on more.
  if (choice == MulAdd::either || (choice == MulAdd::fused && element->isHalfTy())) return;
  IRBuilder<> builder(&call);
  builder.setFastMathFlags(call.getFastMathFlags());
  SmallVector<Value *, 3> operands(call.args());
  if (choice == MulAdd::fused && (element->isFloatTy() || element->isDoubleTy()))
    return replace(call, builder.CreateIntrinsic(Intrinsic::fma, call.getType(), operands, &call));
  replace(call, builder.CreateFAdd(builder.CreateFMul(operands[0], operands[1]), operands[2]));
}

// Of the library's function, lane by lane. Like the intrinsic, it can be moved and merged.
Value *call_library(IRBuilder<> &builder, StringRef name, ArrayRef<Value *> operands) {
  Type *type = operands[0]->getType();
  auto each = [&](auto change) { return to_vector<2>(map_range(operands, change)); };
  if (auto *vector = dyn_cast<FixedVectorType>(type)) {
    Value *result = UndefValue::get(type);
    for (uint64_t lane = 0; lane < vector->getNumElements(); lane++) {
      auto lanes = each([&](Value *operand) { return builder.CreateExtractElement(operand, lane); });
      result = builder.CreateInsertElement(result, call_library(builder, name, lanes), lane);
    }
    return result;
  }
  if (type->getScalarSizeInBits() == 16) {
    auto widened = each([&](Value *operand) { return builder.CreateFPExt(operand, builder.getFloatTy()); });
    return builder.CreateFPTrunc(call_library(builder, name, widened), type);
  }
  std::string symbol = name.str() + (type->isFloatTy() ? "f" : type->isDoubleTy() ? "" : "l");
  auto *signature = FunctionType::get(type, SmallVector<Type *, 2>(operands.size(), type), false);
  CallInst *call = builder.CreateCall(builder.GetInsertBlock()->getModule()->getOrInsertFunction(symbol, signature), operands);
  call->setDoesNotAccessMemory();
  for (auto kind : {Attribute::NoBuiltin, Attribute::NoUnwind, Attribute::WillReturn}) call->addFnAttr(kind);
  return call;
}

void keep_call(CallBase &call, StringRef name) {
  if (isa<FPMathOperator>(call) && call.hasApproxFunc()) return;
  if (!name.consume_front("llvm.")) {
    bool has_suffix = name.size() > 1 && (name.back() == 'f' || name.back() == 'l');
    if (is_inexact(name) || (has_suffix && is_inexact(name.drop_back()))) call.addFnAttr(Attribute::NoBuiltin);
    return;
  }
  name = name.split('.').first;
  if (!is_inexact(name) || !call.getCalledFunction()->getIntrinsicID()) return;
  Type *type = call.getArgOperand(0)->getType();
  if (isa<ScalableVectorType>(type) || type->getScalarSizeInBits() > 80) return;
  IRBuilder<> builder(&call);
  SmallVector<Value *, 2> operands(call.args());
  if (name != "sincos") return replace(call, call_library(builder, name, operands));
  Value *sine = builder.CreateInsertValue(UndefValue::get(call.getType()), call_library(builder, "sin", operands), 0);
  replace(call, builder.CreateInsertValue(sine, call_library(builder, "cos", operands), 1));
}

} // namespace

extern "C" void jitney_llvm_fix_rounding(Module *module, bool keeps_maths, const MulAddQuestion *muladd) {
  for (Function &function : *module)
    for (Instruction &instruction : make_early_inc_range(instructions(function))) {
      auto *call = dyn_cast<CallBase>(&instruction);
      Function *callee = call ? call->getCalledFunction() : nullptr;
      if (callee && callee->getIntrinsicID() == Intrinsic::fmuladd)
        settle_muladd(*call, muladd->function(muladd->closure, jitney::bytes_of(function.getName())));
      else if (callee && keeps_maths) keep_call(*call, callee->getName());
    }
}
