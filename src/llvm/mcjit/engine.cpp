// The `ExecutionEngine` that a host gets in place of MCJIT. It keeps what takes LLVM's types: the modules, the
// archives, and the host's cache, listeners, resolver and memory manager. `src/mcjit/` does the rest.
//
// As in MCJIT, a module is *pending* until its code is first needed, and its symbols stay when it is removed. Nothing
// is bound until an address is asked for, or the engine is finalized.

#include "interface.h"
#include "manager.h"
#include "run.h"

#include <llvm-c/ExecutionEngine.h>
#include <llvm/ADT/SetVector.h>
#include <llvm/ExecutionEngine/ExecutionEngine.h>
#include <llvm/ExecutionEngine/JITEventListener.h>
#include <llvm/ExecutionEngine/ObjectCache.h>
#include <llvm/ExecutionEngine/SectionMemoryManager.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/Object/Archive.h>
#include <llvm/Target/TargetMachine.h>

#include <mutex>

extern "C" void jitney_llvm_notify_loaded(LLVMJITEventListenerRef, uint64_t, jitney::Bytes, jitney::Bytes);

namespace jitney::mcjit {
namespace {

using namespace llvm;
using llvm::object::Archive;
using llvm::object::ObjectFile;
using llvm::object::OwningBinary;

const Calls *calls;

StringRef text_of(Bytes bytes) { return {bytes.start, bytes.size}; }

class StandIn final : public ExecutionEngine {
  using Guard = std::lock_guard<sys::Mutex>;

  Engine *engine = nullptr;
  std::unique_ptr<TargetMachine> machine;
  std::optional<Manager> manager;
  std::shared_ptr<LegacyJITSymbolResolver> resolver;
  ObjectCache *cache = nullptr;
  std::vector<JITEventListener *> listeners;
  // The keys of the objects that listeners may have been told of.
  std::vector<uint64_t> keys;
  std::vector<OwningBinary<Archive>> archives;
  SetVector<Module *> pending;
  // Those that are compiled, and not yet linked.
  SmallPtrSet<Module *, 4> unlinked;

  // This constructor of the base leaves its flags undefined.
  explicit StandIn(DataLayout layout) : ExecutionEngine(std::move(layout)) {
    DisableLazyCompilation(true);
    DisableGVCompilation(false);
    DisableSymbolSearching(false);
    setVerifyModules(false);
  }

public:
  // LLVM's own constructors, from before `attach`.
  static inline decltype(MCJITCtor) make_stock;
  static inline decltype(InterpCtor) make_interpreter;

  static void attach(const Calls *table) {
    calls = table;
    make_stock = std::exchange(MCJITCtor, make);
    if (!InterpCtor) return;
    make_interpreter = std::exchange(InterpCtor, [](std::unique_ptr<Module> module, std::string *error) {
      calls->left_to_llvm(bytes_of("the interpreter"));
      return make_interpreter(std::move(module), error);
    });
  }

  ~StandIn() override {
    if (!engine) return;
    Guard guard(lock);
    for (uint64_t key : keys)
      for (JITEventListener *listener : listeners) listener->notifyFreeingObject(key);
    calls->dispose(engine);
    // The resolver is often the manager too.
    manager.reset();
    resolver.reset();
    calls->collect();
  }

  // Adding and removing.

  void addModule(std::unique_ptr<Module> module) override {
    Guard guard(lock);
    if (module->getDataLayout().isDefault()) module->setDataLayout(getDataLayout());
    pending.insert(module.get());
    Modules.push_back(std::move(module));
  }

  bool removeModule(Module *module) override {
    Guard guard(lock);
    auto found = find_if(reverse(Modules), [&](auto &it) { return it.get() == module; });
    if (found == Modules.rend()) return false;
    found->release();
    Modules.erase(std::next(found).base());
    pending.remove(module);
    unlinked.erase(module);
    return true;
  }

  void addObjectFile(std::unique_ptr<ObjectFile> object) override { add_object(object->getData()); }
  void addObjectFile(OwningBinary<ObjectFile> object) override { add_object(object.getBinary()->getData()); }

  void addArchive(OwningBinary<Archive> archive) override {
    Guard guard(lock);
    archives.push_back(std::move(archive));
  }

  // Compiling and linking.

  void generateCodeForModule(Module *module) override {
    Guard guard(lock);
    if (pending.remove(module)) compile(*module);
  }

  void finalizeObject() override {
    Guard guard(lock);
    for (Module *module : pending.takeVector()) compile(*module);
    link();
  }

  // Addresses.

  uint64_t getGlobalValueAddress(const std::string &name) override { return address_of(name, false); }
  uint64_t getFunctionAddress(const std::string &name) override { return address_of(name, true); }

  void *getPointerToFunction(Function *function) override {
    Guard guard(lock);
    std::string name = getMangledName(function);
    if (function->isDeclarationForLinker()) {
      void *address = getPointerToNamedFunction(name, !function->hasExternalWeakLinkage());
      updateGlobalMapping(function, address);
      return address;
    }
    Module *module = function->getParent();
    if (none_of(reverse(Modules), [&](auto &it) { return it.get() == module; })) return nullptr;
    generateCodeForModule(module);
    link(false);
    Module *scope = function->hasLocalLinkage() ? module : nullptr;
    return reinterpret_cast<void *>(calls->find(engine, scope, bytes_of(name)));
  }

  void *getPointerToNamedFunction(StringRef name, bool aborts_on_failure) override {
    Guard guard(lock);
    uint64_t address = isSymbolSearchingDisabled() ? ask_creator(name) : address_of(name.str(), false);
    if (!address) address = ask_resolver(name);
    if (!address && aborts_on_failure)
      report_fatal_error("Program used external function '" + name + "' which could not be resolved!");
    return reinterpret_cast<void *>(address);
  }

  GenericValue runFunction(Function *function, ArrayRef<GenericValue> arguments) override {
    void *address = getPointerToFunction(function);
    std::unique_lock<sys::Mutex> guard(lock);
    link();
    guard.unlock();
    if (!address) report_fatal_error("runFunction has no code for '" + function->getName() + "': " + ErrMsg);
    std::optional<GenericValue> result = run(address, *function->getFunctionType(), arguments);
    if (!result)
      report_fatal_error("runFunction cannot call '" + function->getName() +
                         "', which is not like main and has parameters or a wide result; use getFunctionAddress");
    return *result;
  }

  // The host's say.

  void RegisterJITEventListener(JITEventListener *listener) override {
    Guard guard(lock);
    if (listener && !is_contained(listeners, listener)) listeners.push_back(listener);
  }

  void UnregisterJITEventListener(JITEventListener *listener) override {
    Guard guard(lock);
    listeners.erase(std::remove(listeners.begin(), listeners.end(), listener), listeners.end());
  }

  void setObjectCache(ObjectCache *new_cache) override {
    Guard guard(lock);
    cache = new_cache;
  }

  // Sections that code does not use stay in the object, where the manager and listeners are shown them.
  void setProcessAllSections(bool) override {}

  void mapSectionAddress(const void *, uint64_t) override {
    report_fatal_error("Jitney cannot move a section once it is placed; run this host without Jitney");
  }

  TargetMachine *getTargetMachine() override { return machine.get(); }

private:
  static ExecutionEngine *make(std::unique_ptr<Module> module, std::string *error,
                               std::shared_ptr<MCJITMemoryManager> manager,
                               std::shared_ptr<LegacyJITSymbolResolver> resolver,
                               std::unique_ptr<TargetMachine> machine) {
    std::unique_ptr<StandIn> self(new StandIn(machine->createDataLayout()));
    Machine description{bytes_of(machine->getTargetTriple().str()), bytes_of(machine->getTargetCPU()),
                        bytes_of(machine->getTargetFeatureString()), static_cast<uint8_t>(machine->getOptLevel()),
                        machine->Options.AllowFPOpFusion == FPOpFusion::Fast,
                        machine->getCodeModel() == CodeModel::Large};
    Host host = self->as_host(manager != nullptr);
    self->engine = calls->create(&description, &host);
    if (!self->engine)
      return make_stock(std::move(module), error, std::move(manager), std::move(resolver), std::move(machine));
    self->machine = std::move(machine);
    if (manager) self->manager.emplace(std::move(manager));
    // Its search of the process is MCJIT's default.
    self->resolver = resolver ? std::move(resolver) : std::make_shared<SectionMemoryManager>();
    self->addModule(std::move(module));
    return self.release();
  }

  template <auto method, class... Arguments> static auto forward(void *self, Arguments... arguments) {
    return (static_cast<StandIn *>(self)->*method)(arguments...);
  }

  Host as_host(bool has_memory_manager) {
    return {this,
            has_memory_manager,
            forward<&StandIn::fail>,
            forward<&StandIn::store>,
            forward<&StandIn::resolve>,
            forward<&StandIn::reserve>,
            forward<&StandIn::allocate>,
            forward<&StandIn::finalize_memory>,
            forward<&StandIn::has_listeners>,
            forward<&StandIn::announce>};
  }

  void add_object(StringRef object) {
    Guard guard(lock);
    calls->add_object(engine, nullptr, bytes_of(object));
  }

  void compile(Module &module) {
    unlinked.insert(&module);
    std::unique_ptr<MemoryBuffer> cached = cache ? cache->getObject(&module) : nullptr;
    if (cached && calls->add_object(engine, &module, bytes_of(cached->getBuffer()))) return;
    if (Error failure = module.materializeAll()) return fail(bytes_of(toString(std::move(failure))));
    bool has_thread_locals = any_of(module.globals(), [](GlobalVariable &it) { return it.isThreadLocal(); });
    if (cache && has_thread_locals) return compile_as_mcjit(module);
    calls->add_module(engine, &module, getVerifyModules(), cache != nullptr);
  }

  // What is stored has to load under MCJIT too, whose linker has no native thread-locals. Its machines emulate them.
  void compile_as_mcjit(Module &module) {
    calls->left_to_llvm(bytes_of("thread-locals in a module for an object cache"));
    SmallString<0> object;
    raw_svector_ostream stream(object);
    legacy::PassManager passes;
    MCContext *unused;
    if (machine->addPassesToEmitMC(passes, unused, stream, !getVerifyModules()))
      return fail(bytes_of("the target machine cannot write objects"));
    passes.run(module);
    store(&module, bytes_of(object));
    calls->add_object(engine, &module, bytes_of(object));
  }

  void link(bool is_final = true) {
    calls->link(engine, is_final);
    unlinked.clear();
  }

  uint64_t address_of(const std::string &name, bool is_function) {
    Guard guard(lock);
    uint64_t mapped = getAddressToGlobalIfAvailable(name);
    if (!mapped && !calls->defines(engine, bytes_of(name)) && !add_definer(name, is_function)) return ask_creator(name);
    link();
    return mapped ? mapped : calls->find(engine, nullptr, bytes_of(name));
  }

  // Adds the member of an archive, or else the pending module, that defines a name. Says whether there is one.
  bool add_definer(StringRef name, bool is_function) {
    for (OwningBinary<Archive> &archive : archives) {
      auto member = archive.getBinary()->findSym(name);
      if (member && !*member) continue;
      auto object = member ? (*member)->getBuffer() : member.takeError();
      if (object) return calls->add_object(engine, nullptr, bytes_of(*object));
      fail(bytes_of(toString(object.takeError())));
    }
    for (Module *module : pending) {
      GlobalValue *global = module->getNamedValue(name);
      if (!global || global->isDeclarationForLinker() || (is_function && isa<GlobalVariable>(global))) continue;
      generateCodeForModule(module);
      return true;
    }
    return false;
  }

  uint64_t ask_creator(StringRef name) {
    return LazyFunctionCreator ? reinterpret_cast<uintptr_t>(LazyFunctionCreator(name.str())) : 0;
  }

  uint64_t ask_resolver(StringRef name) {
    if (isSymbolSearchingDisabled()) return 0;
    JITSymbol symbol = resolver->findSymbol(name.str());
    Expected<uint64_t> address = symbol.getFlags().hasError() ? symbol.takeError() : symbol.getAddress();
    if (address) return *address;
    fail(bytes_of(toString(address.takeError())));
    return 0;
  }

  // The functions of `Host`.

  // MCJIT ends the process for most failures, so few hosts look for a message.
  void fail(Bytes message) {
    ErrMsg = text_of(message).str();
    if (ErrMsg.rfind("Symbol not found", 0) != 0) errs() << "jitney: " + ErrMsg + "\n";
  }

  void store(Module *module, Bytes object) {
    cache->notifyObjectCompiled(module, {text_of(object), "<in-memory object>"});
  }

  Resolution resolve(Bytes bytes, uint64_t *address) {
    StringRef name = text_of(bytes);
    if ((*address = getAddressToGlobalIfAvailable(name))) return Resolution::found;
    if (add_definer(name, false)) return Resolution::added;
    if ((*address = ask_creator(name)) || (*address = ask_resolver(name))) return Resolution::found;
    for (Module *module : unlinked)
      if (GlobalValue *declared = module->getNamedValue(name))
        return isa<Function>(declared) ? Resolution::missing_function : Resolution::missing_variable;
    return Resolution::unknown;
  }

  void reserve(const Extent *extents) { manager->reserve(extents); }
  uint8_t *allocate(Segment segment, Extent extent) { return manager->allocate(segment, extent); }

  void finalize_memory() {
    if (std::string message = manager->finalize(); !message.empty()) fail(bytes_of(message));
  }

  bool has_listeners() { return !listeners.empty(); }

  void announce(uint64_t key, Bytes object, Bytes placed, Bytes frames) {
    if (manager)
      if (auto copy = expectedToOptional(ObjectFile::createObjectFile({text_of(placed), ""})))
        manager->announce(*this, **copy, frames);
    keys.push_back(key);
    for (JITEventListener *listener : listeners)
      jitney_llvm_notify_loaded(reinterpret_cast<LLVMJITEventListenerRef>(listener), key, object, placed);
  }
};

} // namespace
} // namespace jitney::mcjit

// `MCJITCtor` is LLVM's own hook for the JIT behind `EngineBuilder`, and so behind the C API too.
extern "C" void jitney_llvm_attach_mcjit(const jitney::mcjit::Calls *calls) {
  static std::once_flag once;
  std::call_once(once, jitney::mcjit::StandIn::attach, calls);
}
