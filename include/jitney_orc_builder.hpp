// A part of jitney_orc.hpp: puts the layer and the compiler in an LLJIT as that is built. SPDX-License-Identifier: Apache-2.0
//
// The host's object layer always stays where the host can find it, cast it and add to it. Jitney links past it only for as
// long as it is LLVM's default and nothing watches it.
#ifndef JITNEY_ORC_BUILDER_HPP
#define JITNEY_ORC_BUILDER_HPP

#include "jitney_orc_compiler.hpp"
#include "jitney_orc_members.hpp"

#include <llvm/ExecutionEngine/Orc/ObjectTransformLayer.h>

#include <cstring>

namespace jitney::lljit {

// LLVM may have no RTTI, so its classes are known by these. Only their addresses matter.
void simple_compile() __asm__("_ZN4llvm3orc14SimpleCompilerclERNS_6ModuleE");
void concurrent_compile() __asm__("_ZN4llvm3orc20ConcurrentIRCompilerclERNS_6ModuleE");
extern void (*const unwinding_plugin_vtable[])() __asm__("_ZTVN4llvm3orc25EHFrameRegistrationPluginE");
extern void (*const in_place_dispatcher_vtable[])() __asm__("_ZTVN4llvm3orc21InPlaceTaskDispatcherE");

namespace {

inline auto virtual_functions(const void *object) {
  void (*const *functions)();
  std::memcpy(&functions, object, sizeof functions);
  return functions;
}

// Whether an object is of exactly the class with this vtable, whose functions follow two other words.
inline bool has_vtable(const void *object, void (*const *vtable)()) { return virtual_functions(object) == vtable + 2; }

// What one of LLVM's own compilers was made with.
struct Stock {
  llvm::orc::JITTargetMachineBuilder machine;
  llvm::ObjectCache **cache;
};

inline llvm::orc::JITTargetMachineBuilder builder_of(llvm::TargetMachine &machine) {
  llvm::orc::JITTargetMachineBuilder builder(machine.getTargetTriple());
  builder.setCPU(machine.getTargetCPU().str()).setFeatures(machine.getTargetFeatureString()).setOptions(machine.Options);
  builder.setRelocationModel(machine.getRelocationModel()).setCodeModel(machine.getCodeModel());
  return builder.setCodeGenOptLevel(machine.getOptLevel());
}

// A compiler is stock if its call operator is, which follows the two destructors.
inline std::unique_ptr<Stock> as_stock(llvm::orc::IRCompileLayer::IRCompiler &compiler) {
  auto call = virtual_functions(&compiler)[2];
  if (call == simple_compile) {
    auto &simple = static_cast<llvm::orc::SimpleCompiler &>(compiler);
    // A reference has no pointer to member, but it is the word before the cache.
    llvm::ObjectCache **cache = &(simple.*member(SimpleCache{}));
    llvm::TargetMachine *machine;
    std::memcpy(&machine, cache - 1, sizeof machine);
    return std::make_unique<Stock>(Stock{builder_of(*machine), cache});
  }
  if (call == concurrent_compile) {
    auto &its = static_cast<llvm::orc::ConcurrentIRCompiler &>(compiler);
    return std::make_unique<Stock>(Stock{its.*member(ConcurrentMachine{}), &(its.*member(ConcurrentCache{}))});
  }
  return nullptr;
}

// Keeps LLVM's compiler alive, since the host may have a pointer to it, and may yet give it a cache.
class Replacement final : public Compiler {
public:
  Replacement(std::unique_ptr<TieringLayer> layer, std::unique_ptr<llvm::orc::IRCompileLayer> replaced,
              llvm::ObjectCache **cache)
      : Compiler(*layer), layer(std::move(layer)), replaced(std::move(replaced)), cache(cache) {}

private:
  llvm::ObjectCache *object_cache() override { return *cache; }

  std::unique_ptr<TieringLayer> layer;
  std::unique_ptr<llvm::orc::IRCompileLayer> replaced;
  llvm::ObjectCache **cache;
};

// For a JIT with LLVM's default object layer. Jitney's linker does the work of one plug-in, which registers unwind tables.
inline bool is_unwatched(llvm::orc::LLJIT &jit) {
  auto unwinds = [](auto &plugin) { return has_vtable(plugin.get(), unwinding_plugin_vtable); };
  if (auto *layer = llvm::dyn_cast<llvm::orc::ObjectLinkingLayer>(&jit.getObjLinkingLayer()))
    return llvm::all_of(layer->*member(Plugins{}), unwinds) && !(layer->*member(ReturnObject{}));
  auto *layer = llvm::dyn_cast<llvm::orc::RTDyldObjectLinkingLayer>(&jit.getObjLinkingLayer());
  return layer && (layer->*member(Listeners{})).empty() && !(layer->*member(OnLoaded{})) && !(layer->*member(OnEmitted{}));
}

// LLJIT copies each module to a new context, so that its threads can compile modules of one context at once. From LLVM 19
// it does so for any executor that it is given, even one with no threads. The copy takes far longer than version 1 does.
inline bool needs_copies(llvm::orc::LLJIT &jit) {
  bool makes_copies = (jit.*member(InitLayer{}))->getCloneToNewContextOnEmit();
#if LLVM_VERSION_MAJOR >= 19
  auto &dispatcher = jit.getExecutionSession().getExecutorProcessControl().getDispatcher();
  if (has_vtable(&dispatcher, in_place_dispatcher_vtable)) return false;
#endif
  return makes_copies;
}

// Each layer has a reference to the one below, so all but the lowest are made again. Nothing has used them yet.
inline void install(llvm::orc::LLJIT &jit, Connection connection, bool has_default_linker) {
  using namespace llvm::orc;
  // A host such as `lli` starts its program with whatever `errno` is.
  llvm::SaveAndRestore<int> hosts_errno(errno);
  std::unique_ptr<Stock> stock = as_stock(jit.getIRCompileLayer().getCompiler());
  if (!stock) return connection.calls->left_to_llvm(Bytes::of("a compiler of the host's own"));
  ExecutionSession &session = jit.getExecutionSession();
  auto owned = std::make_unique<TieringLayer>(session, jit.getObjLinkingLayer(), std::move(stock->machine), connection);
  TieringLayer &tiering = *owned;
  if (!tiering.is_active()) return;
  if (has_default_linker) tiering.link_when([&jit] { return is_unwatched(jit); });

  // The host's own objects come through here too, and may be ones that it has cached.
  auto &objects = jit.*member(ObjTransformLayer{});
  objects = std::make_unique<ObjectTransformLayer>(session, tiering);
  auto &compile = jit.*member(CompileLayer{});
  auto &transform = jit.*member(TransformLayer{}), &init = jit.*member(InitLayer{});
  bool clones = needs_copies(jit);
  auto compiler = std::make_unique<Replacement>(std::move(owned), std::move(compile), stock->cache);
  compile = std::make_unique<IRCompileLayer>(session, *objects, std::move(compiler));
  transform = std::make_unique<IRTransformLayer>(session, *compile);
  init = std::make_unique<IRTransformLayer>(session, *transform);
  init->setCloneToNewContextOnEmit(clones);
}

// Has `install` run before the first callback of the host's that is shown the layers.
inline void prepare(llvm::orc::LLJITBuilderState &builder, Connection connection) {
  if (!connection.calls) return;
  // An executor comes with a memory manager, which may be the host's.
  bool has_default_linker = !builder.CreateObjectLinkingLayer && !builder.EPC && !builder.ES;
#if LLVM_VERSION_MAJOR < 18
  auto &first = builder.SetUpPlatform;
#else
  auto &first = builder.PrePlatformSetup;
#endif
  first = [=, hosts = std::move(first)](llvm::orc::LLJIT &jit) mutable -> decltype(first(jit)) {
    install(jit, connection, has_default_linker);
    if (hosts) return hosts(jit);
#if LLVM_VERSION_MAJOR < 17
    llvm::orc::setUpGenericLLVMIRPlatform(jit);
    return llvm::Error::success();
#elif LLVM_VERSION_MAJOR == 17
    return llvm::orc::setUpGenericLLVMIRPlatform(jit);
#else
    return llvm::Error::success();
#endif
  };
}

} // namespace
} // namespace jitney::lljit

#endif
