/* Kernels with pages of 16 and 64 KiB. This program plays one, by standing in for the calls that know of pages. */
#include "support/test.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

long __sysconf(int name);

/* Zero leaves the calls as they are. */
static uintptr_t page;
static int protections;

static uintptr_t whole(uintptr_t size) { return page ? (size + page - 1) / page * page : size; }

static void *aligned(void *address) {
  EQUAL(whole((uintptr_t)address), address);
  return address;
}

long sysconf(int name) { return name == _SC_PAGESIZE && page ? (long)page : __sysconf(name); }

int munmap(void *address, size_t size) { return syscall(SYS_munmap, aligned(address), whole(size)); }
int madvise(void *address, size_t size, int advice) { return syscall(SYS_madvise, aligned(address), whole(size), advice); }

int mprotect(void *address, size_t size, int protection) {
  protections++;
  return syscall(SYS_mprotect, aligned(address), whole(size), protection);
}

void *mmap(void *address, size_t size, int protection, int flags, int file, off_t offset) {
  if (page && !address) {
    address = (void *)whole(syscall(SYS_mmap, NULL, whole(size) + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    flags |= MAP_FIXED;
  }
  return (void *)syscall(SYS_mmap, aligned(address), whole(size), protection, flags, file, aligned((void *)offset));
}

TEST(modules_of_every_size_come_and_go) {
  const int sizes[] = {8, 5000, 70000, 300000};
  Blob objects[COUNT(sizes)];
  for (size_t i = 0; i < COUNT(sizes); i++)
    objects[i] = compile(format("gcc -DN=%d -c -x c", sizes[i]), SOURCE(
      const char constant[N] = {[N - 1] = 1}; char variable[N] = {[N - 1] = 2}, zeros[N];
      int f(void) { volatile int last = N - 1; return constant[last] + variable[last]++ + zeros[last]++; }));
  for (page = 16 << 10; page <= 64 << 10; end_session(), page *= 4) {
    jitney_module *modules[23] = {0};
    int calls[COUNT(modules)];
    for (size_t turn = 0; turn < 200; turn++) {
      size_t chosen = turn * 7 % COUNT(modules);
      if (modules[chosen]) OK(jitney_module_remove(modules[chosen]));
      modules[chosen] = add_private(objects[turn % COUNT(objects)]), calls[chosen] = 0;
      for (size_t i = 0; i < COUNT(modules); i++)
        if (modules[i] && calls[i] < 50) EQUAL(call_in_module(modules[i], "f"), 3 + 2 * calls[i]++);
    }
  }
  page = 0;
  CHECK(protections > 100);
}
