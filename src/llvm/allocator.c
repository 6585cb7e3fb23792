// Keeps a back end and its LLVM on the process's allocator.
//
// A host that exports an LLVM of its own would capture the references of ours. The core then loads the back end with
// RTLD_DEEPBIND, so that it and its libraries are searched first. But that would also give them the C library's `malloc`
// where the host has replaced it, and blocks pass between LLVM and libraries that are bound to the host's. The back end
// is first in that search, so it defines the allocation functions itself, and forwards each to the process's.
//
// Only the shared back end has this file.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>

// Any of them. It ignores the arguments that it does not have.
typedef size_t Function(size_t, size_t, size_t);

static Function *find(const char *name) {
  void *program = dlopen(NULL, RTLD_LAZY);
  void *found = dlsym(program, name);
  // A host in C has no `operator new`.
  if (!found) found = dlsym(RTLD_NEXT, name);
  // `dlsym` goes by its return address, so the call must not become a jump.
  __asm__ volatile("" : "+r"(found));
  return (Function *)found;
}

// LLVM's constructors allocate before any of ours could run, so each function is looked up at its first call.
#define FORWARD(name)                                                                                                  \
  size_t forward_##name(size_t first, size_t second, size_t third) __asm__(#name);                                     \
  size_t forward_##name(size_t first, size_t second, size_t third) {                                                   \
    static Function *_Atomic target;                                                                                   \
    if (!target) target = find(#name);                                                                                 \
    return target(first, second, third);                                                                               \
  }

FORWARD(malloc)
FORWARD(calloc)
FORWARD(realloc)
FORWARD(reallocarray)
FORWARD(free)
FORWARD(aligned_alloc)
FORWARD(memalign)
FORWARD(posix_memalign)
FORWARD(malloc_usable_size)

// `new` and `delete`, for single objects (w, l) and for arrays (a).
#define FORWARD_OPERATORS(new, delete)                                                                                 \
  FORWARD(_Zn##new##m)                                                                                                 \
  FORWARD(_Zn##new##mRKSt9nothrow_t)                                                                                   \
  FORWARD(_Zn##new##mSt11align_val_t)                                                                                  \
  FORWARD(_Zn##new##mSt11align_val_tRKSt9nothrow_t)                                                                    \
  FORWARD(_Zd##delete##Pv)                                                                                             \
  FORWARD(_Zd##delete##Pvm)                                                                                            \
  FORWARD(_Zd##delete##PvRKSt9nothrow_t)                                                                               \
  FORWARD(_Zd##delete##PvSt11align_val_t)                                                                              \
  FORWARD(_Zd##delete##PvmSt11align_val_t)                                                                             \
  FORWARD(_Zd##delete##PvSt11align_val_tRKSt9nothrow_t)

FORWARD_OPERATORS(w, l)
FORWARD_OPERATORS(a, a)
