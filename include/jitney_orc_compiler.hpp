// A part of jitney_orc.hpp: the compiler. SPDX-License-Identifier: Apache-2.0
//
// It gives version 1 of a module, as an object that any linker can place.
#ifndef JITNEY_ORC_COMPILER_HPP
#define JITNEY_ORC_COMPILER_HPP

#include "jitney_orc_layer.hpp"

#include <llvm/Bitcode/BitcodeWriter.h>
#include <llvm/ExecutionEngine/ObjectCache.h>
#include <llvm/ExecutionEngine/Orc/CompileUtils.h>

#include <chrono>

namespace jitney {

/// Compiles with Jitney, and with LLVM what Jitney does not take. Any number of threads may use it.
class Compiler : public llvm::orc::IRCompileLayer::IRCompiler {
public:
  /// What `cache` is given runs without Jitney too, and is optimized again when it comes back here.
  explicit Compiler(TieringLayer &layer, llvm::ObjectCache *cache = nullptr)
      : IRCompiler(llvm::orc::irManglingOptionsFromTargetOptions(layer.machine.getOptions())), layer(layer),
        cache(cache) {}

  llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>> operator()(llvm::Module &module) override {
    if (!layer.jit) return llvm::orc::ConcurrentIRCompiler(layer.machine, object_cache())(module);
    llvm::SaveAndRestore<int> hosts_errno(errno);
    auto start = std::chrono::steady_clock::now();
    std::unique_ptr<llvm::MemoryBuffer> cached = find_in_cache(module);
    bool is_cached = cached != nullptr;
    auto object = is_cached ? std::move(cached) : compile(module);
    if (object) layer.routines.note(module, **object);
    layer.calls->count_module(std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count(), is_cached);
    if (object && !is_cached && object_cache()) object_cache()->notifyObjectCompiled(&module, **object);
    return object;
  }

protected:
  virtual llvm::ObjectCache *object_cache() { return cache; }

private:
  std::unique_ptr<llvm::MemoryBuffer> find_in_cache(llvm::Module &module) {
    std::unique_ptr<llvm::MemoryBuffer> object = object_cache() ? object_cache()->getObject(&module) : nullptr;
    if (object && layer.calls->is_stale(layer.jit, lljit::Bytes::of(object->getBuffer()))) return nullptr;
    return object;
  }

  llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>> compile(llvm::Module &module) {
    std::string object;
    if (const char *obstacle = find_obstacle(module)) {
      layer.calls->left_to_llvm(lljit::Bytes::of(obstacle));
    } else {
      std::string bitcode = layer.has_back_end ? "" : bitcode_of(module);
      layer.calls->compile(layer.jit, &module, lljit::Bytes::of(bitcode), lljit::Sink::into(object));
    }
    if (object.empty()) return llvm::orc::ConcurrentIRCompiler(layer.machine)(module);
    return llvm::MemoryBuffer::getMemBufferCopy(object, module.getModuleIdentifier() + "-jitted-objectbuffer");
  }

  // What ORC's linkers and platforms have their own ways for.
  static const char *find_obstacle(llvm::Module &module) {
    auto is_thread_local = [](llvm::GlobalVariable &it) { return it.isThreadLocal() && (!it.isDeclaration() || !it.use_empty()); };
    if (llvm::any_of(module.globals(), is_thread_local)) return "thread-locals under ORC's C++ classes";
    if (!module.ifunc_empty()) return "an IFUNC under ORC's C++ classes";
    return nullptr;
  }

  // Later versions find version 1's definitions by name, so each needs one that an assembler keeps.
  static std::string bitcode_of(llvm::Module &module) {
    for (llvm::GlobalValue &it : module.global_values()) {
      llvm::StringRef name = llvm::GlobalValue::dropLLVMManglingEscape(it.getName());
      if (it.hasLocalLinkage() && (name.empty() || name.take_front(2) == ".L")) it.setName("jitney.local");
    }
    // `WriteBitcodeToFile` would add a symbol table, which only linkers read.
    llvm::SmallVector<char, 0> bitcode;
    llvm::BitcodeWriter writer(bitcode);
    writer.writeModule(module);
    writer.writeStrtab();
    return std::string(bitcode.begin(), bitcode.end());
  }

  TieringLayer &layer;
  llvm::ObjectCache *cache;
};

} // namespace jitney

#endif
