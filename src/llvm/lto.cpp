// Makes an ordinary module of what a compiler wrote for link-time optimization.
//
// With `-fsplit-lto-unit` a file holds two modules, one with the code and one with the vtables. With
// `-fwhole-program-vtables` a virtual call asks whether its vtable is of some type, which only a linker that has the whole
// program can answer. A session never has.

#include "lto.h"
#include "split/split.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Linker/Linker.h>

using namespace llvm;

Error jitney::join_modules(Module &whole, std::unique_ptr<Module> part) {
  // The linker would drop one that nothing refers to yet.
  for (GlobalValue &global : part->global_values())
    if (global.hasLinkOnceLinkage()) global.setLinkage(GlobalValue::getWeakLinkage(global.hasLinkOnceODRLinkage()));
  if (Linker::linkModules(whole, std::move(part))) return failure("the file's modules cannot be joined");
  return Error::success();
}

namespace {

// Whether the program does no more with a truth than tell it to the optimizer.
bool is_only_assumed(Value *truth) {
  SmallSetVector<Value *, 4> carriers;
  carriers.insert(truth);
  for (size_t next = 0; next < carriers.size(); next++)
    for (User *user : carriers[next]->users()) {
      if (isa<PHINode>(user)) carriers.insert(user);
      else if (!isa<AssumeInst>(user)) return false;
    }
  return true;
}

// The result is a slot of a vtable, and whether the vtable is of the type.
bool lower_checked_load(CallInst &call) {
  auto is_unchecked = [](User *user) {
    auto *part = dyn_cast<ExtractValueInst>(user);
    return part && (part->getIndices()[0] == 0 || is_only_assumed(part));
  };
  if (!all_of(call.users(), is_unchecked)) return false;
  IRBuilder<> builder(&call);
  Type *pointer = call.getType()->getStructElementType(0);
  Value *slot = builder.CreateGEP(builder.getInt8Ty(), call.getArgOperand(0), call.getArgOperand(1));
  Value *parts[] = {builder.CreateLoad(pointer, builder.CreateBitCast(slot, jitney::pointer_to(pointer))),
                    builder.getTrue()};
  for (User *user : make_early_inc_range(call.users())) {
    user->replaceAllUsesWith(parts[cast<ExtractValueInst>(user)->getIndices()[0]]);
    cast<Instruction>(user)->eraseFromParent();
  }
  return true;
}

bool lower_test(CallInst &call) {
  if (!is_only_assumed(&call)) return false;
  call.replaceAllUsesWith(ConstantInt::getTrue(call.getContext()));
  return true;
}

} // namespace

Error jitney::lower_type_tests(Module &module) {
  for (StringRef name : {"llvm.type.test", "llvm.public.type.test", "llvm.type.checked.load"}) {
    Function *question = module.getFunction(name);
    if (!question) continue;
    // The module has not been checked yet, and this needs the right types.
    if (verifyModule(module)) return Error::success();
    for (User *user : make_early_inc_range(question->users())) {
      auto *call = cast<CallInst>(user);
      if (!(call->getType()->isStructTy() ? lower_checked_load(*call) : lower_test(*call)))
        return failure("'" + call->getFunction()->getName() + "' depends on " + name +
                       ", which needs the whole program; compile without -fsanitize=cfi");
      call->eraseFromParent();
    }
    // With this, the optimizer would take the slots that no question names for unused.
    for (GlobalVariable &variable : module.globals()) variable.eraseMetadata(LLVMContext::MD_vcall_visibility);
  }
  return Error::success();
}
