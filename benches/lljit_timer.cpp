// Preloaded into a host of LLJIT, it prints the time that ORC's tasks took: compiling, linking and resolving symbols.
#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/ExecutionEngine/Orc/SelfExecutorProcessControl.h>

#include <chrono>

#include <dlfcn.h>

#define CONSTRUCTOR "_ZN4llvm3orc5LLJITC1ERNS0_17LLJITBuilderStateERNS_5ErrorE"

using namespace llvm;
using Clock = std::chrono::steady_clock;

namespace {

struct Total {
  std::chrono::duration<double, std::micro> time{};
  ~Total() {
    if (time.count()) std::printf("materializing_us %.0f\n", time.count());
  }
} total;

// It runs a task in place, as a JIT without compile threads does.
struct TimingDispatcher : orc::TaskDispatcher {
  void dispatch(std::unique_ptr<orc::Task> task) override {
    auto start = Clock::now();
    depth++;
    task->run();
    if (--depth == 0) total.time += Clock::now() - start;
  }
  void shutdown() override {}

  int depth = 0;
};

} // namespace

void construct(orc::LLJIT *jit, orc::LLJITBuilderState &builder, Error &error) __asm__(CONSTRUCTOR);

void construct(orc::LLJIT *jit, orc::LLJITBuilderState &builder, Error &error) {
  builder.EPC = cantFail(orc::SelfExecutorProcessControl::Create(nullptr, std::make_unique<TimingDispatcher>()));
  reinterpret_cast<decltype(&construct)>(dlsym(RTLD_NEXT, CONSTRUCTOR))(jit, builder, error);
}
