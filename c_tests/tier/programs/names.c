// Each version must bind a name as the first did: static functions, weak ones and aliases.
int printf(const char *, ...), from_the_other_file(int);

// libc has these names too, and the optimizer knows what some of them do there.
static int isdigit(int x) { return x + 1000; }
static unsigned long strlen(const char *text) { return text[0]; }
__attribute__((noinline)) static int getpid(void) { return -7; }
__attribute__((noinline)) static int rand(void) { static int state; return state += 3; }
__attribute__((noinline)) static int helper(int x) { static int calls; return x + ++calls; }

__attribute__((weak)) int overridden(int x) { return x; }
__attribute__((weak)) int kept(int x) { return 2 * x; }
__attribute__((weak)) int limit = 1;
__attribute__((weak)) int absent(int);

int counter;
int target(int x) { return counter += x; }
int alias(int) __attribute__((alias("target")));
int weak_alias(int) __attribute__((weak, alias("target")));
extern int counter_alias __attribute__((alias("counter")));
static int hidden_target(int x) { return x ^ 5; }
int public_alias(int) __attribute__((alias("hidden_target")));
int (*volatile saved)(int) = alias;

static void round_of(int i) {
  printf("%d %lu %d %d %d ", isdigit(i), strlen("abc"), getpid(), rand(), helper(i));
  printf("%d %d %d %d ", overridden(i), kept(i), limit, absent ? absent(i) : -1);
  printf("%d ", alias(i));
  printf("%d %d %d ", weak_alias(i), public_alias(i), saved == target);
  printf("%d\n", from_the_other_file(i));
}

int main(void) {
  for (int i = 0; i < 20; i++) round_of(i);
  return 42;
}
