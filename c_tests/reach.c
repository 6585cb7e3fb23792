/* Default gcc code that refers to variables which are too far apart for any placement. */
#include "support/test.h"

#include <sys/mman.h>

typedef struct {
  long number;
  int counter;
  signed char byte;
  double real;
  float vector[4] __attribute__((aligned(16)));
  long double wide;
  int (*callback)(int);
} Variables;

static const char *const USER = SOURCE(
  extern struct { long number; int counter; signed char byte; double real; float vector[4] __attribute__((aligned(16)));
                  long double wide; int (*callback)(int); } near, far;
  static inline __attribute__((always_inline)) long exercise(typeof(near) *it, long a, long b) {
    volatile long red_zone[4] = {a, b, 3, 4};
    it->number = it->number * a + b;
    it->byte = -7;
    long expected = it->number, sum = __atomic_fetch_add(&it->counter, 5, __ATOMIC_SEQ_CST);
    __atomic_compare_exchange_n(&it->number, &expected, 9, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
    for (int i = 0; i < 4; i++) it->vector[i] += it->real;
    it->wide *= 2;
    return sum + (*(volatile int *)&it->counter > 6 ? a : b) + *(volatile signed char *)&it->byte + red_zone[0] + red_zone[3];
  }
  long on_near(long a, long b) { return exercise(&near, a, b); }
  long on_far(long a, long b) { return exercise(&far, a, b); }
  int calls(int x) { return near.callback(x) + far.callback(x); }
  int tail_call(int x) { return far.callback(x); }
  void *address(void) { return &far.real; });

TEST(instructions_reach_variables_anywhere) {
  const char *flags[] = {"-O0", "-O2", "-O3 -march=native", "-Os", "-O2 -ffunction-sections"};
  static Variables near;
  Variables *far = mmap(NULL, sizeof *far, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(labs((char *)far - (char *)&near) > 1l << 33);
  for (size_t i = 0; i < COUNT(flags); i++, end_session()) {
    near = *far = (Variables){3, 2, 0, 0.5, {1, 2, 3, 4}, 1.25, abs};
    OK(jitney_library_define(main_library(), "near", (uint64_t)&near, NULL));
    OK(jitney_library_define(main_library(), "far", (uint64_t)far, NULL));
    add("user", compile(format("gcc %s -c -x c", flags[i]), USER));
    const char *names[] = {"on_near", "on_far"};
    for (int side = 0; side < 2; side++) {
      Variables *it = side ? far : &near;
      EQUAL(((long (*)(long, long))lookup(names[side]))(10, 20), 2 + 10 - 7 + 10 + 4);
      CHECK(it->number == 9 && it->counter == 7 && it->byte == -7 && it->vector[3] == 4.5 && it->wide == 2.5);
    }
    EQUAL(((int (*)(int))lookup("calls"))(-4) + ((int (*)(int))lookup("tail_call"))(-1), 9);
    CHECK(((void *(*)(void))lookup("address"))() == &far->real);
  }
}

/* This program has its own copy of stderr, because it uses it, but stdin is still in libc. */
TEST(the_standard_streams_are_reached_wherever_each_is) {
  add("m", compile("gcc -O2 -c -x c", "#include <stdio.h>\n"
                   "int f(void) { return 10 * fileno(stderr) + fileno(stdin); } FILE **in(void) { return &stdin; }"));
  EQUAL(call("f"), 20);
  CHECK(labs(((char *(*)(void))lookup("in"))() - (char *)&stderr) > 1l << 33);
}

TEST(code_without_pic_is_placed_low_with_what_it_points_to) {
  add("data", compile("gcc -O2 -fPIC -c -x c", "int table[] = {1, 2, 3};"));
  add("m", compile("gcc -O2 -fno-pic -c -x c", "#include <stdio.h>\n" SOURCE(
    extern int table[]; static const char *const names[] = {"a", "bc"};
    int f(int i) { return table[i] + snprintf(NULL, 0, "%s!", names[i]) + fileno(stderr); } void *address(void) { return table; })));
  EQUAL(((int (*)(int))lookup("f"))(1), 2 + 3 + 2);
  CHECK(((void *(*)(void))lookup("address"))() == lookup("table"));
  add("far", compile("gcc -O2 -fno-pic -c -x c", "int puts(const char *); void *far(void) { return puts; }"));
  CHECK(((void *(*)(void))lookup("far"))() == puts);
  add("short", compile("gcc -c -x assembler", ".data; .globl pointer; pointer: .long puts"));
  FAILS(try_lookup("pointer"), RELOCATION_OUT_OF_RANGE, "'puts'", "-fPIC");
}
