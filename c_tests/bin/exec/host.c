// A host of MCJIT and of ORC's C API. It is built as a program, as a plug-in, and with BY_PATH as a program that takes
// every function from the LLVM that it opens.
#include <dlfcn.h>
#include <llvm-c/Core.h>
#include <llvm-c/ExecutionEngine.h>
#include <llvm-c/IRReader.h>
#include <llvm-c/LLJIT.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef BY_PATH
static void *llvm;
#define CALL(name, ...) ((__typeof__(name) *)dlsym(llvm, #name))(__VA_ARGS__)
#else
#define CALL(name, ...) name(__VA_ARGS__)
#endif

static LLVMModuleRef parse(void) {
  static const char text[] = "define i32 @doubled(i32 %x) { %y = add i32 %x, %x ret i32 %y }";
  LLVMMemoryBufferRef buffer = CALL(LLVMCreateMemoryBufferWithMemoryRangeCopy, text, strlen(text), "doubled");
  LLVMModuleRef module;
  if (CALL(LLVMParseIRInContext, CALL(LLVMContextCreate, ), buffer, &module, NULL)) abort();
  return module;
}

static uint64_t compile_with_mcjit(void) {
  LLVMExecutionEngineRef engine;
  char *message;
  if (CALL(LLVMCreateJITCompilerForModule, &engine, parse(), 2, &message)) fprintf(stderr, "%s\n", message), exit(3);
  return CALL(LLVMGetFunctionAddress, engine, "doubled");
}

static void check(LLVMErrorRef error) {
  if (error) fprintf(stderr, "%s\n", CALL(LLVMGetErrorMessage, error)), exit(3);
}

static uint64_t compile_with_orc(void) {
  LLVMOrcLLJITRef jit;
  LLVMOrcExecutorAddress address;
  check(CALL(LLVMOrcCreateLLJIT, &jit, NULL));
  LLVMOrcThreadSafeModuleRef module =
      CALL(LLVMOrcCreateNewThreadSafeModule, parse(), CALL(LLVMOrcCreateNewThreadSafeContext, ));
  check(CALL(LLVMOrcLLJITAddLLVMIRModule, jit, CALL(LLVMOrcLLJITGetMainJITDylib, jit), module));
  check(CALL(LLVMOrcLLJITLookup, jit, &address, "doubled"));
  return address;
}

void compile_and_call(const char *api) {
#ifdef __x86_64__
  CALL(LLVMInitializeX86TargetInfo, );
  CALL(LLVMInitializeX86Target, );
  CALL(LLVMInitializeX86TargetMC, );
  CALL(LLVMInitializeX86AsmPrinter, );
#else
  CALL(LLVMInitializeAArch64TargetInfo, );
  CALL(LLVMInitializeAArch64Target, );
  CALL(LLVMInitializeAArch64TargetMC, );
  CALL(LLVMInitializeAArch64AsmPrinter, );
#endif
  uint64_t address = strcmp(api, "orc") ? compile_with_mcjit() : compile_with_orc();
  printf("%d\n", ((int (*)(int))address)(21));
}

int main(__attribute__((unused)) int argc, char **argv) {
#ifdef BY_PATH
  llvm = dlopen(argv[2], RTLD_NOW | RTLD_LOCAL);
#endif
  compile_and_call(argv[1]);
}
