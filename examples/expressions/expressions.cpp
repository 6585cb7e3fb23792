// A query engine's expression JIT. It builds IR for filters over columns, inlines the operators from runtime.c, and
// keeps the code in a cache of bounded size while several threads run it. Every result is checked by an interpreter.
#include <jitney.hpp>
#include <llvm-c/Core.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <fstream>
#include <iterator>
#include <list>
#include <mutex>
#include <random>
#include <thread>
#include <unordered_map>
#include <utility>
#include <vector>

namespace {

constexpr size_t column_count = 4, row_count = 256, thread_count = 4;
constexpr uint64_t cache_capacity = 16 << 10;

using Columns = std::array<const int64_t *, column_count>;
// Sets a byte for each row that passes.
using Filter = void(const int64_t *const *columns, int64_t rows, uint8_t *passes);

// Expressions

enum Kind { add, multiply, modulo, least, less, both, either, column, constant };
constexpr const char *operator_names[] = {"op_add",  "op_multiply", "op_modulo", "op_least",
                                          "op_less", "op_and",      "op_or"};

struct Expression {
  Kind kind;
  int64_t value = 0;
  std::vector<Expression> operands = {};

  std::string text() const {
    if (operands.empty()) return (kind == column ? "c" : "") + std::to_string(value);
    return std::string(operator_names[kind]) + '(' + operands[0].text() + ',' + operands[1].text() + ')';
  }

  int64_t interpret(const Columns &columns, size_t row) const {
    if (operands.empty()) return kind == column ? columns[value][row] : value;
    int64_t a = operands[0].interpret(columns, row), b = operands[1].interpret(columns, row);
    switch (kind) {
    case add:
      return uint64_t(a) + b;
    case multiply:
      return uint64_t(a) * b;
    case modulo:
      return b > 0 ? a % b : 0;
    case least:
      return std::min(a, b);
    case less:
      return a < b;
    case both:
      return a && b;
    default:
      return a || b;
    }
  }
};

Expression random_number(std::mt19937 &random, int depth) {
  if (depth == 0)
    return random() % 3 ? Expression{column, int64_t(random() % column_count)}
                        : Expression{constant, int64_t(random() % 100)};
  return {Kind(random() % less), 0, {random_number(random, depth - 1), random_number(random, random() % depth)}};
}

// Each number gives another.
Expression filter_numbered(int64_t number) {
  std::mt19937 random(number);
  Expression first{less, 0, {random_number(random, 2), random_number(random, 1)}};
  Expression shifted{modulo, 0, {{add, 0, {random_number(random, 1), {constant, number}}}, {constant, 7}}};
  return {random() % 2 ? both : either, 0, {first, {less, 0, {shifted, {constant, 4}}}}};
}

// Building IR

class Builder {
  LLVMContextRef context = LLVMContextCreate();
  LLVMModuleRef module = LLVMModuleCreateWithNameInContext("filter", context);
  LLVMBuilderRef builder = LLVMCreateBuilderInContext(context);
  LLVMTypeRef integer = LLVMInt64TypeInContext(context), byte = LLVMInt8TypeInContext(context),
              pointer = LLVMPointerTypeInContext(context, 0);
  LLVMValueRef function = nullptr, row = nullptr;

  LLVMValueRef number(int64_t value) { return LLVMConstInt(integer, value, true); }

  LLVMValueRef element(LLVMTypeRef type, LLVMValueRef array, LLVMValueRef index) {
    return LLVMBuildGEP2(builder, type, array, &index, 1, "");
  }

  LLVMValueRef emit(const Expression &expression) {
    if (expression.kind == constant) return number(expression.value);
    if (expression.kind == column) {
      LLVMValueRef place = element(pointer, LLVMGetParam(function, 0), number(expression.value));
      return LLVMBuildLoad2(builder, integer, element(integer, LLVMBuildLoad2(builder, pointer, place, ""), row), "");
    }
    LLVMTypeRef parameters[] = {integer, integer}, type = LLVMFunctionType(integer, parameters, 2, false);
    const char *name = operator_names[expression.kind];
    LLVMValueRef arguments[] = {emit(expression.operands[0]), emit(expression.operands[1])};
    LLVMValueRef callee = LLVMGetNamedFunction(module, name);
    return LLVMBuildCall2(builder, type, callee ? callee : LLVMAddFunction(module, name, type), arguments, 2, "");
  }

public:
  ~Builder() {
    if (builder) LLVMDisposeBuilder(builder);
    if (context) LLVMContextDispose(context);
  }

  // Every module calls its function "filter".
  jitney::Module add_to(jitney::Library library, const Expression &expression, const jitney_module_options *options) {
    LLVMTypeRef parameters[] = {pointer, integer, pointer};
    function =
        LLVMAddFunction(module, "filter", LLVMFunctionType(LLVMVoidTypeInContext(context), parameters, 3, false));
    auto block = [&] { return LLVMAppendBasicBlockInContext(context, function, ""); };
    LLVMBasicBlockRef entry = block(), head = block(), body = block(), end = block();
    LLVMPositionBuilderAtEnd(builder, entry);
    LLVMBuildBr(builder, head);
    LLVMPositionBuilderAtEnd(builder, head);
    row = LLVMBuildPhi(builder, integer, "row");
    LLVMBuildCondBr(builder, LLVMBuildICmp(builder, LLVMIntSLT, row, LLVMGetParam(function, 1), ""), body, end);
    LLVMPositionBuilderAtEnd(builder, body);
    LLVMValueRef passes = LLVMBuildTrunc(builder, emit(expression), byte, "");
    LLVMBuildStore(builder, passes, element(byte, LLVMGetParam(function, 2), row));
    LLVMValueRef rows[] = {number(0), LLVMBuildAdd(builder, row, number(1), "")};
    LLVMBasicBlockRef from[] = {entry, body};
    LLVMAddIncoming(row, rows, from, 2);
    LLVMBuildBr(builder, head);
    LLVMPositionBuilderAtEnd(builder, end);
    LLVMBuildRetVoid(builder);

    // The builder must go before the context can.
    LLVMDisposeBuilder(std::exchange(builder, nullptr));
    jitney_module *added;
    jitney::check(jitney_library_add_llvm_module(library.get(), module, JITNEY_CONTEXT_HANDED_OVER, options, &added));
    context = nullptr;
    return jitney::Module(added);
  }
};

// The cache

// Whoever runs the code holds this, so eviction never frees it under a thread.
class Compiled {
  jitney::Module module;

public:
  Filter *filter;
  uint64_t size;

  explicit Compiled(jitney::Module added) : module(added), filter(module.lookup<Filter>("filter")) {
    jitney::check(jitney_module_size(module.get(), &size));
  }
  Compiled(const Compiled &) = delete;
  ~Compiled() { module.remove(); }
};

class Cache {
  using Entry = std::pair<std::string, std::shared_ptr<Compiled>>;

  jitney::Session session;
  jitney::ModuleOptions options;
  std::mutex mutex;
  std::list<Entry> newest_first;
  std::unordered_map<std::string, std::list<Entry>::iterator> places;
  uint64_t size = 0;

public:
  std::atomic<long> compiled = 0, hits = 0, evicted = 0;

  Cache(const std::string &runtime, bool is_optimized) {
    jitney::check(
        jitney_library_add_inlinable(session.main_library().get(), runtime.data(), runtime.size(), nullptr, nullptr));
    jitney::check(jitney_module_options_set_private(options.get(), true));
    if (is_optimized) return;
    jitney::check(jitney_module_options_set_passes(options.get(), "cgscc(inline)"));
    jitney::check(jitney_module_options_set_compiler(options.get(), JITNEY_COMPILER_BASELINE));
  }

  std::shared_ptr<Compiled> get(const Expression &expression) {
    std::string key = expression.text();
    std::unique_lock lock(mutex);
    if (auto found = places.find(key); found != places.end()) {
      hits++;
      newest_first.splice(newest_first.begin(), newest_first, found->second);
      return found->second->second;
    }
    lock.unlock();
    auto made = std::make_shared<Compiled>(Builder().add_to(session.main_library(), expression, options.get()));
    compiled++;
    lock.lock();
    if (places.count(key)) return made;
    newest_first.emplace_front(key, made);
    places[key] = newest_first.begin();
    for (size += made->size; size > cache_capacity; evicted++) {
      size -= newest_first.back().second->size;
      places.erase(newest_first.back().first);
      newest_first.pop_back();
    }
    return made;
  }

  // With every call inlined, nothing of the runtime is ever linked.
  bool holds_only_filters() {
    uint64_t total = 0;
    for (jitney_statistic which :
         {JITNEY_STATISTIC_CODE_BYTES, JITNEY_STATISTIC_READ_ONLY_BYTES, JITNEY_STATISTIC_DATA_BYTES}) {
      uint64_t bytes;
      jitney::check(jitney_session_statistic(session.get(), which, &bytes));
      total += bytes;
    }
    return total == size;
  }
};

// The workload

// Runs each filter of a range, and one from just before, which is probably in the cache.
long count_mismatches(Cache &cache, const Columns &columns, int64_t first, int64_t end) {
  std::atomic<int64_t> next = first, mismatches = 0;
  std::vector<std::thread> threads;
  auto work = [&] {
    for (int64_t number; (number = next++) < end;)
      for (const Expression &expression :
           {filter_numbered(number), filter_numbered(std::max<int64_t>(number - 8, 0))}) {
        uint8_t passes[row_count];
        cache.get(expression)->filter(columns.data(), row_count, passes);
        for (size_t row = 0; row < row_count; row++) mismatches += passes[row] != expression.interpret(columns, row);
      }
  };
  for (size_t i = 0; i < thread_count; i++) threads.emplace_back(work);
  for (std::thread &thread : threads) thread.join();
  return mismatches;
}

// Mapped files do not count: a rare expression can touch more of LLVM's code at any time.
long resident_kib() {
  std::ifstream status("/proc/self/smaps_rollup");
  long total = 0, kib;
  for (std::string word; status >> word;)
    if ((word == "Pss_Anon:" || word == "Pss_Shmem:") && status >> kib) total += kib;
  return total;
}

} // namespace

int main(int argc, char **argv) try {
  if (argc != 4) return std::fprintf(stderr, "usage: %s RUNTIME.bc COUNT llvm|baseline\n", argv[0]), 2;
  std::ifstream file(argv[1], std::ios::binary);
  Cache cache({std::istreambuf_iterator<char>(file), {}}, argv[3] == std::string("llvm"));

  std::mt19937 random;
  std::vector<int64_t> values(column_count * row_count);
  for (int64_t &value : values) value = int64_t(random() % 200) - 100;
  Columns columns;
  for (size_t i = 0; i < column_count; i++) columns[i] = &values[i * row_count];

  int64_t count = std::stol(argv[2]);
  long mismatches = count_mismatches(cache, columns, 0, count / 10), warm = resident_kib();
  mismatches += count_mismatches(cache, columns, count / 10, count);
  std::printf("compiled %ld hits %ld evicted %ld mismatches %ld growth_kib %ld\n", cache.compiled.load(),
              cache.hits.load(), cache.evicted.load(), mismatches, resident_kib() - warm);
  return mismatches || !cache.holds_only_filters();
} catch (const std::exception &error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
