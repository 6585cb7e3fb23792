// Cuts a compilation short. LLVM cannot be stopped, but it can be told to skip every pass that it can do without.

#include "interface.h"

#include <llvm/IR/Module.h>
#include <llvm/IR/OptBisect.h>

using namespace llvm;

namespace {

struct Gate final : OptPassGate {
  jitney::Action<bool> is_cancelled;
  mutable std::string function;
  mutable bool is_optimized = true;

  // The code generator's passes depend on each other, so a function gets all of them or, like an `optnone` one, none.
  bool allows(StringRef unit) const {
    bool goes_on = !is_cancelled();
    if (unit.substr(0, 10) != "function (") return goes_on;
    if (unit != function) {
      function = unit.str();
      is_optimized = goes_on;
    }
    return is_optimized;
  }

  bool isEnabled() const override { return true; }
#if LLVM_VERSION_MAJOR < 16
  bool shouldRunPass(const Pass *, StringRef unit) override { return allows(unit); }
#elif LLVM_VERSION_MAJOR < 21
  bool shouldRunPass(StringRef, StringRef unit) override { return allows(unit); }
#else
  bool shouldRunPass(StringRef, StringRef unit) const override { return allows(unit); }
#endif
};

} // namespace

extern "C" void jitney_llvm_interruptibly(Module *module, jitney::Action<bool> is_cancelled, jitney::Action<void> work) {
  OptPassGate &earlier = module->getContext().getOptPassGate();
  Gate gate;
  gate.is_cancelled = is_cancelled;
  module->getContext().setOptPassGate(gate);
  work();
  module->getContext().setOptPassGate(earlier);
}
