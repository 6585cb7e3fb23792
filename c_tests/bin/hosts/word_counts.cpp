// For `lli`: constructors, containers, virtual calls and exceptions.
#include <cstdio>
#include <map>
#include <stdexcept>
#include <string>

struct Source {
  virtual ~Source() = default;
  virtual std::string next() = 0;
};

struct RandomWords : Source {
  unsigned state = 1, left = 200000;

  std::string next() override {
    if (!left--) throw std::out_of_range("no more words");
    std::string word;
    do {
      state = state * 1664525 + 1013904223;
      word += char('a' + (state >> 29));
    } while (state >> 20 & 1);
    return word;
  }
};

static Source *source = new RandomWords;

int main() {
  std::map<std::string, int> counts;
  try {
    for (;;) counts[source->next()]++;
  } catch (const std::out_of_range &) {
    std::printf("words %zu\n", counts.size());
  }
  for (const auto &[word, count] : counts)
    if (word.size() < 3) std::printf("%s %d\n", word.c_str(), count);
}
