// What the ORC C API is handed, but LLVM's C API cannot look into.

#include <llvm-c/ExecutionEngine.h>
#include <llvm/ExecutionEngine/JITEventListener.h>
#include <llvm/Object/ObjectFile.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Target/TargetMachine.h>

using namespace llvm;
using namespace llvm::object;

namespace {

// The base class wants RuntimeDyld's linker, but uses it only in the method that is overridden here.
char no_linker;

// Describes a loaded object by a copy of it that has the address of each section.
struct Placed final : RuntimeDyld::LoadedObjectInfo {
  const ObjectFile &copy;
  std::vector<uint64_t> addresses;

  explicit Placed(const ObjectFile &copy)
      : LoadedObjectInfo(reinterpret_cast<RuntimeDyldImpl &>(no_linker), {}), copy(copy) {
    for (SectionRef section : copy.sections()) {
      addresses.resize(section.getIndex() + 1);
      addresses.back() = section.getAddress();
    }
  }

  uint64_t getSectionLoadAddress(const SectionRef &section) const override { return addresses[section.getIndex()]; }

  OwningBinary<ObjectFile> getObjectForDebug(const ObjectFile &) const override {
    auto bytes = MemoryBuffer::getMemBufferCopy(copy.getData());
    auto object = cantFail(ObjectFile::createObjectFile(bytes->getMemBufferRef()));
    return {std::move(object), std::move(bytes)};
  }

  std::unique_ptr<llvm::LoadedObjectInfo> clone() const override { return std::make_unique<Placed>(copy); }
};

} // namespace

// `object` and `placed` both have `size` bytes. One that LLVM cannot read is not announced.
extern "C" void jitney_orc_notify_loaded(LLVMJITEventListenerRef listener, uint64_t key, const char *object,
                                         const char *placed, size_t size) {
  auto read = [&](const char *bytes) { return expectedToOptional(ObjectFile::createObjectFile({{bytes, size}, ""})); };
  auto original = read(object), copy = read(placed);
  if (original && copy) unwrap(listener)->notifyObjectLoaded(key, **original, Placed(**copy));
}

extern "C" void jitney_orc_notify_freeing(LLVMJITEventListenerRef listener, uint64_t key) {
  unwrap(listener)->notifyFreeingObject(key);
}

extern "C" const char *jitney_orc_buffer_name(LLVMMemoryBufferRef buffer, size_t *size) {
  StringRef name = unwrap(buffer)->getBufferIdentifier();
  *size = name.size();
  return name.data();
}

extern "C" int jitney_orc_optimization_level(LLVMTargetMachineRef machine) {
  return static_cast<int>(reinterpret_cast<TargetMachine *>(machine)->getOptLevel());
}
