// Like LLVMRunPasses, which has no way to name a library for the vectorizers to call.

#include <llvm-c/Error.h>
#include <llvm/Analysis/TargetLibraryInfo.h>
#include <llvm/IR/Module.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Passes/StandardInstrumentations.h>
#include <llvm/Target/TargetMachine.h>

using namespace llvm;

namespace {

// As `VectorLibrary` in `compile/llvm/interface.rs`.
enum class Library : uint8_t { none, libmvec, svml };

void add_functions(TargetLibraryInfoImpl &known, Library library, [[maybe_unused]] const Triple &triple) {
#if LLVM_VERSION_MAJOR < 16
  known.addVectorizableFunctionsFromVecLib(library == Library::svml ? known.SVML : known.LIBMVEC_X86);
#elif LLVM_VERSION_MAJOR < 21
  known.addVectorizableFunctionsFromVecLib(library == Library::svml ? known.SVML : known.LIBMVEC_X86, triple);
#elif LLVM_VERSION_MAJOR < 22
  known.addVectorizableFunctionsFromVecLib(library == Library::svml ? known.SVML : known.LIBMVEC, triple);
#else
  known.addVectorizableFunctionsFromVecLib(library == Library::svml ? VectorLibrary::SVML : VectorLibrary::LIBMVEC,
                                           triple);
#endif
}

} // namespace

extern "C" LLVMErrorRef jitney_llvm_run_passes(Module *module, TargetMachine *machine, const char *pipeline,
                                               bool vectorizes_blocks, Library library) {
  TargetLibraryInfoImpl known(machine->getTargetTriple());
  // Both libraries are known by their x86 names.
  if (library != Library::none && machine->getTargetTriple().isX86()) add_functions(known, library, machine->getTargetTriple());
  PipelineTuningOptions tuning;
  tuning.SLPVectorization = vectorizes_blocks;
  // That is advice for a linker, which Jitney's does not take.
  tuning.CallGraphProfile = false;
  PassInstrumentationCallbacks callbacks;
  PassBuilder builder(machine, tuning, {}, &callbacks);

  LoopAnalysisManager loops;
  FunctionAnalysisManager functions;
  CGSCCAnalysisManager components;
  ModuleAnalysisManager modules;
  functions.registerPass([&] { return TargetLibraryAnalysis(known); });
  builder.registerLoopAnalyses(loops);
  builder.registerFunctionAnalyses(functions);
  builder.registerCGSCCAnalyses(components);
  builder.registerModuleAnalyses(modules);
  builder.crossRegisterProxies(loops, functions, components, modules);

  // These make the passes respect `optnone`, and an interruption.
#if LLVM_VERSION_MAJOR < 16
  StandardInstrumentations instrumentations(/*DebugLogging=*/false);
#else
  StandardInstrumentations instrumentations(module->getContext(), /*DebugLogging=*/false);
#endif
#if LLVM_VERSION_MAJOR < 17
  instrumentations.registerCallbacks(callbacks, &functions);
#else
  instrumentations.registerCallbacks(callbacks, &modules);
#endif
  ModulePassManager passes;
  if (Error error = builder.parsePassPipeline(passes, pipeline)) return wrap(std::move(error));
#if LLVM_VERSION_MAJOR >= 16 && LLVM_VERSION_MAJOR <= 18
  // `llvm::Any` knows a type by a variable's address, and this library's copy of that is private. So LLVM's own copy of
  // `run` has to be called, and not one that is inlined here.
  auto volatile run = &ModulePassManager::run;
  (passes.*run)(*module, modules);
#else
  passes.run(*module, modules);
#endif
  return nullptr;
}
