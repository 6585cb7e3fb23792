// Functions that fill the callee-saved registers, and are then left by a return, a throw or a longjmp.

#include <setjmp.h>

extern "C" {

long opaque(long);
void jump(jmp_buf *);
void throw_natively(long);

#define HOLD(x) \
  long a = opaque(x), b = opaque(a), c = opaque(b), d = opaque(c), e = opaque(d), f = opaque(e), g = opaque(f)
#define HELD opaque(opaque(opaque(opaque(opaque(opaque(opaque(a) ^ b) ^ c) ^ d) ^ e) ^ f) ^ g)
#define SEPARATE __attribute__((noinline))

static long cleaned;

struct Cleanup {
  long value;
  ~Cleanup() { cleaned += opaque(value); }
};

long keep_values(long x) {
  HOLD(x);
  return HELD;
}

SEPARATE long keep_values_and_throw(long x) {
  HOLD(x);
  throw_natively(g);
  return HELD;
}

SEPARATE static long clean_up(long x) {
  HOLD(x);
  Cleanup first{a}, second{f};
  return keep_values_and_throw(g) + HELD;
}

long catch_within(long x) {
  HOLD(x);
  try {
    return keep_values_and_throw(x + 1);
  } catch (int) {
    return -1;
  } catch (long thrown) {
    return thrown + HELD;
  }
}

long catch_after_cleanup(long x) {
  HOLD(x);
  try {
    try {
      return clean_up(x + 2);
    } catch (...) {
      cleaned *= c;
      throw;
    }
  } catch (long thrown) {
    return thrown + cleaned + HELD;
  }
}

SEPARATE static long leave_aligned_frame(long x, jmp_buf *buffer) {
  alignas(128) volatile long aligned[4] = {x};
  volatile char *dynamic = (char *)__builtin_alloca(opaque(x));
  dynamic[0] = 1;
  HOLD(aligned[0]);
  buffer ? jump(buffer) : throw_natively(g);
  return dynamic[0] + HELD;
}

long catch_in_aligned_frame(long x) {
  alignas(64) volatile long aligned[4] = {x};
  volatile char *dynamic = (char *)__builtin_alloca(opaque(x));
  dynamic[0] = 2;
  HOLD(x);
  try {
    return leave_aligned_frame(x, nullptr);
  } catch (long thrown) {
    return thrown + aligned[0] + dynamic[0] + HELD;
  }
}

// The values from before setjmp are dead on the path to longjmp, but their stack slots must not be reused on it.
long jump_within(long x) {
  jmp_buf buffer;
  HOLD(x);
  if (!setjmp(buffer)) {
    HOLD(x + 3);
    cleaned = HELD;
    jump(&buffer);
    __builtin_unreachable();
  }
  return cleaned + HELD;
}

long jump_from_aligned_frame(long x) {
  jmp_buf buffer;
  volatile long rounds = 0;
  HOLD(x);
  setjmp(buffer);
  if (++rounds < 3) leave_aligned_frame(x, &buffer);
  return rounds + HELD;
}
}
