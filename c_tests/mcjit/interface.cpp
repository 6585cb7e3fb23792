// MCJIT's interface, in C++ and in C. Run as `interface CASE [ARGUMENT]`, or with nothing for the names of the cases.
#include <llvm-c/ExecutionEngine.h>
#include <llvm/ExecutionEngine/GenericValue.h>
#include <llvm/ExecutionEngine/Interpreter.h>
#include <llvm/ExecutionEngine/JITEventListener.h>
#include <llvm/Object/Archive.h>
#include <llvm/Target/TargetMachine.h>
#include <sys/mman.h>

#include <set>
#include <thread>

#include "cases.h"
#include "lifetime.h"

CASE(modules_are_compiled_when_needed) {
  Engine engine = create(calling("first", "second"));
  engine->addModule(returning("second", 2));
  engine->addModule(calling("unused", "missing"));
  SHOW(call(engine, "first"));
  SHOW(engine->hasError());
  SHOW(engine->getFunctionAddress("nothing"));
  SHOW(engine->FindFunctionNamed("unused") != nullptr);
  SHOW(engine->FindFunctionNamed("missing") != nullptr);
  Module *second = engine->FindFunctionNamed("second")->getParent();
  SHOW(engine->getTargetMachine()->createDataLayout() == second->getDataLayout());
}

CASE(modules_call_each_other) {
  auto half = [](std::string own, std::string other, std::string last) {
    return parse("declare i64 @" + other + "(i64)\n define i64 @" + own + "(i64 %n) { %z = icmp eq i64 %n, 0\n" +
                 "br i1 %z, label %end, label %more\n end: ret i64 " + last + "\n more: %m = sub i64 %n, 1\n" +
                 "%r = call i64 @" + other + "(i64 %m)\n ret i64 %r }");
  };
  Engine engine = create(half("even", "odd", "1"));
  engine->addModule(half("odd", "even", "0"));
  auto even = reinterpret_cast<long (*)(long)>(engine->getFunctionAddress("even"));
  SHOW(even(10) * 10 + even(7));
}

CASE(removing_and_redefining) {
  auto first = returning("f", 1), never = returning("g", 3);
  Module *compiled = first.get(), *pending = never.get();
  Engine engine = create(std::move(first));
  engine->addModule(std::move(never));
  engine->addModule(calling("old", "f"));
  SHOW(call(engine, "old"));
  SHOW(engine->removeModule(compiled));
  SHOW(engine->removeModule(compiled));
  SHOW(engine->removeModule(pending));
  SHOW(compiled->getFunction("f")->isDeclaration());
  delete compiled;
  delete pending;
  SHOW(call(engine, "f"));
  SHOW(engine->getFunctionAddress("g"));
  engine->addModule(returning("f", 2));
  engine->finalizeObject();
  engine->addModule(calling("new", "f"));
  SHOW(call(engine, "f"));
  SHOW(call(engine, "new"));
  SHOW(call(engine, "old"));
}

CASE(variables) {
  auto bumping = [](std::string name) {
    return parse("@shared = linkonce_odr global i64 5\n @tentative = common global i64 0\n define i64 @" + name +
                 "() { %a = atomicrmw add P @shared, i64 1 seq_cst\n"
                 "%b = atomicrmw add P @tentative, i64 100 seq_cst\n" +
                 "%r = add i64 %a, %b\n ret i64 %r }");
  };
  Engine engine = create(bumping("a"));
  SHOW(call(engine, "a"));
  engine->addModule(bumping("b"));
  SHOW(call(engine, "b"));
  SHOW(*reinterpret_cast<long *>(engine->getGlobalValueAddress("shared")));
  engine->addModule(parse("@late = global i64 9\n @own = internal global i64 4"));
  SHOW(engine->getFunctionAddress("late"));
  SHOW(*reinterpret_cast<long *>(engine->getGlobalValueAddress("late")));
  SHOW(engine->FindGlobalVariableNamed("own") != nullptr);
  SHOW(engine->FindGlobalVariableNamed("own", true) != nullptr);
}

CASE(mappings_bind_late) {
  static long variable = 8;
  Engine engine = create(calling("f", "host"));
  engine->generateCodeForModule(engine->FindFunctionNamed("f")->getParent());
  SHOW(engine->getFunctionAddress("nothing"));
  engine->addGlobalMapping("host", address_of_constant<1>());
  SHOW(call(engine, "f"));
  engine->addModule(calling("g", "host"));
  engine->updateGlobalMapping("host", address_of_constant<2>());
  SHOW(call(engine, "g"));
  SHOW(call(engine, "f"));
  SHOW(call(engine, "host"));
  engine->addModule(parse("@v = external global i64\n define i64 @h() { %r = load i64, P @v\n ret i64 %r }"));
  engine->addGlobalMapping("v", reinterpret_cast<uint64_t>(&variable));
  SHOW(call(engine, "h"));
}

CASE(addresses_come_before_bindings) {
  Engine engine = create(calling("f", "host"));
  engine->addModule(calling("g", "later"));
  void *f = engine->getPointerToFunction(engine->FindFunctionNamed("f"));
  void *g = engine->getPointerToFunction(engine->FindFunctionNamed("g"));
  engine->addGlobalMapping("host", address_of_constant<1>());
  engine->addModule(returning("later", 2));
  engine->finalizeObject();
  SHOW(engine->hasError());
  SHOW(call(reinterpret_cast<uint64_t>(f)));
  SHOW(call(reinterpret_cast<uint64_t>(g)));
}

CASE(resolver) {
  struct Resolver : SectionMemoryManager {
    std::set<std::string> asked;
    Engine other = create(returning("elsewhere", 5));
    uint64_t getSymbolAddress(const std::string &name) override {
      if (asked.insert(name).second) printf("asked for %s\n", name.c_str());
      return other->getFunctionAddress(name);
    }
  };
  Engine engine = create(calling("f", "elsewhere"), std::make_unique<Resolver>());
  SHOW(call(engine, "f"));
  SHOW(engine->getPointerToNamedFunction("absent", false) != nullptr);
  // What the resolver withholds is not taken from the process.
  engine->addModule(calling("g", "getpid"));
  engine->finalizeObject();
  SHOW(engine->hasError());
  engine = create(calling("h", "created"), std::make_unique<Resolver>());
  engine->InstallLazyFunctionCreator([](const std::string &) { return reinterpret_cast<void *>(constant<6>); });
  SHOW(call(reinterpret_cast<uint64_t>(engine->getPointerToNamedFunction("absent"))));
  SHOW(call(engine, "h"));
}

CASE(errors) {
  Engine engine = create(parse("declare i64 @missing()\n define i64 @fine() { ret i64 1 }\n"
                               "define i64 @broken() { %r = call i64 @missing()\n ret i64 %r }"));
  SHOW(call(engine, "fine"));
  puts(StringRef(engine->getErrorMessage()).trim().str().c_str());
  engine->clearErrorMessage();
  SHOW(engine->hasError());
  std::string message;
  EngineBuilder builder(returning("f", 1));
  SHOW(builder.setMArch("no such").setEngineKind(EngineKind::JIT).setErrorStr(&message).create() != nullptr);
  SHOW(message.empty());
}

void note(long number) { printf("note %ld\n", number); }

CASE(constructors) {
  std::string pointer = LLVM_VERSION_MAJOR < 15 ? "void ()*" : "ptr", key = LLVM_VERSION_MAJOR < 15 ? "i8*" : "ptr";
  auto list = [&](std::string name, std::string function, int number) {
    std::string entry = "{ i32, " + pointer + ", " + key + " }";
    return "@llvm.global_" + name + " = appending global [1 x " + entry + "] [" + entry + " { i32 65535, " + pointer +
           " @" + function + ", " + key + " null }]\n define internal void @" + function + "() { call void @note(i64 " +
           std::to_string(number) + ")\n ret void }\n";
  };
  Engine engine = create(parse("declare void @note(i64)\n" + list("ctors", "begin", 1) + list("dtors", "end", 2)));
  engine->addGlobalMapping("note", reinterpret_cast<uint64_t>(note));
  engine->finalizeObject();
  puts("finalized");
  engine->runStaticConstructorsDestructors(false);
  engine->runStaticConstructorsDestructors(true);
}

CASE(run_function) {
  std::string strings = LLVM_VERSION_MAJOR < 15 ? "i8**" : "ptr";
  Engine engine = create(parse("define i32 @main(i32 %n, " + strings + " %v) { ret i32 %n }\n"
                               "define i1 @truth() { ret i1 1 }\n"
                               "define i16 @short() { ret i16 -3 }\n define float @float() { ret float 2.0 }\n"
                               "define double @double() { ret double 4.0 }\n define P @null() { ret P null }"));
  auto run = [&](const char *name) { return engine->runFunction(engine->FindFunctionNamed(name), {}); };
  SHOW(engine->runFunctionAsMain(engine->FindFunctionNamed("main"), {"a", "b", "c"}, nullptr));
  SHOW(run("truth").IntVal.getZExtValue());
  SHOW(run("short").IntVal.getSExtValue());
  SHOW(run("short").IntVal.getBitWidth());
  SHOW(run("float").FloatVal + run("double").DoubleVal);
  SHOW(run("null").PointerVal == nullptr);
}

template <class Binary> object::OwningBinary<Binary> open(const char *path) {
  auto [binary, buffer] = cantFail(object::createBinary(path)).takeBinary();
  return {std::unique_ptr<Binary>(static_cast<Binary *>(binary.release())), std::move(buffer)};
}

CASE(objects_and_archives) {
  Engine engine = create(calling("f", "in_object"));
  engine->addObjectFile(open<object::ObjectFile>("object.o"));
  engine->addArchive(open<object::Archive>("archive.a"));
  SHOW(call(engine, "f"));
  SHOW(call(engine, "other_member"));
}

CASE(listeners) {
  struct Listener : JITEventListener {
    std::set<ObjectKey> keys;
    uint64_t address = 0;
    void notifyObjectLoaded(ObjectKey key, const object::ObjectFile &object,
                            const RuntimeDyld::LoadedObjectInfo &info) override {
      keys.insert(key);
      for (object::SymbolRef symbol : object.symbols())
        if (cantFail(symbol.getName()) == "f")
          address = info.getSectionLoadAddress(*cantFail(symbol.getSection())) + cantFail(symbol.getValue());
    }
    void notifyFreeingObject(ObjectKey key) override { keys.erase(key); }
  } staying, leaving;
  Engine engine = create(returning("f", 1));
  for (Listener *it : {&staying, &leaving, static_cast<Listener *>(nullptr)}) engine->RegisterJITEventListener(it);
  engine->UnregisterJITEventListener(&leaving);
  SHOW(engine->getFunctionAddress("f") == staying.address);
  SHOW(staying.keys.size());
  SHOW(leaving.keys.size());
  engine.reset();
  SHOW(staying.keys.size());
}

CASE(object_cache) {
  Cache cache;
  for (int value : {1, 2}) {
    Engine engine = create(returning("f", value));
    engine->setObjectCache(&cache);
    SHOW(call(engine, "f"));
    SHOW(cache.stored);
  }
  // Mesa gives only a declaration when it has the object.
  auto module = parse("declare i64 @f()");
  Function *declared = module->getFunction("f");
  Engine engine = create(std::move(module));
  engine->setObjectCache(&cache);
  SHOW(call(reinterpret_cast<uint64_t>(LLVMGetPointerToGlobal(wrap(engine.get()), wrap(declared)))));
}

CASE(thread_locals) {
  Cache cache;
  for (Cache *chosen : {static_cast<Cache *>(nullptr), &cache}) {
    Engine engine = create(parse("@count = thread_local global i64 5\n"
                                 "define i64 @next() { %n = atomicrmw add P @count, i64 1 monotonic\n ret i64 %n }"));
    engine->setObjectCache(chosen);
    SHOW(call(engine, "next"));
    std::thread([&] { SHOW(call(engine, "next")); }).join();
    SHOW(call(engine, "next"));
  }
  SHOW(StringRef(cache.object).contains("__emutls_get_address"));
}

void thrower() { throw 7; }

// Keeps a list of its sections. With `gap`, each is that far from the last.
struct Watching : RTDyldMemoryManager {
  std::map<std::string, std::pair<uint8_t *, size_t>> sections;
  std::vector<std::pair<uint8_t *, size_t>> code;
  uint8_t *next;
  size_t gap;
  int finalized = 0, objects = 0;

  explicit Watching(size_t gap) : gap(gap) {
    next = static_cast<uint8_t *>(mmap(nullptr, 16 * gap, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    CHECK(next != MAP_FAILED);
  }
  uint8_t *allocateDataSection(uintptr_t size, unsigned, unsigned, StringRef name, bool) override {
    CHECK(mprotect(next, size, PROT_READ | PROT_WRITE) == 0);
    sections[name.str()] = {next, size};
    return std::exchange(next, next + gap);
  }
  uint8_t *allocateCodeSection(uintptr_t size, unsigned align, unsigned id, StringRef name) override {
    return code.emplace_back(allocateDataSection(size, align, id, name, true), size).first;
  }
  bool finalizeMemory(std::string *) override {
    for (auto [start, size] : code) CHECK(mprotect(start, size, PROT_READ | PROT_EXEC) == 0);
    finalized++;
    return false;
  }
  using RTDyldMemoryManager::notifyObjectLoaded;
  void notifyObjectLoaded(ExecutionEngine *, const object::ObjectFile &) override { objects++; }
};

// On AArch64, MCJIT's own code crashes if its first and last sections are 4 GiB apart.
#ifdef __aarch64__
constexpr size_t wide_gap = size_t(3) << 28;
#else
constexpr size_t wide_gap = size_t(3) << 30;
#endif

CASE(memory_manager) {
  for (size_t gap : {size_t(1) << 20, wide_gap}) {
    auto *manager = new Watching(gap);
    Engine engine = create(parse("@v = global i64 3\n @c = constant i64 4\n declare void @thrower()\n"
                                 "define i64 @f() { %v = load i64, P @v\n %c = load volatile i64, P @c\n"
                                 "%r = mul i64 %v, %c\n ret i64 %r }\n"
                                 "define i64 @g() uwtable { call void @thrower()\n ret i64 0 }"),
                           std::unique_ptr<RTDyldMemoryManager>(manager));
    engine->addGlobalMapping("thrower", reinterpret_cast<uint64_t>(thrower));
    uint64_t f = engine->getFunctionAddress("f");
    SHOW(call(f));
    auto [code, size] = manager->code.back();
    if (gap < wide_gap) SHOW(f - reinterpret_cast<uint64_t>(code) < size);
    SHOW(manager->finalized);
    SHOW(manager->objects);
    try {
      call(engine, "g");
    } catch (int thrown) {
      SHOW(thrown);
    }
  }
}

CASE(stack_maps) {
  auto *manager = new Watching(1 << 20);
  Engine engine = create(parse("declare void @llvm.experimental.stackmap(i64, i32, ...)\n define i64 @f() {\n"
                               "call void (i64, i32, ...) @llvm.experimental.stackmap(i64 77, i32 0)\n ret i64 1 }"),
                         std::unique_ptr<RTDyldMemoryManager>(manager));
  uint64_t f = engine->getFunctionAddress("f");
  auto *words = reinterpret_cast<uint64_t *>(manager->sections.at(".llvm_stackmaps").first);
  SHOW(words[2] == f);
  SHOW(words[5]);
}

CASE(c_api) {
  for (int way = 0; way < 3; way++) {
    auto module = calling("f", "host");
    LLVMValueRef f = wrap(module->getFunction("f")), host = wrap(module->getFunction("host"));
    LLVMModuleRef raw = wrap(module.release());
    LLVMExecutionEngineRef engine;
    LLVMMCJITCompilerOptions options;
    LLVMInitializeMCJITCompilerOptions(&options, sizeof options);
    char *error;
    CHECK(!(way == 0   ? LLVMCreateMCJITCompilerForModule(&engine, raw, &options, sizeof options, &error)
            : way == 1 ? LLVMCreateJITCompilerForModule(&engine, raw, 3, &error)
                       : LLVMCreateExecutionEngineForModule(&engine, raw, &error)));
    LLVMAddGlobalMapping(engine, host, reinterpret_cast<void *>(constant<4>));
    LLVMGenericValueRef result = LLVMRunFunction(engine, f, 0, nullptr);
    SHOW(LLVMGenericValueToInt(result, true));
    LLVMDisposeGenericValue(result);
    SHOW(LLVMGetFunctionAddress(engine, "f") == reinterpret_cast<uint64_t>(LLVMGetPointerToGlobal(engine, f)));
    SHOW(LLVMExecutionEngineGetErrMsg(engine, &error));
    LLVMDisposeExecutionEngine(engine);
  }
}

CASE(threads) {
  Engine engine = create(returning("base", 1));
  for (int number = 0; number < 40; number++) engine->addModule(calling("f" + std::to_string(number), "base"));
  long sums[4] = {};
  std::vector<std::thread> threads;
  for (long &sum : sums)
    threads.emplace_back([&] {
      for (int number = 0; number < 40; number++) sum += call(engine->getFunctionAddress("f" + std::to_string(number)));
    });
  for (std::thread &thread : threads) thread.join();
  for (long sum : sums) SHOW(sum);
}

CASE(left_interpreter) {
  Engine engine(EngineBuilder(returning("f", 3)).setEngineKind(EngineKind::Interpreter).create());
  SHOW(engine->runFunction(engine->FindFunctionNamed("f"), {}).IntVal.getZExtValue());
}

// Dr.Jit does so.
CASE(left_moving_code) {
  auto *manager = new Watching(getpagesize());
  EngineBuilder builder(returning("f", 5));
  builder.setCodeModel(CodeModel::Small).setMCJITMemoryManager(std::unique_ptr<RTDyldMemoryManager>(manager));
  Engine engine(builder.create());
  auto *f = reinterpret_cast<void *>(engine->getFunctionAddress("f"));
  void *copy = mmap(nullptr, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  SHOW(call(reinterpret_cast<uint64_t>(memcpy(copy, f, manager->code.back().second))));
}

CASE(left_other_target) {
  LLVMInitializeBPFTargetInfo(), LLVMInitializeBPFTarget(), LLVMInitializeBPFTargetMC(), LLVMInitializeBPFAsmPrinter();
  Engine engine = create(parse("target triple = \"bpfel\"\n define i64 @f() { ret i64 42 }"));
  auto *code = reinterpret_cast<uint8_t *>(engine->getFunctionAddress("f"));
  SHOW(code[0] * 1000 + code[4]);
}

int main(int count, char **arguments) {
  if (count == 1) {
    for (auto &it : cases) puts(it.first.c_str());
    return 0;
  }
  LLVMInitializeNativeTarget();
  LLVMInitializeNativeAsmPrinter();
  LLVMContext shared;
  context = &shared;
  argument = arguments[2];
  cases.at(arguments[1])();
}
