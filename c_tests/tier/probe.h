/* A module that tells whether it was optimized, and the way into its reoptimization. */
#pragma once
#include "tiering.h"

#include <llvm-c/Core.h>

/* Its `f` returns 1 only if passes have run on it with its callee in reach. */
static const char PROBE[] = "declare i1 @llvm.is.constant.i32(i32)\n"
    "define internal i1 @known(i32 %x) { %k = call i1 @llvm.is.constant.i32(i32 %x)  ret i1 %k }\n"
    "define i32 @f() { %k = call i1 @known(i32 3)  %r = zext i1 %k to i32  ret i32 %r }";

static inline jitney_module *add_probe(void) {
  jitney_module *module = add("probe", text(PROBE));
  OK(jitney_module_link(module));
  return module;
}

static inline void set_hook(jitney_revision_hook hook, void *data) { OK(jitney_session_set_reoptimize_hook(session(), hook, data, NULL)); }

static inline LLVMValueRef function_of(jitney_revision *revision, const char *name) {
  return LLVMGetNamedFunction(jitney_revision_llvm_module(revision), name);
}
