#pragma once

#include "binding.h"

// The function of libjitney-orc.so if that serves this LLVM, and otherwise LLVM's own.
__attribute__((visibility("hidden"))) void *choose_orc(const char *name, void *llvms);
