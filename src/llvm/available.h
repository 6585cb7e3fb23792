// An `available_externally` definition is a copy, for the optimizer to look into, of one that is said to be elsewhere.
//
// Often it is nowhere, and the program links only because every use was inlined: a C99 `inline` function, an
// `always_inline` member of an `extern template`, a `static constexpr` member before C++17. So code that still refers to
// one carries the copy along, and the linker uses that if it finds no other definition. See `link/available.rs`.

#pragma once

#include <llvm/Analysis/InlineCost.h>
#include <llvm/IR/Module.h>

namespace jitney {

// These names are in `link/available.rs` too.
constexpr char available_code[] = ".text.jitney.available", available_data[] = ".rodata.jitney.available";

// Marks a function that was imported from a library which does define it.
constexpr char imported_attribute[] = "jitney-imported";

// Whether its copy is carried along. One of a table of addresses, such as a vtable, would need what the code does not.
inline bool is_available(const llvm::GlobalValue &global) {
  if (!global.hasAvailableExternallyLinkage() || global.isDeclaration()) return false;
  if (auto *function = llvm::dyn_cast<llvm::Function>(&global)) return !function->hasFnAttribute(imported_attribute);
  auto *variable = llvm::dyn_cast<llvm::GlobalVariable>(&global);
  return variable && variable->isConstant() && !variable->isThreadLocal() &&
         !variable->getInitializer()->needsRelocation();
}

// Whether LLVM inlines the copy at every level. Calls then mean this body, whatever else has its name.
inline bool is_always_inlined(const llvm::GlobalValue &global) {
  auto *function = llvm::dyn_cast<llvm::Function>(&global);
  return function && is_available(*function) && function->hasFnAttribute(llvm::Attribute::AlwaysInline) &&
         llvm::isInlineViable(const_cast<llvm::Function &>(*function)).isSuccess();
}

// Makes it a definition that LLVM keeps, and generates where the linker expects it.
inline void carry_along(llvm::GlobalObject &object) {
  object.setLinkage(llvm::GlobalValue::WeakODRLinkage);
  object.setSection(llvm::isa<llvm::Function>(object) ? available_code : available_data);
  object.setVisibility(llvm::GlobalValue::DefaultVisibility);
  object.setDSOLocal(false);
}

} // namespace jitney
