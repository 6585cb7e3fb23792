// Finds LLVM's own function for a caller, and binds the call site. No lock is taken: the loader has its own, which a
// caller in a library's constructor holds already.
#define _GNU_SOURCE
#include "binding.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

DEFINE_ROUTE_AND_JUMP();

struct site {
  const void *caller;
  void *target;
  struct site *next;
};

// A sanitizer or an allocator may ask before any constructor has run.
dlsym_function *loaders_dlsym(void) {
  static dlsym_function *_Atomic found;
  if (!found) found = (dlsym_function *)dlvsym(RTLD_NEXT, "dlsym", DLSYM_VERSION);
  return found;
}

// For the library that has an address, or else for the one at a position in the loader's list.
struct search {
  const void *address;
  unsigned position;
  char path[PATH_MAX];
};

static bool contains(const struct dl_phdr_info *library, const void *address) {
  ElfW(Addr) offset = (ElfW(Addr))address - library->dlpi_addr;
  for (const ElfW(Phdr) *it = library->dlpi_phdr; it < library->dlpi_phdr + library->dlpi_phnum; it++)
    if (it->p_type == PT_LOAD && offset - it->p_vaddr < it->p_memsz) return true;
  return false;
}

static int visit(struct dl_phdr_info *library, __attribute__((unused)) size_t size, void *data) {
  struct search *search = data;
  if (search->address ? !contains(library, search->address) : search->position-- > 0) return false;
  snprintf(search->path, sizeof search->path, "%s", library->dlpi_name);
  return true;
}

// The handle of the library that has an address, or null for the program. It lasts as long as the address does.
static void *library_at(const void *address) {
  struct search search = {.address = address};
  if (!address || !dl_iterate_phdr(visit, &search) || !search.path[0]) return NULL;
  void *library = dlopen(search.path, RTLD_LAZY | RTLD_NOLOAD);
  if (library) dlclose(library);
  return library;
}

// What a program seems to have may be an entry of its PLT, which leads back here.
static bool may_be_llvms(const void *function) {
  void *library = library_at(function);
  return library && library_at(loaders_dlsym()(library, "jitney_attach")) != library;
}

void *find_llvms(void *scope, const char *name) {
  void *found = loaders_dlsym()(scope, name);
  if (!found || may_be_llvms(found)) return found;
  // The name is hidden, so another leads to LLVM.
  void *llvm = library_at(loaders_dlsym()(scope, "LLVMContextCreate"));
  found = llvm ? loaders_dlsym()(llvm, name) : NULL;
  return may_be_llvms(found) ? found : NULL;
}

// The caller's own libraries come first, since it asks for the version that they have.
void *find_callers(const void *caller, const char *name) {
  void *library = library_at(caller);
  void *found = library ? find_llvms(library, name) : NULL;
  return found ? found : find_llvms(RTLD_DEFAULT, name);
}

// After a tail call the return address tells nothing.
static void *find_anywhere(const char *name) {
  for (unsigned position = 1;; position++) {
    struct search search = {.position = position};
    if (!dl_iterate_phdr(visit, &search)) return NULL;
    void *library = dlopen(search.path, RTLD_LAZY | RTLD_NOLOAD);
    if (!library) continue;
    void *found = find_llvms(library, name);
    dlclose(library);
    if (found) return found;
  }
}

static void *bind(struct function *function, const void *caller) {
  void *llvms = find_callers(caller, function->name);
  void *target = function->choose(function->name, llvms ? llvms : find_anywhere(function->name));
  if (!target) {
    fprintf(stderr, "jitney: %s was called, and no LLVM in this process has it\n", function->name);
    _exit(127);  // As the loader does.
  }
  dlerror();  // The host's next call must not report our misses.
  struct site *site = malloc(sizeof *site);
  if (!site) return target;
  *site = (struct site){caller, target, function->sites};
  while (!atomic_compare_exchange_weak(&function->sites, &site->next, site)) continue;
  return target;
}

__attribute__((used)) void *route_call(struct function *function, const void *caller) {
  for (const struct site *site = function->sites; site; site = site->next)
    if (site->caller == caller) return site->target;
  return bind(function, caller);
}
