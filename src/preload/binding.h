// Stands between a host and a few of LLVM's functions.
//
// The loader binds a call to the first library in the global scope that has the name, so a preloaded library gets the
// calls of every other, even of one that is opened later with RTLD_LOCAL. What it does not get is the function that it
// has displaced. RTLD_NEXT cannot see into a local scope, and a process may have two LLVMs, as with Mesa and Numba. So
// that is looked for as the caller would have, and each call site is bound on its own, at its first call.
#pragma once

#include <stdbool.h>

#ifdef __aarch64__
#include "aarch64.h"
#else
#include "x86_64.h"
#endif

#pragma GCC visibility push(hidden)

struct site;

// One of LLVM's functions that this library defines.
struct function {
  const char *name;
  // Gives what is to be called in place of LLVM's own, which is null if the process has none.
  void *(*choose)(const char *name, void *llvms);
  struct site *_Atomic sites;
};

// The section makes a table of them.
#define INTERPOSE(name, choose)                                                                                  \
  __attribute__((section("interposed"), aligned(8), used)) struct function about_##name = {#name, choose, NULL}; \
  DEFINE_ROUTED(name, route_call, about_##name)

void *route_call(struct function *function, const void *caller);

// The C library's `dlsym`, whoever has interposed it.
typedef void *dlsym_function(void *scope, const char *name);
dlsym_function *loaders_dlsym(void);

// What `dlsym` would find if no library of Jitney's had the name.
void *find_llvms(void *scope, const char *name);

// The same for a call from this address.
void *find_callers(const void *caller, const char *name);

#pragma GCC visibility pop

// Gets ready to stand in for the LLVM that has this function, and says whether it will. Every library that stands in
// exports this, and so they know each other.
__attribute__((visibility("default"))) bool jitney_attach(const void *llvms);
