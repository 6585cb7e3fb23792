// Exceptions are thrown in, caught in and unwound out of loops that have been replaced.
#include <cstdio>

volatile int size = 40;

struct Noisy {
  int id;
  ~Noisy() { std::printf("~%d ", id); }
};

struct Problem {
  int at;
  virtual ~Problem() { std::printf("~problem "); }
};

static void check(int i) {
  if (i % 13 != 12) return;
  Problem problem;
  problem.at = i;
  throw problem;
}

__attribute__((noinline)) static void escape() {
  Noisy outer{-1};
  for (int i = 0; i < size; i++) {
    Noisy inner{i};
    check(i);
    outer.id--;
  }
}

__attribute__((noinline)) static void loop_in_a_handler() {
  try {
    check(12);
  } catch (Problem &problem) {
    for (int i = 0; i < size; i++) problem.at += i;
    throw;
  }
}

struct LoopsWhileUnwinding {
  ~LoopsWhileUnwinding() {
    static Noisy once{1000};
    for (int i = 0; i < size; i++) once.id += i;
  }
};

int main() {
  Noisy first{100};
  int sum = 0;
  for (int i = 0; i < size; i++) try {
      Noisy each{i};
      check(i);
      sum += i;
    } catch (const Problem &problem) {
      sum *= 2, first.id += problem.at;
    }
  void (*throwers[])() = {escape, loop_in_a_handler};
  for (int round = 0; round < 6; round++) try {
      LoopsWhileUnwinding it;
      throwers[round % 2]();
    } catch (const Problem &problem) {
      std::printf("caught %d %d\n", problem.at, sum);
    }
  return 42;
}
