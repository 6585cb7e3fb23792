// Uses much of C++20's standard library, and prints what it finds.
#include <algorithm>
#include <any>
#include <atomic>
#include <barrier>
#include <bit>
#include <charconv>
#include <chrono>
#include <complex>
#include <coroutine>
#include <deque>
#include <functional>
#include <future>
#include <iomanip>
#include <iostream>
#include <map>
#include <memory>
#include <mutex>
#include <numeric>
#include <optional>
#include <random>
#include <ranges>
#include <set>
#include <span>
#include <sstream>
#include <thread>
#include <unordered_map>
#include <utility>
#include <variant>
#include <vector>

namespace {

void show(std::string_view title, auto &&values) {
  std::cout << title << ':';
  for (const auto &value : values) std::cout << ' ' << value;
  std::cout << '\n';
}

void ranges() {
  using namespace std::views;
  show("odd squares", iota(1) | filter([](int n) { return n % 2; }) | transform([](int n) { return n * n; }) | take(6));
  std::mt19937_64 generator(1);
  std::vector<int> numbers(1000);
  std::iota(numbers.begin(), numbers.end(), -500);
  std::ranges::shuffle(numbers, generator);
  std::ranges::sort(numbers, {}, [](int n) { return std::popcount(std::rotl(unsigned(n), 7)); });
  show("by bits", std::span(numbers).first(12) | reverse);
  std::partial_sum(numbers.begin(), numbers.end(), numbers.begin());
  auto [least, most] = std::ranges::minmax(numbers);
  show("sums", std::array{least, most, std::reduce(numbers.begin(), numbers.end()), std::gcd(least, most)});
}

std::map<std::string, int> count_words(const std::string &text) {
  std::istringstream stream(text);
  std::unordered_map<std::string, int> counts;
  for (std::string word; stream >> word;) counts[word]++;
  std::erase_if(counts, [](const auto &entry) { return entry.first.starts_with('#'); });
  return {counts.begin(), counts.end()};
}

struct Version {
  int major;
  std::string name;
  auto operator<=>(const Version &) const = default;
};

void containers() {
  std::set<Version> versions;
  std::deque<std::variant<int, double, std::string>> values;
  for (const auto &[word, count] : count_words("the cat and the dog and the #bird")) {
    versions.insert({count, word});
    values.push_front(word);
    values.push_back(count);
    values.push_back(count / 8.0);
  }
  show("versions", versions | std::views::transform(&Version::name));
  for (const auto &value : values) std::visit([](const auto &it) { std::cout << std::setw(6) << it; }, value);
  std::any anything = std::optional(versions.size());
  std::cout << '\n' << std::any_cast<std::optional<size_t>>(anything).value_or(0) << '\n';
}

void numbers() {
  std::complex<double> z(0.5, -1.25);
  std::mt19937 generator(2);
  std::normal_distribution<float> normal(10, 2);
  std::ostringstream text;
  text << std::fixed << std::setprecision(3) << z * z / std::exp(z) << ' ' << normal(generator) << ' ' << 1 / 3.0L;
  char digits[32];
  std::string_view hexadecimal(digits, std::to_chars(digits, std::end(digits), 0xfeedface12345678, 16).ptr);
  std::chrono::year_month_day day{std::chrono::sys_days(std::chrono::days(20000))};
  std::cout << text.view() << ' ' << hexadecimal << ' ' << int(day.year()) << '-' << unsigned(day.month()) << '\n';
}

struct Generator {
  struct promise_type {
    long value;
    Generator get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
    std::suspend_always initial_suspend() { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    std::suspend_always yield_value(long next) { return value = next, std::suspend_always{}; }
    void unhandled_exception() { throw; }
  };
  std::coroutine_handle<promise_type> handle;
};

Generator fibonacci() {
  for (long a = 0, b = 1;; a = std::exchange(b, a + b)) co_yield a;
}

void coroutines() {
  auto [handle] = fibonacci();
  for (int n = 0; n < 60; n++) handle.resume();
  std::cout << "fibonacci: " << handle.promise().value << '\n';
  handle.destroy();
}

void threads() {
  constexpr int workers = 4;
  std::atomic<long> total = 0;
  std::vector<long> totals;
  std::barrier round_ends(workers, [&]() noexcept { totals.push_back(total); });
  std::mutex mutex;
  auto finished = std::make_shared<std::set<int>>();
  {
    std::vector<std::jthread> pool;
    for (int worker = 0; worker < workers; worker++)
      pool.emplace_back([&, worker, finished] {
        thread_local std::vector<long> mine;
        for (int round = 1; round <= 3; round++) {
          mine.resize(100 * round, worker);
          for (long value : mine) total += value;
          round_ends.arrive_and_wait();
        }
        std::scoped_lock lock(mutex);
        finished->insert(worker);
      });
  }
  show("totals", totals);
  show("finished", *finished);
}

void exceptions() {
  std::function<int(std::string)> look_up = [counts = count_words("a b a")](const std::string &word) {
    std::unique_ptr<const char, int (*)(const char *)> guard("left the look-up", puts);
    try {
      return counts.at(word);
    } catch (const std::out_of_range &) {
      std::throw_with_nested(std::runtime_error("no such word"));
    }
  };
  try {
    for (const char *word : {"a", "c"}) show(word, std::array{std::async(std::launch::async, look_up, word).get()});
  } catch (const std::exception &error) {
    std::cout << "caught from a thread: " << error.what() << '\n';
    std::cout << "nested: " << (dynamic_cast<const std::nested_exception *>(&error) != nullptr) << '\n';
  }
}

}  // namespace

int main() {
  for (auto part : {ranges, containers, numbers, coroutines, threads, exceptions}) part();
}
