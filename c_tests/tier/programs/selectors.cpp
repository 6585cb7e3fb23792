// The loop that destroys the array runs between the landing pad and the choice of a catch clause.
#include <cstdio>

struct A {};
struct B {};
struct C {};

static volatile long destroyed;
struct Counted {
  ~Counted() { destroyed = destroyed + 1; }
};

[[gnu::noinline]] static void raise(int which) {
  if (which == 1) throw A();
  if (which == 2) throw B();
  if (which == 3) throw C();
}

int main(int argc, char **) {
  try {
    raise(argc + 10);
  } catch (C &) {
    std::puts("early C");
  } catch (B &) {
    std::puts("early B");
  }
  try {
    Counted array[500];
    raise(argc);
  } catch (A &) {
    std::puts("A");
  } catch (B &) {
    std::puts("B");
  } catch (C &) {
    std::puts("C");
  }
  return 42;
}
