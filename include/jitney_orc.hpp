// Jitney's tiered compiler for ORC's C++ classes, in a host with any LLVM from 14 to 22. SPDX-License-Identifier: Apache-2.0
//
//   llvm::orc::LLJITBuilder builder;
//   auto jit = jitney::configure(builder).create();
//
// Or, in a stack of layers that is built by hand:
//
//   jitney::TieringLayer tiering(session, object_layer, machine_builder);
//   llvm::orc::IRCompileLayer compile_layer(session, tiering, std::make_unique<jitney::Compiler>(tiering));
//
// The header is compiled against the host's own LLVM, which may be static or patched, and that LLVM optimizes hot code.
#ifndef JITNEY_ORC_HPP
#define JITNEY_ORC_HPP

#include "jitney.h"
#include "jitney_orc_builder.hpp"
#include "jitney_orc_optimizer.hpp"
#if LLVM_VERSION_MAJOR == 22
#include "jitney_orc_memory.hpp"
#endif

namespace jitney {

namespace lljit {
inline Connection connect_to_library() { return {static_cast<const Calls *>(jitney_orc_calls(calls_version)), generate}; }
} // namespace lljit

inline TieringLayer::TieringLayer(llvm::orc::ExecutionSession &session, llvm::orc::ObjectLayer &next,
                                  llvm::orc::JITTargetMachineBuilder machine)
    : TieringLayer(session, next, std::move(machine), lljit::connect_to_library()) {}

/// Makes an `LLJITBuilder` or an `LLLazyJITBuilder` build a JIT that runs on Jitney. It comes after the builder's setters.
template <class Builder> static Builder &&configure(Builder &&builder) {
  lljit::prepare(builder, lljit::connect_to_library());
  return std::forward<Builder>(builder);
}

} // namespace jitney

#endif
