// Cuts a compilation short. LLVM cannot be stopped, but it can be told to skip every pass that it can do without.

#include <llvm/IR/Module.h>
#include <llvm/IR/OptBisect.h>

using namespace llvm;

namespace {

struct Gate final : OptPassGate {
  bool (*is_cancelled)(void *);
  void *context;

  bool isEnabled() const override { return true; }
#if LLVM_VERSION_MAJOR < 16
  bool shouldRunPass(const Pass *, StringRef) override { return !is_cancelled(context); }
#elif LLVM_VERSION_MAJOR < 21
  bool shouldRunPass(StringRef, StringRef) override { return !is_cancelled(context); }
#else
  bool shouldRunPass(StringRef, StringRef) const override { return !is_cancelled(context); }
#endif
};

} // namespace

extern "C" void jitney_llvm_interruptibly(Module *module, bool (*is_cancelled)(void *), void *context,
                                          void (*work)(void *), void *work_context) {
  OptPassGate &earlier = module->getContext().getOptPassGate();
  Gate gate;
  gate.is_cancelled = is_cancelled;
  gate.context = context;
  module->getContext().setOptPassGate(gate);
  work(work_context);
  module->getContext().setOptPassGate(earlier);
}
