// Preloaded into a host of LLVM's MCJIT, this puts the baseline compiler's code in the place of LLVM's.
//
// MCJIT asks its object cache before it compiles a module. This cache writes the module to N.bc and its target to
// N.options, both in the current folder, and answers with what the command $COMPILE makes of them. If that fails, the
// reason stays in N.errors and LLVM compiles the module, so that one run shows all that is refused.
#include <dlfcn.h>
#include <llvm-c/BitWriter.h>
#include <llvm-c/ExecutionEngine.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/ExecutionEngine/ExecutionEngine.h>
#include <llvm/ExecutionEngine/ObjectCache.h>
#include <llvm/Support/Regex.h>

#include <atomic>
#include <cstdlib>
#include <fstream>

using namespace llvm;

namespace {

// The baseline compiler gives a private global a symbol with no name, which MCJIT's linker takes for address zero.
void name_private_globals(Module &module) {
  for (GlobalValue &global : module.global_values()) {
    if (!global.hasPrivateLinkage()) continue;
    global.setLinkage(GlobalValue::InternalLinkage);
    if (!global.hasName()) global.setName("private");
  }
}

struct BaselineCache : ObjectCache {
  std::string options;

  void notifyObjectCompiled(const Module *, MemoryBufferRef) override {}

  std::unique_ptr<MemoryBuffer> getObject(const Module *module) override {
    static std::atomic<int> count;
    std::string name = std::to_string(count++);
    name_private_globals(*const_cast<Module *>(module));
    if (LLVMWriteBitcodeToFile(wrap(module), (name + ".bc").c_str())) abort();
    std::ofstream(name + ".options") << options;
    std::string command = "LD_PRELOAD= $COMPILE" + options;
    if (system((command + " " + name + ".bc -o " + name + ".o 2>" + name + ".errors").c_str())) return nullptr;
    return std::move(*MemoryBuffer::getFile(name + ".o"));
  }
};

// The cache is never freed, since nothing says when the engine is.
void substitute(ExecutionEngine *engine) {
  TargetMachine *target = engine->getTargetMachine();
  auto *cache = new BaselineCache;
  if (!target->getTargetCPU().empty()) cache->options += " --cpu=" + target->getTargetCPU().str();
  // Hosts list all the features of their LLVM, and `jitney` rejects the names of some that it has no use for.
  Regex matters("^[-+](s?sse[234].*|avx2?|avx512(f|bw|cd|dq|vl)|fma|f16c|bmi2?|lzcnt|popcnt)$");
  std::vector<StringRef> features;
  for (StringRef feature : split(target->getTargetFeatureString(), ','))
    if (matters.match(feature)) features.push_back(feature);
  if (!features.empty()) cache->options += " --features=" + join(features, ",");
  engine->setObjectCache(cache);
}

}  // namespace

ExecutionEngine *EngineBuilder::create(TargetMachine *target) {
  using Create = ExecutionEngine *(EngineBuilder *, TargetMachine *);
  auto *create = reinterpret_cast<Create *>(dlsym(RTLD_NEXT, "_ZN4llvm13EngineBuilder6createEPNS_13TargetMachineE"));
  ExecutionEngine *engine = create(this, target);
  substitute(engine);
  return engine;
}

// Mesa sets a cache of its own after it has made the engine, and then compiles through this function.
void *LLVMGetPointerToGlobal(LLVMExecutionEngineRef engine, LLVMValueRef global) {
  substitute(unwrap(engine));
  return reinterpret_cast<decltype(LLVMGetPointerToGlobal) *>(dlsym(RTLD_NEXT, __func__))(engine, global);
}
