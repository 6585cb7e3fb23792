// What the ORC C API is handed, but LLVM's C API cannot look into.

#include "interface.h"

#include <llvm-c/ExecutionEngine.h>
#include <llvm/ExecutionEngine/JITEventListener.h>
#include <llvm/Object/ObjectFile.h>
#include <llvm/Support/MemoryBuffer.h>

using namespace llvm;
using llvm::object::ObjectFile;
using llvm::object::OwningBinary;
using llvm::object::SectionRef;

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

// An object that LLVM cannot read is not announced.
extern "C" void jitney_llvm_notify_loaded(LLVMJITEventListenerRef listener, uint64_t key, jitney::Bytes object,
                                          jitney::Bytes placed) {
  auto read = [](jitney::Bytes bytes) {
    return expectedToOptional(ObjectFile::createObjectFile({{bytes.start, bytes.size}, ""}));
  };
  auto original = read(object), copy = read(placed);
  if (original && copy) unwrap(listener)->notifyObjectLoaded(key, **original, Placed(**copy));
}

extern "C" void jitney_llvm_notify_freeing(LLVMJITEventListenerRef listener, uint64_t key) {
  unwrap(listener)->notifyFreeingObject(key);
}

extern "C" jitney::Bytes jitney_llvm_buffer_name(LLVMMemoryBufferRef buffer) {
  return jitney::bytes_of(unwrap(buffer)->getBufferIdentifier());
}
