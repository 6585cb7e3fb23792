// Choices about floating point that LLVM's C API has no way to make.

#include <llvm-c/Error.h>
#include <llvm/Analysis/TargetLibraryInfo.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Passes/StandardInstrumentations.h>
#include <llvm/Target/TargetMachine.h>

using namespace llvm;

namespace {

// As in `compile/controls.rs`.
enum class Library { libmvec, svml };

void add_functions(TargetLibraryInfoImpl &known, Library library, [[maybe_unused]] const Triple &triple) {
#if LLVM_VERSION_MAJOR < 17
  known.addVectorizableFunctionsFromVecLib(library == Library::svml ? known.SVML : known.LIBMVEC_X86);
#elif LLVM_VERSION_MAJOR < 22
  known.addVectorizableFunctionsFromVecLib(library == Library::svml ? known.SVML : known.LIBMVEC_X86, triple);
#else
  known.addVectorizableFunctionsFromVecLib(library == Library::svml ? VectorLibrary::SVML : VectorLibrary::LIBMVEC,
                                           triple);
#endif
}

} // namespace

// Lets every product be fused with a sum, or none. `llvm.fma` is the program's own demand, and stays.
extern "C" void jitney_llvm_set_fusion(Module *module, bool is_allowed) {
  for (Function &function : *module) {
    if (!is_allowed) function.removeFnAttr("unsafe-fp-math");
    for (Instruction &instruction : make_early_inc_range(instructions(function))) {
      if (!isa<FPMathOperator>(instruction)) continue;
      instruction.setHasAllowContract(is_allowed);
      auto *call = dyn_cast<IntrinsicInst>(&instruction);
      if (is_allowed || !call || call->getIntrinsicID() != Intrinsic::fmuladd) continue;
      IRBuilder<> builder(call);
      builder.setFastMathFlags(call->getFastMathFlags());
      Value *product = builder.CreateFMul(call->getArgOperand(0), call->getArgOperand(1));
      call->replaceAllUsesWith(builder.CreateFAdd(product, call->getArgOperand(2)));
      call->eraseFromParent();
    }
  }
}

// Like LLVMRunPasses, with a library for the vectorizers to call.
extern "C" LLVMErrorRef jitney_llvm_run_passes(Module *module, TargetMachine *machine, const char *pipeline,
                                               bool vectorizes_blocks, Library library) {
  TargetLibraryInfoImpl known(machine->getTargetTriple());
  add_functions(known, library, machine->getTargetTriple());
  PipelineTuningOptions tuning;
  tuning.SLPVectorization = vectorizes_blocks;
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
  instrumentations.registerCallbacks(callbacks, &functions);
#else
  StandardInstrumentations instrumentations(module->getContext(), /*DebugLogging=*/false);
  instrumentations.registerCallbacks(callbacks, &modules);
#endif
  ModulePassManager passes;
  if (Error error = builder.parsePassPipeline(passes, pipeline)) return wrap(std::move(error));
  passes.run(*module, modules);
  return nullptr;
}
