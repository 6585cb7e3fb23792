/* A plain controller that times any executor: it blocks on a pair of pipes, as LLVM's tools do.
 *
 *   wirebench EXECUTOR (call N | memory N | start N)      prints "name value" pairs on one line
 */
#define _GNU_SOURCE
#include <err.h>
#include <spawn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define MANAGER "__llvm_orc_SimpleExecutorMemoryManager_"

typedef struct { uint64_t size, opcode, sequence, tag; char payload[8192]; } Frame;
enum { HEADER = 32, CALL = 3 };

static int to_executor, from_executor;
static Frame setup, request, reply;

static double now_us(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec * 1e6 + t.tv_nsec / 1e3;
}

static void receive(Frame *frame) {
  for (size_t size = 0; size < HEADER || size < frame->size;) {
    ssize_t count = read(from_executor, (char *)frame + size, sizeof *frame - size);
    if (count <= 0) errx(1, "the executor hung up");
    size += count;
  }
}

static pid_t start(char *program) {
  int down[2], up[2];
  char argument[64];
  pid_t pid;
  posix_spawn_file_actions_t actions;
  if (pipe(down) || pipe(up)) err(1, "pipe");
  to_executor = down[1], from_executor = up[0];
  snprintf(argument, sizeof argument, "filedescs=%d,%d", down[0], up[1]);
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addclose(&actions, to_executor);
  posix_spawn_file_actions_addclose(&actions, from_executor);
  if (posix_spawnp(&pid, program, &actions, NULL, (char *[]){program, argument, NULL}, environ)) errx(1, "cannot start");
  posix_spawn_file_actions_destroy(&actions);
  close(down[0]), close(up[1]);
  receive(&setup);
  return pid;
}

static void stop(pid_t pid) {
  int status;
  close(to_executor);
  if (waitpid(pid, &status, 0) != pid || status) errx(1, "the executor failed");
  close(from_executor);
}

static uint64_t word_at(const char *bytes) {
  uint64_t word;
  return memcpy(&word, bytes, sizeof word), word;
}

static uint64_t symbol(const char *name) {
  char *found = memmem(setup.payload, setup.size - HEADER, name, strlen(name));
  if (!found) errx(1, "no symbol %s", name);
  return word_at(found + strlen(name));
}

static void put(const void *bytes, size_t size) {
  memcpy(request.payload + request.size, bytes, size);
  request.size += size;
}
#define PUT(...) put((uint64_t[]){__VA_ARGS__}, sizeof((uint64_t[]){__VA_ARGS__}))

/* Sends what was put, and checks the first byte of the result. */
static void call(uint64_t function, char expected) {
  request.size += HEADER, request.opcode = CALL, request.sequence++, request.tag = function;
  if (write(to_executor, &request, request.size) != (ssize_t)request.size) err(1, "write");
  request.size = 0;
  receive(&reply);
  if (reply.size <= HEADER || reply.payload[0] != expected) errx(1, "wrong result");
}

static uint64_t reserve(uint64_t function, uint64_t manager) {
  PUT(manager, 2 * 4096);
  call(function, 1);
  return word_at(reply.payload + 1);
}

/* Code that returns 42 and a page of data. */
static void initialize(uint64_t function, uint64_t manager, uint64_t base) {
  PUT(manager, 2), put("\5", 1), PUT(base, 4096, 4), put("\x6a\x2a\x58\xc3", 4);
  put("\3", 1), PUT(base + 4096, 4096, 8, 1), PUT(0);
  call(function, 1);
}

static long resident_kib(pid_t pid) {
  char path[64];
  long pages;
  snprintf(path, sizeof path, "/proc/%d/statm", pid);
  FILE *file = fopen(path, "r");
  if (!file || fscanf(file, "%*d %ld", &pages) != 1) err(1, "%s", path);
  fclose(file);
  return pages * (getpagesize() / 1024);
}

int main(int argc, char **argv) {
  if (argc != 4) errx(1, "usage: wirebench EXECUTOR (call N | memory N | start N)");
  pid_t pid = start(argv[1]);
  uint64_t manager = symbol(MANAGER "Instance"), run = symbol("__llvm_orc_bootstrap_run_as_void_function_wrapper");
  uint64_t reserving = symbol(MANAGER "reserve_wrapper"), initializing = symbol(MANAGER "initialize_wrapper");
  uint64_t releasing = symbol(MANAGER "release_wrapper"), code = reserve(reserving, manager);
  initialize(initializing, manager, code);
  int count = atoi(argv[3]), is_call = !strcmp(argv[2], "call"), is_start = !strcmp(argv[2], "start");
  double begin = now_us();
  for (int i = 0; i < count; i++) {
    if (is_call) {
      PUT(code), call(run, 42);
    } else if (is_start) {
      stop(pid), pid = start(argv[1]);
    } else {
      uint64_t base = reserve(reserving, manager);
      initialize(initializing, manager, base);
      PUT(manager, 1, base), call(releasing, 0);
    }
  }
  double elapsed = now_us() - begin;
  printf("us %.2f resident_kib %ld\n", elapsed / count, resident_kib(pid));
  stop(pid);
  return 0;
}
