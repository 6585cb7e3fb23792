#pragma once

#include "binding.h"

// Changes an `LLJITBuilderState` of the LLVM that has this function, unless Jitney does not serve that.
__attribute__((visibility("default"))) void jitney_configure_lljit(const void *llvms, void *builder);
