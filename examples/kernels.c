/* A library of kernels for `jitney run --shared-lib`; kernels.ll uses it. */
#include <jitney.h>
#include <stdio.h>

static void square(void *value) { *(int *)value *= *(int *)value; }

static int sum_of_squares(int a, int b) {
  jitney_job *job = NULL;
  jitney_error *error = jitney_execution_enqueue(jitney_execution_current(), square, &a, &job);
  if (error) jitney_error_free(error), square(&a);
  square(&b);
  jitney_job_await(job);
  return a + b;
}

static void expect_equal(int actual, int expected, const char *file, uint32_t line) {
  char message[64];
  snprintf(message, sizeof message, "%d is not %d", actual, expected);
  if (actual != expected)
    jitney_error_free(jitney_execution_report_error(jitney_execution_current(), file, line, 3, 1, message));
}

void RegisterKernels(jitney_registry *registry) {
  jitney_error_free(jitney_registry_register(registry, "math.sum_of_squares", (uint64_t)sum_of_squares));
  jitney_error_free(jitney_registry_register(registry, "test.expect_equal", (uint64_t)expect_equal));
}
