/* Uses an LLVM that is linked in, before `main` and after it, so that what Jitney did to that one would show. */
#include <llvm-c/Core.h>
#include <llvm-c/TargetMachine.h>
#include <stdlib.h>

static int count_targets(void) {
  int count = 0;
  for (LLVMTargetRef target = LLVMGetFirstTarget(); target; target = LLVMGetNextTarget(target)) count++;
  return count;
}

static int targets;

__attribute__((constructor)) static void before(void) {
  LLVMContextDispose(LLVMContextCreate());
  LLVMInitializeX86TargetInfo();
  targets = count_targets();
}

__attribute__((destructor)) static void after(void) {
  LLVMTargetRef target = LLVMGetTargetFromName("x86-64");
  if (count_targets() != targets || !target || LLVMTargetHasTargetMachine(target)) _Exit(5);
}
