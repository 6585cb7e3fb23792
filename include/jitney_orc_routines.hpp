// A part of jitney_orc.hpp: the library routines that only version 1 calls. SPDX-License-Identifier: Apache-2.0
//
// The baseline compiler calls `memmove`, `__udivti3` and their like in places where LLVM has instructions. So a host may never
// have shown its dylibs the process, and yet have had all that it needed. Such a dylib gets the process's routine, as it
// would from a generator. One that the host supplies comes first.
#ifndef JITNEY_ORC_ROUTINES_HPP
#define JITNEY_ORC_ROUTINES_HPP

#include <llvm/ADT/StringMap.h>
#include <llvm/ExecutionEngine/Orc/Core.h>
#include <llvm/IR/Module.h>
#include <llvm/Object/ObjectFile.h>
#if LLVM_VERSION_MAJOR >= 20
#include <llvm/ExecutionEngine/Orc/AbsoluteSymbols.h>
#endif

#include <mutex>

#include <dlfcn.h>

namespace jitney::lljit {

#if LLVM_VERSION_MAJOR < 17
inline llvm::JITEvaluatedSymbol symbol_at(uint64_t address, llvm::JITSymbolFlags flags) { return {address, flags}; }
inline uint64_t address_of(llvm::JITEvaluatedSymbol symbol) { return symbol.getAddress(); }
#else
inline llvm::orc::ExecutorSymbolDef symbol_at(uint64_t address, llvm::JITSymbolFlags flags) {
  return {llvm::orc::ExecutorAddr(address), flags};
}
inline uint64_t address_of(llvm::orc::ExecutorSymbolDef symbol) { return symbol.getAddress().getValue(); }
#endif

inline llvm::orc::JITDylibSearchOrder link_order(llvm::orc::JITDylib &dylib) {
  return dylib.withLinkOrderDo([](const llvm::orc::JITDylibSearchOrder &order) { return order; });
}

class Routines {
public:
  // Remembers what an object imports that its module does not.
  void note(const llvm::Module &module, llvm::MemoryBufferRef object) {
    auto is_used = [&](const std::string &name) {
      const llvm::GlobalValue *global = module.getNamedValue(name);
      return global && !global->use_empty();
    };
    for (llvm::StringRef import : imports_of(object)) {
      std::string name = import.str();
      if (is_used(name) || is_used('\1' + name)) continue;
      void *address = dlsym(RTLD_DEFAULT, name.c_str());
      std::lock_guard lock(mutex);
      if (address) addresses[name] = reinterpret_cast<uintptr_t>(address);
    }
  }

  // Those that an object calls. They are weak, since two threads may supply one.
  llvm::orc::SymbolMap of(llvm::orc::ExecutionSession &session, llvm::MemoryBufferRef object) {
    llvm::orc::SymbolMap called;
    std::lock_guard lock(mutex);
    if (addresses.empty()) return called;
    for (llvm::StringRef name : imports_of(object))
      if (uint64_t address = addresses.lookup(name))
        called[session.intern(name)] = symbol_at(address, llvm::JITSymbolFlags::Weak);
    return called;
  }

  // Defines in a dylib those that it cannot find, and then calls `go_on`.
  static void supply(llvm::orc::JITDylib &dylib, llvm::orc::SymbolMap routines,
                     llvm::unique_function<void(llvm::Error)> go_on) {
    llvm::orc::SymbolLookupSet names;
    for (auto &routine : routines) names.add(routine.first, llvm::orc::SymbolLookupFlags::WeaklyReferencedSymbol);
    auto on_found = [&dylib, routines = std::move(routines),
                     go_on = std::move(go_on)](llvm::Expected<llvm::orc::SymbolFlagsMap> found) mutable {
      if (!found) return go_on(found.takeError());
      for (auto &symbol : *found) routines.erase(symbol.first);
      go_on(routines.empty() ? llvm::Error::success() : dylib.define(llvm::orc::absoluteSymbols(std::move(routines))));
    };
    dylib.getExecutionSession().lookupFlags(llvm::orc::LookupKind::Static, link_order(dylib), std::move(names),
                                            std::move(on_found));
  }

private:
  // A damaged object has none here. Its linker reports it.
  static std::vector<llvm::StringRef> imports_of(llvm::MemoryBufferRef object) {
    std::vector<llvm::StringRef> names;
    auto file = llvm::expectedToOptional(llvm::object::ObjectFile::createObjectFile(object));
    if (!file) return names;
    for (const llvm::object::SymbolRef &symbol : (*file)->symbols()) {
      auto flags = llvm::expectedToOptional(symbol.getFlags());
      if (!flags || !(*flags & llvm::object::SymbolRef::SF_Undefined)) continue;
      if (auto name = llvm::expectedToOptional(symbol.getName())) names.push_back(*name);
    }
    return names;
  }

  std::mutex mutex;
  llvm::StringMap<uint64_t> addresses;
};

} // namespace jitney::lljit

#endif
