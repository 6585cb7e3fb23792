/* JIT code that calls its host; see remote_host.c. */
#include <jitney.h>

extern char __orc_rt_jit_dispatch_ctx;
jitney_wrapper_result __orc_rt_jit_dispatch(void *context, uint64_t tag, const void *arguments, size_t size);

int ask(int tag) {
  jitney_wrapper_result reply = __orc_rt_jit_dispatch(&__orc_rt_jit_dispatch_ctx, tag, "host", 4);
  return reply.size == 1 ? reply.data.bytes[0] : -1;
}
