// A host of ORC's C++ classes. `host CASE` prints a trace, `host` the names of the cases, and `host run FILE` runs bitcode.
// With WITH_HEADER in the environment it calls `jitney::configure`. The cases that begin with `own_` do not end without Jitney.
#include <jitney_orc.hpp>

#include <llvm/AsmParser/Parser.h>
#include <llvm/ExecutionEngine/SectionMemoryManager.h>
#include <llvm/Support/FormatVariadic.h>
#include <llvm/Support/SourceMgr.h>
#include <llvm/Support/TargetSelect.h>
#if LLVM_VERSION_MAJOR >= 21
#include <llvm/ExecutionEngine/Orc/SelfExecutorProcessControl.h>
#endif

#include <fstream>
#include <map>
#include <set>
#include <thread>

#include <malloc.h>

using namespace llvm;
using namespace llvm::orc;

static ExitOnError check;

extern "C" __attribute__((visibility("default"), noinline)) long host_caller() { return (long)__builtin_return_address(0); }
extern "C" __attribute__((visibility("default"))) void host_print(long number) { outs() << "printed " << number << "\n"; }
extern "C" __attribute__((visibility("default"))) void host_throw(long number) { throw number; }

// `hot` says where it is running. It has a variable of each kind, and keeps its address.
static const char HOT[] = R"(
  declare i64 @host_caller()
  @0 = private global i64 0
  @static = internal global i64 0
  @public = global i64 0
  @alias = alias i64, i64* @public
  define internal void @bump(i64* %p) { %v = load i64, i64* %p  %n = add i64 %v, 1  store i64 %n, i64* %p  ret void }
  define i64 @hot() {
    call void @bump(i64* @0)  call void @bump(i64* @static)  call void @bump(i64* @alias)
    store i64 ptrtoint (i64 ()* @hot to i64), i64* @seen
    %at = call i64 @host_caller()  ret i64 %at }
  @seen = global i64 0
  define i64 @total() {
    %a = load i64, i64* @0  %b = load i64, i64* @static  %c = load i64, i64* @public
    %d = add i64 %a, %b  %e = add i64 %d, %c  ret i64 %e })";
static const char SEVEN[] = "define i64 @f() { ret i64 7 }";

static ThreadSafeModule parse(const std::string &text) {
  auto context = std::make_unique<LLVMContext>();
  SMDiagnostic problem;
  std::unique_ptr<Module> module = parseAssemblyString(text, problem, *context);
  if (!module) report_fatal_error(problem.getMessage());
  return {std::move(module), std::move(context)};
}

template <class Builder> static auto create(Builder &&builder) {
  if (getenv("WITH_HEADER")) jitney::configure(builder);
  auto jit = check(builder.create());
#if LLVM_VERSION_MAJOR < 17
  jit->getMainJITDylib().addGenerator(check(DynamicLibrarySearchGenerator::GetForCurrentProcess(0)));
#endif
  return jit;
}

using Entry = long (*)();

static Entry entry(ExecutionSession &session, JITDylib &dylib, StringRef name) {
  return reinterpret_cast<Entry>(jitney::lljit::address_of(check(session.lookup({&dylib}, name))));
}

static Entry entry(LLJIT &jit, StringRef name) { return entry(jit.getExecutionSession(), jit.getMainJITDylib(), name); }
static void show(LLJIT &jit, StringRef name) { outs() << name << " = " << entry(jit, name)() << "\n"; }

static void add_and_show(LLJIT &jit, const char *text) {
  check(jit.addIRModule(parse(text)));
  show(jit, "f");
}

template <class Manager = SectionMemoryManager> static auto new_rtdyld(ExecutionSession &session) {
  return std::make_unique<RTDyldObjectLinkingLayer>(session, [](auto &...) { return std::make_unique<Manager>(); });
}

static LLJITBuilder with_own_layer(bool is_jitlink) {
  LLJITBuilder builder;
  builder.setObjectLinkingLayerCreator([=](ExecutionSession &session, auto &...) -> Expected<std::unique_ptr<ObjectLayer>> {
    if (!is_jitlink) return new_rtdyld(session);
    return std::make_unique<ObjectLinkingLayer>(session, check(jitlink::InProcessMemoryManager::Create()));
  });
  return builder;
}

// It puts code terabytes from data, which LLVM's large code model can bear.
struct ScatteringManager : SectionMemoryManager {
  uint8_t *allocateDataSection(uintptr_t size, unsigned alignment, unsigned, StringRef, bool) override {
    return static_cast<uint8_t *>(aligned_alloc(alignment, alignTo(size, alignment)));
  }
};

static LLJITBuilder with_scattered_sections() {
  LLJITBuilder builder;
  builder.setObjectLinkingLayerCreator([](ExecutionSession &session, auto &...) -> Expected<std::unique_ptr<ObjectLayer>> {
    return new_rtdyld<ScatteringManager>(session);
  });
  return builder;
}

struct FileCache : ObjectCache {
  void notifyObjectCompiled(const Module *, MemoryBufferRef object) override {
    outs() << "stored\n";
    std::ofstream("cached.o", std::ios::binary) << object.getBuffer().str();
  }
  std::unique_ptr<MemoryBuffer> getObject(const Module *) override {
    auto file = MemoryBuffer::getFile("cached.o");
    return file ? std::move(*file) : nullptr;
  }
};

static LLJITBuilder with_cache() {
  static FileCache cache;
  LLJITBuilder builder;
  builder.setCompileFunctionCreator([](JITTargetMachineBuilder machine) -> Expected<std::unique_ptr<IRCompileLayer::IRCompiler>> {
    return std::make_unique<TMOwningSimpleCompiler>(check(machine.createTargetMachine()), &cache);
  });
  return builder;
}

static void run_until_optimized(ExecutionSession &session, JITDylib &dylib) {
  Entry hot = entry(session, dylib, "hot");
  long first = hot(), calls = 2;
  while (hot() == first) calls++;
  bool is_right = entry(session, dylib, "total")() == 3 * calls && *reinterpret_cast<Entry *>(entry(session, dylib, "seen")) == hot;
  outs() << (is_right ? "optimized\n" : "WRONG\n");
}

static void tier(LLJITBuilder builder) {
  auto jit = create(builder);
  check(jit->addIRModule(parse(HOT)));
  run_until_optimized(jit->getExecutionSession(), jit->getMainJITDylib());
}

static JITDylib &new_dylib(LLJIT &jit, std::string name) {
  JITDylib &dylib = jit.getExecutionSession().createBareJITDylib(name);
  dylib.addGenerator(check(DynamicLibrarySearchGenerator::GetForCurrentProcess(0)));
  return dylib;
}

// Modules go at every stage of their optimization, by each of the ways. It prints the bytes that the last 200 have kept.
static void churn(bool has_own_layer) {
  auto make = [&] { return create(has_own_layer ? with_own_layer(false) : LLJITBuilder()); };
  auto jit = make();
  std::vector<long> used(301);
  for (int round = 0; round <= 300; round++) {
    JITDylib &dylib = new_dylib(*jit, "round");
    ResourceTrackerSP tracker = dylib.createResourceTracker(), heir = dylib.createResourceTracker();
    check(jit->addIRModule(tracker, parse(HOT)));
    Entry hot = entry(jit->getExecutionSession(), dylib, "hot");
    if (round % 100 == 0) run_until_optimized(jit->getExecutionSession(), dylib);
    for (int call = 0; call < 100; call++) hot();
    std::this_thread::sleep_for(std::chrono::microseconds(round % 20 * 100));
    if (round < 40 && round % 5 == 4) {
      tracker = heir = nullptr;
      jit = make();
      continue;
    }
    if (round % 2) tracker->transferTo(*heir);
    if (round % 3) check((round % 2 ? heir : tracker)->remove());
    tracker = heir = nullptr;
    check(jit->getExecutionSession().removeJITDylib(dylib));
    used[round] = mallinfo2().uordblks;
  }
  // The optimizer holds up to 100 KB while it works, which on a busy machine may be for many rounds.
  outs() << *std::min_element(&used[280], &used[300] + 1) - *std::max_element(&used[80], &used[100] + 1) << "\n";
}

// Each thread adds modules, has them optimized or not, and removes them.
static void churn_on_threads(LLJITBuilder builder) {
  auto jit = create(builder.setNumCompileThreads(2));
  std::vector<std::thread> threads;
  for (int index = 0; index < 4; index++)
    threads.emplace_back([&, index] {
      JITDylib &dylib = new_dylib(*jit, std::to_string(index));
      for (int round = 0; round < 20; round++) {
        ResourceTrackerSP tracker = dylib.createResourceTracker();
        check(jit->addIRModule(tracker, parse(HOT)));
        Entry hot = entry(jit->getExecutionSession(), dylib, "hot");
        for (int call = 0; call < 100 * round; call++) hot();
        if (entry(jit->getExecutionSession(), dylib, "total")() != 300 * round) abort();
        check(tracker->remove());
      }
    });
  for (std::thread &thread : threads) thread.join();
  outs() << "done\n";
}

// As `lli` would.
static int run_program(const char *file) {
  auto jit = create(LLJITBuilder());
  auto context = std::make_unique<LLVMContext>();
  auto bitcode = check(errorOrToExpected(MemoryBuffer::getFile(file)));
  auto module = check(parseBitcodeFile(*bitcode, *context));
  check(jit->addIRModule({std::move(module), std::move(context)}));
  check(jit->initialize(jit->getMainJITDylib()));
  char *arguments[] = {const_cast<char *>(file), nullptr};
  auto its_main = reinterpret_cast<int (*)(int, char **)>(reinterpret_cast<void *>(entry(*jit, "main")));
  errno = 0;
  int status = its_main(1, arguments);
  check(jit->deinitialize(jit->getMainJITDylib()));
  return status;
}

static const std::map<std::string, void (*)()> CASES = {
    {"cycles_and_weak_symbols", [] {
       auto jit = create(LLJITBuilder());
       check(jit->addIRModule(parse(R"(
         declare i64 @odd(i64)  declare extern_weak i64 @absent()
         define weak i64 @shared() { ret i64 1 }
         define i64 @even(i64 %n) { %z = icmp eq i64 %n, 0  br i1 %z, label %a, label %b
           a: %s = call i64 @shared()  ret i64 %s
           b: %m = sub i64 %n, 1  %r = call i64 @odd(i64 %m)  ret i64 %r })")));
       add_and_show(*jit, R"(
         declare i64 @even(i64)
         define weak i64 @shared() { ret i64 2 }
         define i64 @odd(i64 %n) { %m = sub i64 %n, 1  %r = call i64 @even(i64 %m)  ret i64 %r }
         define i64 @f() { %a = call i64 @even(i64 10)  %b = call i64 @shared()  %c = add i64 %a, %b  ret i64 %c })");
     }},
    {"constructors", [] {
       auto jit = create(LLJITBuilder());
       check(jit->addIRModule(parse(R"(
         declare void @host_print(i64)  declare i32 @__cxa_atexit(void (i8*)*, i8*, i8*)
         @__dso_handle = external hidden global i8
         @llvm.global_ctors = appending global [1 x {i32, void ()*, i8*}] [{i32, void ()*, i8*} {i32 1, void ()* @begin, i8* null}]
         define internal void @end(i8* %p) { call void @host_print(i64 2)  ret void }
         define internal void @begin() { call void @host_print(i64 1)
           call i32 @__cxa_atexit(void (i8*)* @end, i8* null, i8* @__dso_handle)  ret void })")));
       check(jit->initialize(jit->getMainJITDylib()));
       outs() << "between\n";
       check(jit->deinitialize(jit->getMainJITDylib()));
       outs() << "after\n";
     }},
    {"exceptions", [] {
       auto jit = create(LLJITBuilder());
       try {
         add_and_show(*jit, "declare void @host_throw(i64)  define i64 @f() uwtable { call void @host_throw(i64 5)  ret i64 0 }");
       } catch (long thrown) {
         outs() << "caught " << thrown << "\n";
       }
     }},
    {"missing_symbols", [] {
       for (bool has_own_layer : {false, true}) {
         auto jit = create(has_own_layer ? with_own_layer(true) : LLJITBuilder());
         jit->getExecutionSession().setErrorReporter([](Error error) { outs() << toString(std::move(error)) << "\n"; });
         check(jit->addIRModule(parse("declare i64 @absent()  define i64 @g() { %r = call i64 @absent()  ret i64 %r }")));
         outs() << toString(jit->lookup("g").takeError()) << "\n";
         add_and_show(*jit, SEVEN);
       }
     }},
    {"redefinition", [] {
       auto jit = create(LLJITBuilder());
       for (int value : {1, 2, 3}) {
         ResourceTrackerSP tracker = jit->getMainJITDylib().createResourceTracker();
         check(jit->addIRModule(tracker, parse("define i64 @f() { ret i64 " + std::to_string(value) + " }")));
         show(*jit, "f");
         check(tracker->remove());
       }
     }},
    {"compiled_once", [] {
       auto user = [](std::string name, std::string body) {
         return parse("$shared = comdat any  declare i64 @missing()  define linkonce_odr i64 @shared() comdat { " + body + " }"
                      "define i64 @" + name + "() { %n = call i64 @shared()  ret i64 %n }");
       };
       auto jit = create(LLJITBuilder());
       check(jit->addIRModule(user("a", "ret i64 7")));
       // This copy could not be linked.
       check(jit->addIRModule(user("b", "%n = call i64 @missing()  ret i64 %n")));
       show(*jit, "b");
     }},
    {"transforms", [] {
       auto jit = create(LLJITBuilder());
       jit->getIRTransformLayer().setTransform([](ThreadSafeModule module, auto &) -> Expected<ThreadSafeModule> {
         module.withModuleDo([](Module &it) {
           Instruction &last = it.getFunction("f")->back().back();
           last.setOperand(0, ConstantInt::get(last.getOperand(0)->getType(), 8));
         });
         return module;
       });
       jit->getIRCompileLayer().setNotifyCompiled([](auto &, ThreadSafeModule) { outs() << "compiled\n"; });
       jit->getObjTransformLayer().setTransform([](std::unique_ptr<MemoryBuffer> object) -> Expected<std::unique_ptr<MemoryBuffer>> {
         outs() << object->getBufferIdentifier() << "\n";
         return object;
       });
       add_and_show(*jit, SEVEN);
     }},
    {"watching_the_default_layer", [] {
       struct Plugin : ObjectLinkingLayer::Plugin {
         Error notifyEmitted(MaterializationResponsibility &) override { return outs() << "linked\n", Error::success(); }
         Error notifyFailed(MaterializationResponsibility &) override { return Error::success(); }
#if LLVM_VERSION_MAJOR < 16
         Error notifyRemovingResources(ResourceKey) override { return Error::success(); }
         void notifyTransferringResources(ResourceKey, ResourceKey) override {}
#else
         Error notifyRemovingResources(JITDylib &, ResourceKey) override { return Error::success(); }
         void notifyTransferringResources(JITDylib &, ResourceKey, ResourceKey) override {}
#endif
       };
       LLJITBuilder builder;
       auto jit = create(builder.setPlatformSetUp(setUpInactivePlatform));
       if (auto *layer = dyn_cast<ObjectLinkingLayer>(&jit->getObjLinkingLayer()))
         layer->addPlugin(std::make_unique<Plugin>());
       else
         cast<RTDyldObjectLinkingLayer>(jit->getObjLinkingLayer()).setNotifyLoaded([](auto &...) { outs() << "linked\n"; });
       add_and_show(*jit, SEVEN);
     }},
#if LLVM_VERSION_MAJOR != 19 // Without Jitney, its lookup returns before the callees can run.
    {"threads", [] {
       auto jit = create(std::move(LLJITBuilder().setNumCompileThreads(3)));
       check(jit->addIRModule(parse("define i64 @f0() { ret i64 0 }")));
       for (int index = 1; index <= 20; index++) {
         std::string own = "@f" + std::to_string(index), callee = "@f" + std::to_string(index - 1);
         check(jit->addIRModule(parse("declare i64 " + callee + "()  define i64 " + own + "() { %a = call i64 " + callee +
                                      "()  %b = add i64 %a, 2  ret i64 %b }")));
       }
       show(*jit, "f20");
     }},
#endif
#if LLVM_VERSION_MAJOR >= 22 // Its own linker does not nest here.
    {"one_lookup_of_many_modules", [] {
       for (bool has_own_layer : {false, true}) {
         auto jit = create(has_own_layer ? with_own_layer(true) : LLJITBuilder());
         SymbolLookupSet names;
         for (int index = 0; index < 100; index++) {
           check(jit->addIRModule(parse(formatv("define i64 @f{0}() {{ ret i64 1 }", index))));
           names.add(jit->mangleAndIntern("f" + std::to_string(index)));
         }
         static std::set<void *> depths;
         depths.clear();
         jit->getIRCompileLayer().setNotifyCompiled([](auto &, auto) { depths.insert(__builtin_frame_address(0)); });
         check(jit->getExecutionSession().lookup(makeJITDylibSearchOrder(&jit->getMainJITDylib()), names));
         outs() << (depths.size() < 5 ? "shallow\n" : "deep\n");
       }
     }},
#endif
    {"without_process_symbols", [] {
       std::string text = R"(
         @n = global i128 700  @bytes = global [200 x i8] zeroinitializer
         declare void @llvm.memmove.p0i8.p0i8.i64(i8*, i8*, i64, i1)
         define i64 @f() {
           %to = getelementptr [200 x i8], [200 x i8]* @bytes, i64 0, i64 0  %from = getelementptr i8, i8* %to, i64 40
           store i8 5, i8* %from  call void @llvm.memmove.p0i8.p0i8.i64(i8* %to, i8* %from, i64 96, i1 false)
           %byte = load volatile i8, i8* %to  %b = zext i8 %byte to i64
           %n = load i128, i128* @n  %q = udiv i128 %n, 8  %a = trunc i128 %q to i64  %r = add i64 %a, %b  ret i64 %r })";
       for (bool has_own_layer : {false, true}) {
         auto jit = create(has_own_layer ? with_own_layer(false) : LLJITBuilder());
         JITDylib &dylib = jit->getExecutionSession().createBareJITDylib("bare");
         check(jit->addIRModule(dylib, parse(text)));
         outs() << entry(jit->getExecutionSession(), dylib, "f")() << "\n";
         jit->getExecutionSession().setErrorReporter([](Error error) { outs() << toString(std::move(error)) << "\n"; });
         check(jit->addIRModule(dylib, parse("declare i32 @getpid()  define i32 @g() { %r = call i32 @getpid()  ret i32 %r }")));
         consumeError(jit->lookup(dylib, "g").takeError());
       }
     }},
    {"removal_on_threads", [] {
       churn_on_threads(LLJITBuilder());
       churn_on_threads(with_own_layer(false));
     }},
    {"scattered_sections", [] {
       auto jit = create(with_scattered_sections());
       check(jit->addIRModule(parse(HOT)));
       entry(*jit, "hot")();
       show(*jit, "total");
     }},
    {"exit_while_optimizing", [] {
       static auto jit = create(LLJITBuilder());
       std::string text = "define i64 @f() { %v0 = call i64 @host_caller()\n";
       // `exit` waits for at most ten seconds.
       int count = getenv("ON_EMULATED_MACHINE") ? 50 : 1000;
       for (int index = 0; index < count; index++) text += formatv("%v{0} = urem i64 %v{1}, {2}\n", index + 1, index, 9999 - index);
       check(jit->addIRModule(parse(text + "ret i64 %v" + std::to_string(count) + " }  declare i64 @host_caller()")));
       for (int call = 0; call < 100; call++) entry(*jit, "f")();
       std::this_thread::sleep_for(std::chrono::milliseconds(10));
       outs() << "leaving\n";
     }},
    {"lazy", [] {
       auto jit = create(LLLazyJITBuilder());
       check(jit->addLazyIRModule(parse(R"(
         declare i64 @absent()  @count = internal global i64 4
         define i64 @never() { %r = call i64 @absent()  ret i64 %r }
         define internal i64 @g() { %r = load i64, i64* @count  ret i64 %r }
         define i64 @f() { %r = call i64 @g()  ret i64 %r })")));
       show(*jit, "f");
     }},
    {"left_thread_locals", [] {
       add_and_show(*create(LLJITBuilder()), "@t = thread_local global i64 0  define i64 @f() { ret i64 3 }");
     }},
    {"left_other_target", [] {
       LLJITBuilder builder;
       builder.setJITTargetMachineBuilder(JITTargetMachineBuilder(Triple(Triple(LLVM_HOST_TRIPLE).getArchName() + "-apple-darwin")));
       auto jit = create(builder.setPlatformSetUp(setUpInactivePlatform));
       check(jit->addIRModule(parse(SEVEN)));
       check(jit->lookup("f"));
       outs() << "linked\n";
     }},
    {"left_own_compiler", [] {
       struct Own : ConcurrentIRCompiler {
         using ConcurrentIRCompiler::ConcurrentIRCompiler;
         Expected<std::unique_ptr<MemoryBuffer>> operator()(Module &module) override {
           outs() << "compiling\n";
           return ConcurrentIRCompiler::operator()(module);
         }
       };
       LLJITBuilder builder;
       builder.setCompileFunctionCreator([](JITTargetMachineBuilder machine) -> Expected<std::unique_ptr<IRCompileLayer::IRCompiler>> {
         return std::make_unique<Own>(machine);
       });
       add_and_show(*create(builder), SEVEN);
     }},
    {"own_linker", [] { tier(LLJITBuilder()); }},
    {"own_scattered", [] { tier(with_scattered_sections()); }},
    {"own_rtdyld", [] { tier(with_own_layer(false)); }},
    {"own_jitlink", [] { tier(with_own_layer(true)); }},
    {"own_among_many", [] {
       auto jit = create(with_own_layer(true));
       SymbolLookupSet names;
       for (int index = 0; index < 3; index++) {
         check(jit->addIRModule(parse(formatv(
             "declare i64 @host_caller()  define i64 @f{0}() {{ %at = call i64 @host_caller()  ret i64 %at }", index))));
         names.add(jit->mangleAndIntern("f" + std::to_string(index)));
       }
       for (auto &found : check(jit->getExecutionSession().lookup(makeJITDylibSearchOrder(&jit->getMainJITDylib()), names))) {
         auto f = reinterpret_cast<Entry>(jitney::lljit::address_of(found.second));
         for (long first = f(); f() == first;) continue;
       }
       outs() << "optimized\n";
     }},
    {"own_copies", [] {
       LLJITBuilder builders[2];
       builders[0].setExecutorProcessControl(check(SelfExecutorProcessControl::Create()));
       builders[1].setNumCompileThreads(2);
       for (LLJITBuilder &builder : builders) {
         auto jit = create(builder);
         ThreadSafeModule module = parse(SEVEN);
         jit->getIRTransformLayer().setTransform([given = module.getModuleUnlocked()](ThreadSafeModule its, auto &) {
           outs() << (its.getModuleUnlocked() == given ? "the same\n" : "a copy\n");
           return Expected<ThreadSafeModule>(std::move(its));
         });
         check(jit->addIRModule(std::move(module)));
         long result = entry(*jit, "f")();
         outs() << "f = " << result << "\n";
       }
     }},
    {"own_cache", [] { tier(with_cache()); }},
    {"own_cache_as_object", [] {
       auto jit = create(LLJITBuilder());
       check(jit->addObjectFile(FileCache().getObject(nullptr)));
       run_until_optimized(jit->getExecutionSession(), jit->getMainJITDylib());
     }},
    {"own_cache_runs", [] {
       auto jit = create(with_cache());
       check(jit->addIRModule(parse(HOT)));
       for (int call = 0; call < 1000; call++) entry(*jit, "hot")();
       show(*jit, "total");
     }},
    {"own_stack", [] {
       ExecutionSession session(check(SelfExecutorProcessControl::Create()));
       auto objects = new_rtdyld(session);
       jitney::TieringLayer tiering(session, *objects, check(JITTargetMachineBuilder::detectHost()));
       IRCompileLayer compile_layer(session, tiering, std::make_unique<jitney::Compiler>(tiering));
       JITDylib &dylib = session.createBareJITDylib("main");
       dylib.addGenerator(check(DynamicLibrarySearchGenerator::GetForCurrentProcess(0)));
       ThreadSafeModule module = parse(HOT);
       DataLayout layout = check(check(JITTargetMachineBuilder::detectHost()).getDefaultDataLayoutForTarget());
       module.withModuleDo([&](Module &it) { it.setDataLayout(layout); });
       check(compile_layer.add(dylib, std::move(module)));
       run_until_optimized(session, dylib);
       check(session.endSession());
     }},
    {"own_exceptions", [] {
       auto jit = create(LLJITBuilder());
       check(jit->addIRModule(parse(R"(
         declare i64 @host_caller()  declare void @host_throw(i64)
         define i64 @f() uwtable { %at = call i64 @host_caller()  call void @host_throw(i64 %at)  ret i64 0 })")));
       auto thrown = [f = entry(*jit, "f")] {
         try {
           return f();
         } catch (long place) {
           return place;
         }
       };
       for (long first = thrown(); thrown() == first;) continue;
       outs() << "optimized\n";
     }},
    {"own_inline_function", [] {
       std::string shared = "$next = comdat any  @count = linkonce_odr global i64 0  define linkonce_odr i64 @next() comdat {"
                            "  %old = atomicrmw add i64* @count, i64 1 monotonic  ret i64 %old }";
       auto user = [&](std::string name) { return parse(shared + "define i64 @" + name + "() { %n = call i64 @next()  ret i64 %n }"); };
       auto jit = create(LLJITBuilder());
       ResourceTrackerSP first = jit->getMainJITDylib().createResourceTracker();
       check(jit->addIRModule(first, user("a")));
       check(jit->addIRModule(user("b")));
       show(*jit, "a");
       show(*jit, "b");
       check(first->remove());
       // This would get the memory of the first.
       check(jit->addIRModule(user("c")));
       show(*jit, "c");
       show(*jit, "b");
     }},
    {"own_weak_cycles", [] {
       long earlier = 0;
       for (int round = 0; round <= 60; round++) {
         if (round == 10) earlier = mallinfo2().uordblks;
         auto jit = create(LLJITBuilder());
         check(jit->addIRModule(parse("declare i64 @g()  define weak i64 @f() { %r = call i64 @g()  ret i64 %r }")));
         check(jit->addIRModule(parse("declare i64 @f()  define weak i64 @g() { %r = call i64 @f()  ret i64 %r }")));
         entry(*jit, "f");
       }
       outs() << long(mallinfo2().uordblks) - earlier << "\n";
     }},
    {"own_churn", [] { churn(false); }},
    {"own_churn_in_rtdyld", [] { churn(true); }},
};

int main(int count, char **arguments) {
  InitializeNativeTarget();
  InitializeNativeTargetAsmPrinter();
  if (count > 2) return run_program(arguments[2]);
  if (count > 1) return CASES.at(arguments[1])(), 0;
  for (auto &[name, _] : CASES) outs() << name << "\n";
}
