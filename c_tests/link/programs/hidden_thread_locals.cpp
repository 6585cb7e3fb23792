// flags: -std=c++17 -fvisibility=hidden -ftls-model=local-dynamic
// without: -mcmodel=large
// Local-dynamic code takes hidden thread-locals to be in its own block, even those of another file.
#include "hidden_thread_locals.h"
#include <cstdio>

static thread_local int own = 5;
__thread int defined = 30;

int main() {
  count_up(), count_up(), own += first;
  std::printf("%d %d %d %d\n", first, second, defined, own);
  return first + second + defined + own - 1;
}
