// What `jitney exec` preloads. Most processes have no JIT, so this needs only the C library, and does nothing until a
// function of LLVM's is called or looked up. Then it opens libjitney-orc.so or libjitney-mcjit.so.
//
// `dlopen` is left alone, since what it finds depends on who calls it. So does `dlsym`, which therefore is reached by a
// jump, with the caller's return address.
#define _GNU_SOURCE
#include "preload.h"

#include "lljit.h"

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

struct front_door {
  const char *file;
  void *_Atomic library;
};

static struct front_door orc = {.file = "libjitney-orc.so"}, mcjit = {.file = "libjitney-mcjit.so"};

static void *open_in_install(const char *file) {
  Dl_info own;
  char own_path[PATH_MAX], path[PATH_MAX + NAME_MAX];
  if (!dladdr(&orc, &own) || !realpath(own.dli_fname, own_path)) {
    fprintf(stderr, "jitney: warning: the JIT is left to LLVM, since Jitney's files cannot be found: %m\n");
    return NULL;
  }
  snprintf(path, sizeof path, "%s/%s", dirname(dirname(own_path)), file);
  void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!library) fprintf(stderr, "jitney: warning: the JIT is left to LLVM, since %s\n", dlerror());
  return library;
}

// The first outcome stands, even a failure: a host must not get half of its functions from each side.
static void *find_in(struct front_door *door, const char *name) {
  static char failed;
  if (!door->library) {
    void *none = NULL, *opened = open_in_install(door->file);
    atomic_compare_exchange_strong(&door->library, &none, opened ? opened : &failed);
  }
  return door->library == &failed ? NULL : loaders_dlsym()(door->library, name);
}

static bool attach(struct front_door *door, const void *llvms) {
  typeof(jitney_attach) *its_attach = find_in(door, "jitney_attach");
  return its_attach && its_attach(llvms);
}

// mcjit.c calls this, here as in libjitney-mcjit.so.
bool jitney_attach(const void *llvms) { return attach(&mcjit, llvms); }

// lljit.c calls this, here as in libjitney-orc.so.
void jitney_configure_lljit(const void *llvms, void *builder) {
  typeof(jitney_configure_lljit) *configure = find_in(&orc, "jitney_configure_lljit");
  if (configure) configure(llvms, builder);
}

// A host that was linked with libjitney-orc.so may call what its LLVM lacks.
void *choose_orc(const char *name, void *llvms) { return !llvms || attach(&orc, llvms) ? find_in(&orc, name) : llvms; }

// Not `strcmp`: a sanitizer calls `dlsym` to find that, and cannot answer before it has.
static bool is_same(const char *left, const char *right) {
  while (*left && *left == *right) left++, right++;
  return *left == *right;
}

static const struct function *interposed(const char *name) {
  extern const struct function __start_interposed[], __stop_interposed[];
  for (const struct function *function = __start_interposed; function < __stop_interposed; function++)
    if (is_same(function->name, name)) return function;
  return NULL;
}

// A host that opens LLVM by its path takes the functions from that handle, where preloading has no effect.
static void *dlsym_of_llvm(void *scope, const char *name) {
  bool is_handle = scope != RTLD_DEFAULT && scope != RTLD_NEXT;
  void *llvms = is_handle ? find_llvms(scope, name) : find_callers(__builtin_return_address(0), name);
  if (llvms) {
    void *chosen = interposed(name)->choose(name, llvms);
    dlerror();
    return chosen;
  }
  // The definitions in this library are not to be found. Looking past them leaves the message for `dlerror`, and the
  // variable keeps that from being a tail call.
  Dl_info own, its;
  void *volatile found = loaders_dlsym()(is_handle ? scope : RTLD_DEFAULT, name);
  if (found && dladdr(found, &its) && dladdr(&orc, &own) && its.dli_fbase == own.dli_fbase)
    found = loaders_dlsym()(RTLD_NEXT, name);
  return found;
}

__attribute__((used)) dlsym_function *route_dlsym(__attribute__((unused)) void *data,
                                                  __attribute__((unused)) const void *caller, const char *name) {
  return interposed(name) ? dlsym_of_llvm : loaders_dlsym();
}

DEFINE_ROUTED(dlsym, route_dlsym, route_dlsym);

// GCC's AddressSanitizer would refuse to start behind any preloaded library, in case that had an allocator.
__attribute__((visibility("default"))) const char *__asan_default_options(void) { return "verify_asan_link_order=0"; }
