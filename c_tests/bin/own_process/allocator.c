/* A `malloc` with a header before each block, which ends the program if it gets a block or a thread that is not its
   own. BUMP takes the memory from an array, NEXT from `dlsym`, and otherwise it is the C library's by another name. */
#include "check.h"

long made, ended;
static pthread_t only_thread;
_Thread_local int is_programs_thread;

typedef struct {
  size_t size, mark;
} Header;
#define MARK(header) ((size_t)(header) ^ 0x5eed)

#if defined BUMP
static _Alignas(16) char room[64 << 20];
static size_t used;
static void *take(size_t size) { return room + (used += (size + 15) & -16) - ((size + 15) & -16); }
static void give_back(void *block) { CHECK((char *)block >= room && (char *)block < room + used); }
#elif defined NEXT
static void *take(size_t size) {
  static void *(*next)(size_t);
  return (next ? next : (next = dlsym(RTLD_NEXT, "malloc")))(size);
}
static void give_back(void *block) {
  static void (*next)(void *);
  (next ? next : (next = dlsym(RTLD_NEXT, "free")))(block);
}
#else
void *take(size_t) __asm__("__libc_malloc");
void give_back(void *) __asm__("__libc_free");
#endif

static void check_thread(void) {
  if (!only_thread) only_thread = pthread_self();
  CHECK(is_programs_thread || pthread_equal(only_thread, pthread_self()));
}

static void *make(size_t size) {
  check_thread();
  Header *header = take(sizeof *header + size);
  *header = (Header){size, MARK(header)};
  made++;
  return header + 1;
}

static Header *header_of(void *block) {
  Header *header = (Header *)((size_t)block - sizeof *header);
  CHECK(header->mark == MARK(header));
  return header;
}

void *malloc(size_t size) { return make(size); }
void *calloc(size_t count, size_t size) { return memset(make(count * size), 0, count * size); }
size_t malloc_usable_size(void *block) { return header_of(block)->size; }

void free(void *block) {
  if (!block) return;
  check_thread();
  Header *header = header_of(block);
  *(volatile size_t *)&header->mark = 0;
  ended++;
  give_back(header);
}

void *realloc(void *block, size_t size) {
  void *moved = make(size);
  if (block) memcpy(moved, block, size < header_of(block)->size ? size : header_of(block)->size);
  free(block);
  return moved;
}
