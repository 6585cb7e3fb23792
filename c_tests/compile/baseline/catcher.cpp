// Native frames on both sides of the compiled ones.

extern "C" long keep_values_and_throw(long);

extern "C" void throw_natively(long value) {
#ifdef __aarch64__
  asm volatile(".irp r, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28\n mov x\\r, -1\n .endr" ::
                   : "x19", "x20", "x21", "x22", "x23", "x24", "x25", "x26", "x27", "x28");
#else
  asm volatile(".irp r, rbx, r12, r13, r14, r15\n mov $-1, %%\\r\n .endr" ::: "rbx", "r12", "r13", "r14", "r15");
#endif
  throw value;
}

// This saves few registers itself, so the unwinder must restore the rest from the frames that it passes.
extern "C" long catch_natively(long value) {
  try {
    return keep_values_and_throw(value);
  } catch (long thrown) {
    return thrown + value;
  }
}
