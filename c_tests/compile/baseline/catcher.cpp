// Native frames on both sides of the compiled ones.

extern "C" long keep_values_and_throw(long);

extern "C" void throw_natively(long value) {
  asm volatile(".irp r, rbx, r12, r13, r14, r15\n mov $-1, %%\\r\n .endr" ::: "rbx", "r12", "r13", "r14", "r15");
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
