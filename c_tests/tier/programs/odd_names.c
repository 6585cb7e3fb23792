// Names that are used behind the IR's back: by assembly, and for a loop that has moved.
int printf(const char *, ...);

__attribute__((used)) static int called_by_name(void) { return 7; }
#ifdef __x86_64__
#define JUMP "jmp"
#else
#define JUMP "b"
#endif
__attribute__((naked)) static int caller(void) { __asm__(JUMP " called_by_name"); }

long step(long) __asm__("main.loop");
__attribute__((noinline)) long step(long i) { return i & 7; }

int main(void) {
  long sum = 0;
  for (int i = 0; i < 100; i++) sum += step(i) + caller();
  printf("%ld\n", sum);
  return 42;
}
