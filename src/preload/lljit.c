// The way to make an LLJIT or an LLLazyJIT from C++. A builder's `create` is a template, so the host's own code calls these
// to finish the builder. They go on to LLVM, with a builder that will put Jitney's layers in the JIT.
#include <errno.h>
#include <stddef.h>

#include "lljit.h"

static void *pass_on(__attribute__((unused)) const char *name, void *llvms) { return llvms; }

// These are methods of the builder that return an `Error`. A host such as `lli` starts its program with whatever `errno` is.
__attribute__((used)) void *route_builder(struct function *function, const void *caller, void *second, void *first) {
  int hosts_errno = errno;
  void *llvms = route_call(function, caller);
  jitney_configure_lljit(llvms, THIS_BESIDE_RESULT(first, second));
  errno = hosts_errno;
  return llvms;
}

#define INTERPOSE_BUILDER(name)                                               \
  __attribute__((used)) struct function about_##name = {#name, pass_on, NULL}; \
  DEFINE_ROUTED(name, route_builder, about_##name)

INTERPOSE_BUILDER(_ZN4llvm3orc17LLJITBuilderState22prepareForConstructionEv);
INTERPOSE_BUILDER(_ZN4llvm3orc21LLLazyJITBuilderState22prepareForConstructionEv);
