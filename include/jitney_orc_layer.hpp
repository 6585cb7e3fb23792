// A part of jitney_orc.hpp: the layer above the linker. SPDX-License-Identifier: Apache-2.0
//
// It sees version 1 of a module placed, by Jitney's linker or by the host's. Then it tells Jitney where, and has the later
// versions go when the object's resource tracker does.
#ifndef JITNEY_ORC_LAYER_HPP
#define JITNEY_ORC_LAYER_HPP

#include "jitney_orc_calls.hpp"
#include "jitney_orc_routines.hpp"
#include "jitney_orc_sections.hpp"

#include <llvm/ExecutionEngine/Orc/ExecutorProcessControl.h>
#include <llvm/Support/SaveAndRestore.h>

#include <cerrno>
#include <functional>
#include <mutex>

namespace jitney {

namespace lljit {

// Only the control of this process is its own context.
inline bool runs_here(llvm::orc::ExecutorProcessControl &control) {
  return control.getJITDispatchInfo().JITDispatchContext.getValue() == reinterpret_cast<uintptr_t>(&control);
}

} // namespace lljit

/// Goes right above the linking layer, and below an `IRCompileLayer` that has a `jitney::Compiler`. It must outlive that.
class TieringLayer final : public llvm::orc::ObjectLayer, private llvm::orc::ResourceManager {
public:
  /// The object layer `next` links version 1. Code is generated as `machine` says.
  inline TieringLayer(llvm::orc::ExecutionSession &session, llvm::orc::ObjectLayer &next,
                      llvm::orc::JITTargetMachineBuilder machine);

  // A back end brings its own connection.
  TieringLayer(llvm::orc::ExecutionSession &session, llvm::orc::ObjectLayer &next,
               llvm::orc::JITTargetMachineBuilder machine, lljit::Connection connection)
      : ObjectLayer(session), next(next), machine(std::move(machine)), calls(connection.calls),
        has_back_end(!connection.generate), jit(calls ? create_jit(connection.generate) : nullptr) {
    if (jit) lljit::wrap_memory_managers(next);
    session.registerResourceManager(*this);
  }

  ~TieringLayer() override {
    getExecutionSession().deregisterResourceManager(*this);
    units.clear();
    if (jit) calls->destroy(jit);
  }

  /// If not, LLVM does all the work, and the statistics say why.
  bool is_active() const { return jit; }

  /// Has Jitney link objects in place of the next layer, whenever `may_link` says so.
  void link_when(std::function<bool()> may_link) { this->may_link = std::move(may_link); }

  void emit(std::unique_ptr<llvm::orc::MaterializationResponsibility> duty,
            std::unique_ptr<llvm::MemoryBuffer> object) override {
    if (!jit) return next.emit(std::move(duty), std::move(object));
    llvm::SaveAndRestore<int> hosts_errno(errno);
    llvm::orc::SymbolMap called = routines.of(getExecutionSession(), *object);
    if (called.empty()) return place(std::move(duty), std::move(object));
    llvm::orc::JITDylib &dylib = duty->getTargetJITDylib();
    auto go_on = [this, duty = std::move(duty), object = std::move(object)](llvm::Error error) mutable {
      if (error) return fail(*duty, std::move(error));
      place(std::move(duty), std::move(object));
    };
    lljit::Routines::supply(dylib, std::move(called), std::move(go_on));
  }

private:
  friend class Compiler;
  using Duty = llvm::orc::MaterializationResponsibility;
  using Key = llvm::orc::ResourceKey;
  using Unit = std::shared_ptr<lljit::Unit>;

  // An object that Jitney is linking.
  struct Link {
    llvm::orc::ExecutionSession *session;
    std::unique_ptr<Duty> duty;
    Unit unit;
    llvm::orc::SymbolMap definitions;
    llvm::orc::SymbolLookupSet imports;
    llvm::orc::SymbolDependenceMap dependencies;
  };

  // One that the next layer is linking.
  struct Adoption {
    llvm::orc::JITDylibSP dylib;
    llvm::orc::SymbolStringPtr anchor;
    std::weak_ptr<lljit::Unit> unit;
  };

  lljit::Jit *create_jit(lljit::Generate generate) {
    using lljit::Bytes;
    auto refuse = [&](llvm::StringRef reason) { return calls->left_to_llvm(Bytes::of(reason)), nullptr; };
    if (!lljit::runs_here(getExecutionSession().getExecutorProcessControl())) return refuse("an executor in another process");
    // The baseline compiler lacks these, and code could tell: by a calling convention, and by how it rounds.
    if (machine.getOptions().GuaranteedTailCallOpt) return refuse("the option GuaranteedTailCallOpt");
    if (machine.getOptions().AllowFPOpFusion == llvm::FPOpFusion::Strict) return refuse("the option FPOpFusion::Strict");
    auto made = machine.createTargetMachine();
    if (!made) return refuse(llvm::toString(made.takeError()));
    llvm::TargetMachine &its = **made;
    lljit::Machine description{Bytes::of(its.getTargetTriple().str()),
                               Bytes::of(its.getTargetCPU()),
                               Bytes::of(its.getTargetFeatureString()),
                               LLVM_VERSION_MAJOR,
                               static_cast<uint8_t>(its.getOptLevel()),
                               its.Options.AllowFPOpFusion == llvm::FPOpFusion::Fast,
                               has_back_end ? made->release() : nullptr,
                               generate,
                               &machine};
    return calls->create(&description);
  }

  void place(std::unique_ptr<Duty> duty, std::unique_ptr<llvm::MemoryBuffer> object) {
    if (may_link && may_link())
      if (std::shared_ptr<Link> link = lay_out(*duty, object->getBuffer())) {
        link->duty = std::move(duty);
        return look_up_imports(std::move(link));
      }
    lljit::next_storage = follow(*duty, object);
    next.emit(std::move(duty), std::move(object));
    lljit::next_storage = nullptr;
  }

  // Jitney's linker.

  // Gives null for an object that is the next layer's. So is one that defines other symbols than were promised, since each
  // layer has its own rules for that.
  std::shared_ptr<Link> lay_out(Duty &duty, llvm::StringRef object) {
    auto visit = [](void *context, lljit::Use use, lljit::Bytes text, uint64_t address) {
      using Flags = llvm::orc::SymbolLookupFlags;
      Link &link = *static_cast<Link *>(context);
      llvm::orc::SymbolStringPtr name = link.session->intern(text.text());
      if (use == lljit::Use::definition)
        link.definitions[name] = lljit::symbol_at(address, {});
      else
        link.imports.add(name, use == lljit::Use::import ? Flags::RequiredSymbol : Flags::WeaklyReferencedSymbol);
    };
    auto link = std::make_shared<Link>();
    link->session = &getExecutionSession();
    lljit::Unit *unit = calls->lay_out(jit, lljit::Bytes::of(object), link.get(), visit);
    if (!unit) return nullptr;
    link->unit = Unit(unit, calls->free);
    size_t promised = 0;
    for (auto &[name, flags] : duty.getSymbols()) {
      if (flags.hasMaterializationSideEffectsOnly()) continue;
      auto found = link->definitions.find(name);
      if (found == link->definitions.end() || flags.isCommon()) return nullptr;
      found->second.setFlags(flags);
      promised++;
    }
    return promised == link->definitions.size() ? link : nullptr;
  }

  void look_up_imports(std::shared_ptr<Link> link) {
    if (llvm::Error error = link->duty->notifyResolved(link->definitions)) return fail(*link->duty, std::move(error));
    auto on_found = [this, link](llvm::Expected<llvm::orc::SymbolMap> found) {
      if (llvm::Error error = found ? finish(*link, *found) : found.takeError()) fail(*link->duty, std::move(error));
    };
    // A lookup first runs all the materializers that are waiting, on this stack.
    if (link->imports.empty()) return on_found(llvm::orc::SymbolMap());
    llvm::orc::JITDylibSearchOrder order = lljit::link_order(link->duty->getTargetJITDylib());
    auto on_dependencies = [link](const llvm::orc::SymbolDependenceMap &dependencies) {
#if LLVM_VERSION_MAJOR < 19
      link->duty->addDependenciesForAll(dependencies);
#else
      link->dependencies = dependencies;
#endif
    };
    getExecutionSession().lookup(llvm::orc::LookupKind::Static, order, link->imports, llvm::orc::SymbolState::Resolved,
                                 std::move(on_found), std::move(on_dependencies));
  }

  llvm::Error finish(Link &link, llvm::orc::SymbolMap &found) {
    std::vector<uint64_t> addresses;
    for (auto &import : link.imports) addresses.push_back(lljit::address_of(found.lookup(import.first)));
    std::string failure;
    calls->link(link.unit.get(), addresses.data(), addresses.size(), lljit::Sink::into(failure));
    if (!failure.empty()) return llvm::make_error<llvm::StringError>(failure, llvm::inconvertibleErrorCode());
    if (llvm::Error error = track(*link.duty, std::move(link.unit))) return error;
#if LLVM_VERSION_MAJOR < 19
    return link.duty->notifyEmitted();
#else
    llvm::orc::SymbolDependenceGroup group{{}, std::move(link.dependencies)};
    for (auto &symbol : link.duty->getSymbols()) group.Symbols.insert(symbol.first);
    return link.duty->notifyEmitted(group);
#endif
  }

  void fail(Duty &duty, llvm::Error error) {
    getExecutionSession().reportError(std::move(error));
    duty.failMaterialization();
  }

  // The next layer's linker.

  // Gives the object a table of its addresses. That is found from one of its own symbols, the *anchor*, since a new symbol
  // would show in the host's error messages. The result is for RuntimeDyld's memory, which then lasts as long as the unit.
  std::shared_ptr<lljit::Storage> follow(Duty &duty, std::unique_ptr<llvm::MemoryBuffer> &object) {
    llvm::orc::SymbolStringPtr anchor;
    for (auto &[name, flags] : duty.getSymbols())
      if (flags.isCallable() || (!anchor && !flags.hasMaterializationSideEffectsOnly())) anchor = name;
    if (!anchor) return nullptr;
    std::string with_table;
    lljit::Unit *handed = calls->hand_over(jit, lljit::Bytes::of(object->getBuffer()), lljit::Bytes::of(*anchor),
                                           lljit::Sink::into(with_table));
    if (!handed) return nullptr;
    auto storage = std::make_shared<lljit::Storage>();
    Unit unit(handed, [free = calls->free, storage](lljit::Unit *unit) mutable { free(unit), storage.reset(); });
    Adoption adoption{&duty.getTargetJITDylib(), anchor, unit};
    // If the tracker is gone already, the next layer finds that too.
    if (llvm::Error error = track(duty, std::move(unit))) return llvm::consumeError(std::move(error)), nullptr;
    object = llvm::MemoryBuffer::getMemBufferCopy(with_table, object->getBufferIdentifier());
    await(std::move(adoption));
    return storage;
  }

  // A lookup runs the materializers that are waiting, which come here too. Those leave their lookups to the first, or
  // thousands of modules would overflow the stack.
  void await(Adoption adoption) {
    struct Queue {
      TieringLayer *layer;
      std::vector<Adoption> waiting;
    };
    static thread_local Queue *current;
    if (current && current->layer == this) return current->waiting.push_back(std::move(adoption));
    Queue queue{this, {std::move(adoption)}};
    llvm::SaveAndRestore<Queue *> outer(current, &queue);
    for (size_t index = 0; index < queue.waiting.size(); index++) adopt_when_ready(std::move(queue.waiting[index]));
  }

  void adopt_when_ready(Adoption adoption) {
    if (adoption.unit.expired()) return;
    auto on_ready = [this, tracked = adoption.unit](llvm::Expected<llvm::orc::SymbolMap> found) {
      // The host hears of a failure through its own lookup.
      if (!found) return llvm::consumeError(found.takeError());
      std::lock_guard lock(mutex);
      if (Unit unit = tracked.lock()) calls->adopt(unit.get(), lljit::address_of(found->begin()->second));
    };
    getExecutionSession().lookup(llvm::orc::LookupKind::Static,
                                 {{adoption.dylib.get(), llvm::orc::JITDylibLookupFlags::MatchAllSymbols}},
                                 llvm::orc::SymbolLookupSet(adoption.anchor), llvm::orc::SymbolState::Ready,
                                 std::move(on_ready), llvm::orc::NoDependenciesToRegister);
  }

  // Resource trackers. The session tells the latest manager first, so a unit goes before the next layer's memory does.

  llvm::Error track(Duty &duty, Unit unit) {
    return duty.withResourceKeyDo([&](Key key) {
      std::lock_guard lock(mutex);
      units[key].push_back(std::move(unit));
    });
  }

#if LLVM_VERSION_MAJOR < 16
  llvm::Error handleRemoveResources(Key key) override { return remove(key); }
  void handleTransferResources(Key to, Key from) override { transfer(to, from); }
#else
  llvm::Error handleRemoveResources(llvm::orc::JITDylib &, Key key) override { return remove(key); }
  void handleTransferResources(llvm::orc::JITDylib &, Key to, Key from) override { transfer(to, from); }
#endif

  llvm::Error remove(Key key) {
    std::lock_guard lock(mutex);
    units.erase(key);
    return llvm::Error::success();
  }

  void transfer(Key to, Key from) {
    std::lock_guard lock(mutex);
    auto found = units.find(from);
    if (found == units.end()) return;
    auto moved = std::move(found->second);
    units.erase(found);
    units[to].append(moved);
  }

  llvm::orc::ObjectLayer &next;
  llvm::orc::JITTargetMachineBuilder machine;
  const lljit::Calls *calls;
  bool has_back_end;
  lljit::Jit *jit;
  std::function<bool()> may_link;
  lljit::Routines routines;
  // It is taken with the session's lock held, so the session is never called under it. Units are adopted and freed under
  // it, so that no adoption outlasts a removal.
  std::mutex mutex;
  llvm::DenseMap<Key, llvm::SmallVector<Unit, 1>> units;
};

} // namespace jitney

#endif
