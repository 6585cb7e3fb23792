/* Asks the dynamic loader about itself, and has a library do so. */
#include "check.h"

#include <link.h>

int variable = 1, zeros[1000];
extern int other_variable;
const char constant[] = "constant";
__attribute__((visibility("hidden"))) int hidden;
void *library_find(void *handle, const char *name);
int library_flags_at(const void *address), library_function(void), other_function(void);

__attribute__((noinline)) static void *return_address(void) { return __builtin_return_address(0); }
static void *volatile place;
__attribute__((noinline)) void function(void) { place = return_address(); }

/* A wrapper of a library's function. */
int library_wrapped(void) { return 1 + ((int (*)(void))dlsym(RTLD_NEXT, "library_wrapped"))(); }

static int is_first(struct dl_phdr_info *object, size_t size, void *address) {
  for (const ElfW(Phdr) *it = object->dlpi_phdr; it < object->dlpi_phdr + object->dlpi_phnum; it++)
    if (it->p_type == PT_LOAD && (size_t)address - object->dlpi_addr - it->p_vaddr < it->p_memsz) return 7;
  return size ? -1 : -2;
}

static const char *name_at(const void *address) {
  Dl_info info;
  CHECK(dladdr(address, &info) && info.dli_fname && info.dli_fbase <= address);
  return info.dli_sname ? info.dli_sname : "nothing";
}

/* With `--lazy`, its first call makes Jitney use the loader. */
__attribute__((noinline)) static void show(const char *error) { printf("%d\n", !!strcasestr(error, "absent")); }
__attribute__((noinline)) static int parent(void) { return getppid(); }
__attribute__((noinline)) static int group(void) { return getpgrp(); }

__thread int own = 3;
extern __thread char other_large[];

static void *find_thread_locals(void *unused) {
  CHECK(dlsym(RTLD_DEFAULT, "other_large") == other_large && other_large[1] == 2);
  CHECK(library_find(RTLD_DEFAULT, "own") == &own && own++ == 3);
  return unused;
}

int main(void) {
  void *self = dlopen(NULL, RTLD_NOW);
  for (int i = 0; i < 2; i++) {
    void *handle = i ? self : RTLD_DEFAULT;
    CHECK(dlsym(handle, "function") == (void *)function && dlsym(handle, "other_variable") == &other_variable);
    CHECK(library_find(handle, "other_function") == (void *)other_function);
    CHECK(dlsym(handle, "library_function") == (void *)library_function && dlsym(handle, "puts") == (void *)puts);
    CHECK(!dlerror() && !dlsym(handle, "hidden") && dlerror() && !dlerror() && !dlsym(handle, "return_address"));
    CHECK(dlsym(handle, "variable") == &variable && !dlerror());
  }
  CHECK(library_wrapped() == 6 && dlsym(RTLD_NEXT, "puts") == (void *)puts && !dlerror());
#ifdef __x86_64__
  CHECK(dlvsym(RTLD_NEXT, "puts", "GLIBC_2.2.5") == (void *)puts);
#else
  CHECK(dlvsym(RTLD_NEXT, "puts", "GLIBC_2.17") == (void *)puts);
#endif
  CHECK(!dlsym(RTLD_NEXT, "function") && strstr(dlerror(), "function"));
  CHECK(!library_find(RTLD_NEXT, "library_wrapped") && library_find(RTLD_NEXT, "puts") == (void *)puts);

  CHECK(!dlopen("./absent.so", RTLD_NOW));
  show(dlerror());
  CHECK(!dlopen("./absent.so", RTLD_NOW) && parent() && strstr(dlerror(), "absent") && !dlerror());
  CHECK(!dlopen("./absent.so", RTLD_NOW) && (group(), dlopen("libm.so.6", RTLD_NOW)) && !dlerror());

  /* What a wrapper of one of these finds is what the program would have called. */
  CHECK(dlsym(RTLD_NEXT, "pthread_create") == (void *)pthread_create && dlsym(RTLD_NEXT, "dladdr") == (void *)dladdr);

  pthread_t thread;
  CHECK(!pthread_create(&thread, NULL, find_thread_locals, NULL) && !pthread_join(thread, NULL));
  find_thread_locals(NULL);

  Dl_info info;
  CHECK(dladdr((void *)function, &info) && info.dli_saddr == (void *)function);
  printf("%s %s %s %s\n", name_at((void *)function), name_at(zeros + 9), name_at(&hidden), name_at((void *)getppid));
  for (int i = 0; i < 100; i++) {
    function();
    CHECK(!strcmp(name_at(place), "function") && library_flags_at(place) == (PF_R | PF_X));
  }
  int local;
  printf("%d %d %d %d %d\n", library_flags_at(&variable), library_flags_at(zeros + 999), library_flags_at(constant),
         library_flags_at((void *)other_function), library_flags_at(&local));
  CHECK(dl_iterate_phdr(is_first, &variable) == 7 && dl_iterate_phdr(is_first, &other_variable) == 7);
  return 42;
}
