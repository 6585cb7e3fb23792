// Counts and sorts words, finds shortest paths, and evaluates a tree of virtual nodes, with the standard containers.
#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <numeric>
#include <queue>
#include <string>
#include <unordered_map>
#include <vector>

#include "timer.h"

namespace {

constexpr int word_count = 20000, side = 100;

std::vector<std::string> words;

void count_words() {
  std::unordered_map<std::string, int> hashed;
  std::map<std::string, int> ordered;
  for (const std::string &word : words) hashed[word]++, ordered[word]++;
  std::vector<std::pair<std::string, int>> sorted(hashed.begin(), hashed.end());
  std::sort(sorted.begin(), sorted.end());
  auto is_same = [](const auto &a, const auto &b) { return a.first == b.first && a.second == b.second; };
  require(std::equal(sorted.begin(), sorted.end(), ordered.begin(), ordered.end(), is_same), "both maps agree");
  auto add = [](int sum, const auto &entry) { return sum + entry.second; };
  require(std::accumulate(sorted.begin(), sorted.end(), 0, add) == word_count, "every word is counted");
}

// In a grid where a step across costs 2 and one down costs 3.
void find_paths() {
  using Edge = std::pair<int, int>;
  std::vector<std::vector<Edge>> edges(side * side);
  for (int from = 0; from < side * side; from++) {
    if ((from + 1) % side) edges[from].emplace_back(2, from + 1), edges[from + 1].emplace_back(2, from);
    if (from >= side) edges[from].emplace_back(3, from - side), edges[from - side].emplace_back(3, from);
  }
  std::vector<int> distances(edges.size(), -1);
  std::priority_queue<Edge, std::vector<Edge>, std::greater<>> next;
  for (next.emplace(0, 0); !next.empty();) {
    auto [distance, place] = next.top();
    next.pop();
    if (distances[place] >= 0) continue;
    distances[place] = distance;
    for (auto [cost, to] : edges[place]) next.emplace(distance + cost, to);
  }
  require(distances.back() == 5 * (side - 1), "the far corner's distance");
}

using Variable = std::function<long(int)>;

struct Node {
  virtual ~Node() = default;
  virtual long evaluate(const Variable &variable) const = 0;
};

struct Leaf : Node {
  int index;
  explicit Leaf(int index) : index(index) {}
  long evaluate(const Variable &variable) const override { return variable(index); }
};

struct Sum : Node {
  std::vector<std::unique_ptr<Node>> terms;
  long evaluate(const Variable &variable) const override {
    long sum = 0;
    for (const auto &term : terms) sum += term->evaluate(variable);
    return sum;
  }
};

std::unique_ptr<Node> sum_of(int first, int count) {
  if (count == 1) return std::make_unique<Leaf>(first);
  auto sum = std::make_unique<Sum>();
  for (int part = 0; part < 4; part++) sum->terms.push_back(sum_of(first + part * count / 4, count / 4));
  return sum;
}

void evaluate_tree() {
  auto tree = sum_of(0, 4096);
  for (long factor = 0; factor < 100; factor++)
    require(tree->evaluate([=](int index) { return factor * index; }) == factor * 4096 * 4095 / 2, "the tree's sum");
}

} // namespace

void prepare(const char *) {
  for (int n = 0; n < word_count; n++) words.push_back("word " + std::to_string(next_random() % 5000));
}

void step() {
  count_words();
  find_paths();
  evaluate_tree();
}

void check() { require(words.size() == word_count, "the words are kept"); }
