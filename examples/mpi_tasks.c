/* Rank 0 compiles kernels once and broadcasts the object. It then sends out tasks that name their function, since
 * each rank has that at another address. Run it with `mpiexec -n 4`. */
#include "check.h"
#include <mpi.h>
#include <string.h>

/* Two of the kernels are internal, and known only through the table. */
static const char KERNELS[] = "define internal i64 @square(i64 %x) { %y = mul i64 %x, %x  ret i64 %y }\n"
                              "define private i64 @0(i64 %x) { %y = mul i64 %x, 3  ret i64 %y }\n"
                              "define i64 @successor(i64 %x) { %y = add i64 %x, 1  ret i64 %y }\n"
                              "declare i64 @labs(i64)\n"
                              "@kernels = constant [4 x ptr] [ptr @square, ptr @0, ptr @successor, ptr @labs]\n";

enum { KERNEL_COUNT = 4, ROUNDS = 8, SPAN = 1000 };

typedef long Kernel(long);

/* The sum of a kernel over SPAN numbers. */
typedef struct {
  char kernel[96];
  long first;
} Task;

/* What a task must give, worked out without any JIT. */
static long expected_sum(int kernel, long first) {
  long sum = 0;
  for (long x = first; x < first + SPAN; x++) sum += (long[]){x * x, 3 * x, x + 1, x < 0 ? -x : x}[kernel];
  return sum;
}

static void load_kernels(jitney_session *session, int rank) {
  jitney_buffer *compiled = NULL;
  if (rank == 0) check(jitney_session_compile(session, KERNELS, strlen(KERNELS), NULL, &compiled));
  int size = jitney_buffer_size(compiled);
  MPI_Bcast(&size, 1, MPI_INT, 0, MPI_COMM_WORLD);
  char *object = malloc(size);
  if (rank == 0) memcpy(object, jitney_buffer_bytes(compiled), size);
  MPI_Bcast(object, size, MPI_BYTE, 0, MPI_COMM_WORLD);
  jitney_module *module;
  check(jitney_library_add(jitney_session_main_library(session), object, size, NULL, &module));
  check(jitney_module_link(module));
  jitney_buffer_free(compiled);
  free(object);
}

static Task make_task(jitney_session *session, jitney_registry *registry, int kernel, long first) {
  uint64_t table;
  jitney_buffer *name;
  check(jitney_library_lookup(jitney_session_main_library(session), "kernels", &table));
  check(jitney_registry_name_of(registry, ((const uint64_t *)table)[kernel], &name, NULL));
  Task task = {.first = first};
  snprintf(task.kernel, sizeof task.kernel, "%s", (const char *)jitney_buffer_bytes(name));
  jitney_buffer_free(name);
  return task;
}

static long run_task(jitney_registry *registry, const Task *task) {
  uint64_t kernel;
  check(jitney_registry_lookup(registry, task->kernel, &kernel));
  long sum = 0;
  for (long x = task->first; x < task->first + SPAN; x++) sum += ((Kernel *)kernel)(x);
  return sum;
}

int main(int argc, char **argv) {
  int rank, ranks;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  jitney_session *session;
  jitney_registry *registry;
  check(jitney_session_new(NULL, &session));
  check(jitney_registry_new(session, &registry));
  load_kernels(session, rank);

  long sum = 0, total = 0, expected = 0;
  Task *tasks = calloc(ranks, sizeof *tasks), task;
  for (int round = 0; round < ROUNDS; round++) {
    for (int to = 0; rank == 0 && to < ranks; to++) {
      int kernel = (round + to) % KERNEL_COUNT;
      tasks[to] = make_task(session, registry, kernel, (round * ranks + to - 10L) * SPAN);
      expected += expected_sum(kernel, tasks[to].first);
    }
    MPI_Scatter(tasks, sizeof task, MPI_BYTE, &task, sizeof task, MPI_BYTE, 0, MPI_COMM_WORLD);
    sum += run_task(registry, &task);
  }
  MPI_Reduce(&sum, &total, 1, MPI_LONG, MPI_SUM, 0, MPI_COMM_WORLD);
  if (rank == 0)
    printf("%d tasks on %d ranks gave %ld, which is %s\n", ROUNDS * ranks, ranks, total,
           total == expected ? "right" : "wrong");

  free(tasks);
  jitney_registry_free(registry);
  jitney_session_free(session);
  MPI_Finalize();
  return total != expected;
}
