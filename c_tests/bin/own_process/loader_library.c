#include "check.h"

#include <link.h>

int library_function(void) { return 4; }
int library_wrapped(void) { return 5; }

void *library_find(void *handle, const char *name) {
  void *volatile found = dlsym(handle, name);
  return found;
}

static int flags_at(struct dl_phdr_info *object, size_t size, void *address) {
  for (const ElfW(Phdr) *it = object->dlpi_phdr; size && it < object->dlpi_phdr + object->dlpi_phnum; it++)
    if (it->p_type == PT_LOAD && (size_t)address - object->dlpi_addr - it->p_vaddr < it->p_memsz) return it->p_flags;
  return 0;
}

int library_flags_at(void *address) { return dl_iterate_phdr(flags_at, address); }
