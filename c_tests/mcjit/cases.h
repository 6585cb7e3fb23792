// What the cases share. Each prints a trace, which must be the same on stock MCJIT and on Jitney.
#pragma once

#include <llvm-c/Target.h>
#include <llvm/AsmParser/Parser.h>
#include <llvm/ExecutionEngine/ExecutionEngine.h>
#include <llvm/ExecutionEngine/MCJIT.h>
#include <llvm/ExecutionEngine/ObjectCache.h>
#include <llvm/ExecutionEngine/SectionMemoryManager.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/SourceMgr.h>

#include <cstdio>
#include <cstdlib>
#include <map>

using namespace llvm;

#define CHECK(condition) ((condition) ? void() : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), abort()))
#define SHOW(value) printf("%s = %lld\n", #value, static_cast<long long>(value))

inline std::map<std::string, void (*)()> cases;
#define CASE(name)                                    \
  void name();                                        \
  const bool has_##name = (cases[#name] = name, true); \
  void name()

using Engine = std::unique_ptr<ExecutionEngine>;

inline LLVMContext *context;
inline const char *argument;

// `P` stands for a pointer to `i64`, which LLVM 14 spells differently.
inline std::unique_ptr<Module> parse(std::string text) {
  for (size_t at; (at = text.find(" P ")) != text.npos;)
    text.replace(at + 1, 1, LLVM_VERSION_MAJOR < 15 ? "i64*" : "ptr");
  SMDiagnostic problem;
  auto module = parseAssemblyString(text, problem, *context);
  if (!module) problem.print("case", errs());
  CHECK(module);
  return module;
}

inline Engine create(std::unique_ptr<Module> module, std::unique_ptr<RTDyldMemoryManager> manager = nullptr) {
  EngineBuilder builder(std::move(module));
  builder.setEngineKind(EngineKind::JIT);
  if (manager) builder.setMCJITMemoryManager(std::move(manager));
  Engine engine(builder.create());
  CHECK(engine);
  return engine;
}

inline std::unique_ptr<Module> returning(const std::string &name, int value) {
  return parse("define i64 @" + name + "() { ret i64 " + std::to_string(value) + " }");
}

inline std::unique_ptr<Module> calling(const std::string &name, const std::string &callee) {
  return parse("declare i64 @" + callee + "()\n define i64 @" + name + "() { %r = call i64 @" + callee + "()\n" +
               "%s = add i64 %r, 100\n ret i64 %s }");
}

inline long call(uint64_t address) {
  CHECK(address);
  return reinterpret_cast<long (*)()>(address)();
}

inline long call(const Engine &engine, const char *name) { return call(engine->getFunctionAddress(name)); }

template <long value> long constant() { return value; }
template <long value> uint64_t address_of_constant() { return reinterpret_cast<uint64_t>(constant<value>); }

// Leaves the memory to another manager, which may outlive the engine. Mesa's does so.
struct Lender : RTDyldMemoryManager {
  RTDyldMemoryManager &owner;
  explicit Lender(RTDyldMemoryManager &owner) : owner(owner) {}

  uint8_t *allocateCodeSection(uintptr_t size, unsigned align, unsigned id, StringRef name) override {
    return owner.allocateCodeSection(size, align, id, name);
  }
  uint8_t *allocateDataSection(uintptr_t size, unsigned align, unsigned id, StringRef name, bool is_constant) override {
    return owner.allocateDataSection(size, align, id, name, is_constant);
  }
  bool finalizeMemory(std::string *message) override { return owner.finalizeMemory(message); }
};

// Keeps one object.
struct Cache : ObjectCache {
  std::string object;
  int stored = 0;

  void notifyObjectCompiled(const Module *, MemoryBufferRef bytes) override {
    object = bytes.getBuffer().str();
    stored++;
  }
  std::unique_ptr<MemoryBuffer> getObject(const Module *) override {
    return object.empty() ? nullptr : MemoryBuffer::getMemBufferCopy(object);
  }
};
