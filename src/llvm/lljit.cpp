// For a preloaded host, what `jitney::configure` does for one that has the header. Here the back end optimizes.

#include "../../include/jitney_orc_builder.hpp"

extern "C" void jitney_llvm_configure_lljit(const jitney::lljit::Calls *calls, llvm::orc::LLJITBuilderState *builder) {
  jitney::lljit::prepare(*builder, {calls, nullptr});
}
