// `ExecutionEngine::runFunction`, for the signatures that MCJIT has: no parameters, or the first few of `main`'s.

#pragma once

#include <llvm/ExecutionEngine/GenericValue.h>
#include <llvm/IR/DerivedTypes.h>

#include <optional>

namespace jitney::mcjit {

template <class Result, class... Arguments> Result call(void *function, Arguments... arguments) {
  return reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...);
}

inline bool is_like_main(const llvm::FunctionType &type) {
  unsigned count = type.getNumParams();
  if (count < 1 || count > 3 || !type.getParamType(0)->isIntegerTy(32)) return false;
  for (llvm::Type *parameter : type.params().drop_front())
    if (!parameter->isPointerTy()) return false;
  return type.getReturnType()->isIntegerTy(32) || type.getReturnType()->isVoidTy();
}

// Gives nothing for any other signature.
inline std::optional<llvm::GenericValue> run(void *function, const llvm::FunctionType &type,
                                             llvm::ArrayRef<llvm::GenericValue> arguments) {
  llvm::GenericValue result;
  llvm::Type *returned = type.getReturnType();
  if (arguments.size() != type.getNumParams()) return {};
  if (is_like_main(type)) {
    // A function does not mind arguments that it has no parameter for.
    auto pointer = [&](size_t index) { return index < arguments.size() ? arguments[index].PointerVal : nullptr; };
    uint32_t count = arguments[0].IntVal.getZExtValue();
    result.IntVal = llvm::APInt(32, call<uint32_t>(function, count, pointer(1), pointer(2)));
  } else if (!arguments.empty()) {
    return {};
  } else if (returned->isVoidTy()) {
    call<void>(function);
    result.IntVal = llvm::APInt(32, 0);
  } else if (returned->isIntegerTy() && returned->getIntegerBitWidth() <= 64) {
    result.IntVal = llvm::APInt(64, call<uint64_t>(function)).zextOrTrunc(returned->getIntegerBitWidth());
  } else if (returned->isFloatTy()) {
    result.FloatVal = call<float>(function);
  } else if (returned->isDoubleTy()) {
    result.DoubleVal = call<double>(function);
  } else if (returned->isPointerTy()) {
    result.PointerVal = call<void *>(function);
  } else {
    return {};
  }
  return result;
}

} // namespace jitney::mcjit
