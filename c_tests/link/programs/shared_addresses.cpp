// The addresses of functions and data in shared libraries, in the instructions that compilers use for them.
#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <iostream>
#include <sstream>
#include <typeinfo>

#define APART __attribute__((noinline))
using Put = int (*)(const char *);
extern "C" const void *const taken_in_c[];

Put stored;
APART Put returned() { return puts; }
APART void store_in_global() { stored = puts; }
APART void store_through(Put *slot) { *slot = puts; }
APART bool equals_register(Put put) { return put == puts; }
APART bool equals_memory(Put *slot) { return *slot == puts; }
APART Put choose(bool which) { return which ? puts : atoi; }
APART const char *indexed(long i) { return tzname[i]; }
APART char **element(long i) { return &tzname[i]; }
APART char **second_element() { return &tzname[1]; }
APART long distance(char **name) { return name - tzname; }
APART bool eighth(long, long, long, long, long, long, Put put, int *data) { return put == stored && data == &optind; }

template <class Action> static void attempt(Action action) {
  try {
    action();
  } catch (int number) {
    std::cout << "int " << number << std::endl;
  } catch (const char *text) {
    std::cout << text << std::endl;
  } catch (const std::exception &error) {
    std::cerr << typeid(error).name() << ' ' << (typeid(error) == typeid(std::invalid_argument)) << std::endl;
  }
}

int main() {
  Put slot;
  volatile long one = 1;
  store_in_global(), store_through(&slot);
  printf("%d %d %d %d ", returned() == stored, equals_register(slot), equals_memory(&stored), equals_register(atoi));
  printf("%d %d\n", choose(!one)("12"), eighth(one, one, one, one, one, one, puts, &optind));
  choose(one)("chosen");

  // The library and the program see each other's writes.
  setenv("TZ", "ABC3DEF", 1), tzset();
  printf("%s %s %ld %ld\n", indexed(one), *element(one - 1), distance(second_element()), timezone);
  char *arguments[] = {strdup("program"), strdup("-a"), strdup("-bvalue"), nullptr};
  int *volatile next = &optind;
  *next = 2;
  int option = getopt(3, arguments, "ab:");
  printf("%c %s %d\n", option, optarg, *next);

  const void *taken[] = {(void *)puts, (void *)strlen, (void *)cbrtf, &stdout, &environ, &tzname[1]};
  for (int i = 0; i < 6; i++) printf("%d", taken[i] == taken_in_c[i]);

  std::ostringstream text;
  text << std::hex << 255 << std::endl;
  std::cout << ' ' << text.str() << (std::cin.tie() == &std::cout) << std::endl;
  attempt([] { throw 7; });
  attempt([] { throw "text"; });
  attempt([] { throw std::runtime_error("ours"); });
  attempt([] { std::stoi("theirs"); });
  return 42;
}
