// How long code lives, and that it gets optimized meanwhile. The cases named `own_` mean nothing on stock MCJIT.
#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <set>

#include "cases.h"

// `hot` returns the address in it that its call of `where` comes back to, which tells its versions apart.
inline std::unique_ptr<Module> hot_module() {
  return parse("@calls = global i64 0\n declare i64 @where()\n define i64 @hot() { %n = load i64, P @calls\n"
               "%r = call i64 @where()\n %m = add i64 %n, 1\n store i64 %m, P @calls\n ret i64 %r }");
}

inline uint64_t where() { return reinterpret_cast<uint64_t>(__builtin_return_address(0)); }

inline uint64_t link_hot(const Engine &engine) {
  engine->addGlobalMapping("where", reinterpret_cast<uint64_t>(where));
  return engine->getFunctionAddress("hot");
}

// Gives the place in the optimized version.
inline long call_until_optimized(uint64_t hot) {
  long first = call(hot);
  for (int round = 0; round < 60'000; round++, usleep(1000))
    for (int count = 0; count < 20'000; count++)
      if (long now = call(hot); now != first) return now;
  CHECK(!"it was never optimized");
  return 0;
}

// Makes an engine, links `hot` into the memory of `owner`, and destroys the engine.
inline uint64_t lend_hot(RTDyldMemoryManager &owner) {
  return link_hot(create(hot_module(), std::make_unique<Lender>(owner)));
}

inline long resident_kib() {
  long size, resident;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return resident * getpagesize() / 1024;
}

inline long mapping_count() {
  std::ifstream maps("/proc/self/maps");
  return std::count(std::istreambuf_iterator<char>(maps), {}, '\n');
}

CASE(code_outlives_its_engine) {
  SectionMemoryManager owner;
  uint64_t f = create(returning("f", 7), std::make_unique<Lender>(owner))->getFunctionAddress("f");
  for (int value = 0; value < 20; value++) CHECK(call(create(returning("f", value)), "f") == value);
  SHOW(call(f));
}

CASE(own_tiering) {
  Engine engine = create(hot_module());
  uint64_t hot = link_hot(engine);
  // The optimized version has the first one's bindings.
  engine->updateGlobalMapping("where", address_of_constant<0>());
  CHECK(call_until_optimized(hot));
  auto *calls = reinterpret_cast<long *>(engine->getGlobalValueAddress("calls"));
  *calls = 0;
  call(hot);
  CHECK(*calls == 1);
}

// The code generator would fold a copy from a constant.
CASE(own_tiering_with_a_local_that_only_the_host_writes) {
  Engine engine = create(parse("@local = internal global i64 0\n @copy = global i64 0\n declare i64 @where()\n"
                               "declare void @llvm.memcpy.p0i64.p0i64.i64( P , P , i64, i1)\n define i64 @hot() {\n"
                               "call void @llvm.memcpy.p0i64.p0i64.i64( P @copy, P @local, i64 8, i1 0)\n"
                               "%r = call i64 @where()\n ret i64 %r }"));
  uint64_t hot = link_hot(engine);
  call_until_optimized(hot);
  *reinterpret_cast<long *>(engine->getGlobalValueAddress("local")) = 7;
  call(hot);
  CHECK(*reinterpret_cast<long *>(engine->getGlobalValueAddress("copy")) == 7);
}

// Optimized code is made after its engine has gone, stays while the host's memory does, and then makes room for the
// next.
CASE(own_tiering_after_the_engine) {
  std::set<long> places;
  const int rounds = 12;
  for (int round = 0; round < rounds; round++) {
    SectionMemoryManager owner;
    uint64_t hot = lend_hot(owner);
    long optimized = call_until_optimized(hot);
    for (int value = 0; value < 5; value++) CHECK(call(create(returning("f", value)), "f") == value);
    CHECK(call(hot) == optimized);
    places.insert(optimized);
  }
  CHECK(places.size() < rounds / 2);
}

CASE(own_tiering_in_a_forked_child) {
  Engine engine = create(hot_module());
  uint64_t hot = link_hot(engine);
  if (!fork()) _exit(!call_until_optimized(hot));
  int status;
  CHECK(wait(&status) > 0 && status == 0);
}

// The host frees the memory while the optimizer is at work on it.
CASE(own_freeing_while_hot) {
  for (int round = 0; round < 100; round++) {
    SectionMemoryManager owner;
    uint64_t hot = lend_hot(owner);
    for (int count = 0; count < 50'000; count++) CHECK(call(hot));
    usleep(round * 300);
  }
}

// Runs `hot` with the object in the file `argument`, which it writes if there is none.
inline void with_stored_object(void (*run)(uint64_t hot)) {
  Cache cache;
  std::ifstream file(argument);
  cache.object.assign(std::istreambuf_iterator<char>(file), {});
  Engine engine = create(cache.object.empty() ? hot_module() : returning("wrong", 0));
  engine->setObjectCache(&cache);
  engine->addGlobalMapping("where", reinterpret_cast<uint64_t>(where));
  engine->finalizeObject();
  run(engine->getFunctionAddress("hot"));
  SHOW(*reinterpret_cast<long *>(engine->getGlobalValueAddress("calls")));
  if (cache.stored) std::ofstream(argument) << cache.object;
}

CASE(own_stored_runs) {
  with_stored_object([](uint64_t hot) {
    for (int count = 0; count < 100'000; count++) CHECK(call(hot));
  });
}

CASE(own_stored_is_optimized) {
  with_stored_object([](uint64_t hot) { CHECK(call_until_optimized(hot)); });
}

// Makes `argument` engines, with each kind of memory in turn, and shows the growth after the first fifth of them.
CASE(own_churn) {
  long count = atol(argument), memory = 0, mappings = 0;
  std::unique_ptr<SectionMemoryManager> owners[50];
  for (long round = 0; round < count; round++) {
    if (round == count / 5) memory = resident_kib(), mappings = mapping_count();
    std::unique_ptr<RTDyldMemoryManager> manager;
    if (round % 3 == 1) manager = std::make_unique<SectionMemoryManager>();
    if (round % 3 == 2) {
      owners[round % 50] = std::make_unique<SectionMemoryManager>();
      manager = std::make_unique<Lender>(*owners[round % 50]);
    }
    CHECK(call(link_hot(create(hot_module(), std::move(manager)))));
  }
  printf("%ld %ld\n", resident_kib() - memory, mapping_count() - mappings);
}
