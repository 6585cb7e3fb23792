// The ways to make an MCJIT. LLVM calls its own functions directly, so each has to be caught where the host calls it.
// They all go on to LLVM, which by then has Jitney's engine in its hook.
#include <stddef.h>

#include "binding.h"

static void *attach_first(__attribute__((unused)) const char *name, void *llvms) {
  if (llvms) jitney_attach(llvms);
  return llvms;
}

INTERPOSE(_ZN4llvm13EngineBuilder6createEPNS_13TargetMachineE, attach_first);
INTERPOSE(LLVMCreateExecutionEngineForModule, attach_first);
INTERPOSE(LLVMCreateJITCompilerForModule, attach_first);
INTERPOSE(LLVMCreateMCJITCompilerForModule, attach_first);

static void *pass_on(__attribute__((unused)) const char *name, void *llvms) { return llvms; }

// Only its address matters. Mesa keys its shader cache on the build of the library that has this, and so version 1
// stays out of the cache that it uses without Jitney, where nothing would ever optimize it.
INTERPOSE(LLVMLinkInMCJIT, pass_on);
