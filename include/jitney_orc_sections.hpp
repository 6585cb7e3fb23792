// A part of jitney_orc.hpp: makes RuntimeDyld's memory fit for version 1. SPDX-License-Identifier: Apache-2.0
//
// Version 1 reaches its data with 32-bit displacements. A host of RuntimeDyld has had LLVM's large code model, so its memory
// manager may put sections anywhere, as LLVM's own does in a process that has mapped gigabytes. So that manager is asked at
// once for all of an object's code, constants and data. If those are too far apart, one new mapping takes their place.
//
// RuntimeDyld's layer also says that symbols are ready before it gives their memory to the tracker. If that is removed just
// then, the memory goes before any resource manager hears of it. So Jitney has a share in it.
#ifndef JITNEY_ORC_SECTIONS_HPP
#define JITNEY_ORC_SECTIONS_HPP

#include "jitney_orc_members.hpp"

#include <llvm/Support/Memory.h>
#include <llvm/Support/Process.h>

#include <algorithm>
#include <array>

namespace jitney::lljit {

// What an object's sections are in.
struct Storage {
  std::unique_ptr<llvm::RuntimeDyld::MemoryManager> hosts;
  llvm::sys::OwningMemoryBlock own;
};

// For the object that this thread is giving to the layer, which asks for a manager before it does anything else.
inline thread_local std::shared_ptr<Storage> next_storage;

class NearSections final : public llvm::RuntimeDyld::MemoryManager {
public:
  explicit NearSections(std::shared_ptr<Storage> storage)
      : storage(storage), hosts(storage->hosts.get()), host_reserves(hosts->needsToReserveAllocationSpace()) {}

  // After such a removal the layer leaves the unwind tables registered.
  ~NearSections() override {
    if (has_frames) hosts->deregisterEHFrames();
  }

#if LLVM_VERSION_MAJOR < 16
  using Alignment = uint32_t;
#else
  using Alignment = llvm::Align;
#endif

  bool needsToReserveAllocationSpace() override { return true; }

  void reserveAllocationSpace(uintptr_t code_size, Alignment code_alignment, uintptr_t constants_size,
                              Alignment constants_alignment, uintptr_t data_size, Alignment data_alignment) override {
    if (host_reserves)
      return hosts->reserveAllocationSpace(code_size, code_alignment, constants_size, constants_alignment, data_size,
                                           data_alignment);
    // RuntimeDyld counts a stub's six bytes as code, and forgets the eight of its GOT slot.
    data_size += 2 * code_size;
    auto padded = [](uintptr_t size, Alignment alignment) { return size + llvm::Align(alignment).value(); };
    code.size = padded(code_size, code_alignment);
    constants.size = padded(constants_size, constants_alignment);
    data.size = padded(data_size, data_alignment);
    code.start = hosts->allocateCodeSection(code.size, 16, 0, ".text");
    constants.start = hosts->allocateDataSection(constants.size, 16, 1, ".rodata", true);
    data.start = hosts->allocateDataSection(data.size, 16, 2, ".data", false);
    auto [lowest, highest] = std::minmax({uintptr_t(code.start), uintptr_t(constants.start), uintptr_t(data.start)});
    if (lowest && highest - lowest > reach) map_own_memory();
  }

  uint8_t *allocateCodeSection(uintptr_t size, unsigned alignment, unsigned id, llvm::StringRef name) override {
    return is_hosts(name) ? hosts->allocateCodeSection(size, alignment, id, name) : code.take(size, alignment);
  }

  uint8_t *allocateDataSection(uintptr_t size, unsigned alignment, unsigned id, llvm::StringRef name,
                               bool is_constant) override {
    if (is_hosts(name)) return hosts->allocateDataSection(size, alignment, id, name, is_constant);
    return (is_constant ? constants : data).take(size, alignment);
  }

  bool finalizeMemory(std::string *message) override {
    using llvm::sys::Memory;
    if (storage->own.base()) {
      std::error_code failure = Memory::protectMappedMemory({code.start, code.size}, Memory::MF_READ | Memory::MF_EXEC);
      if (!failure) failure = Memory::protectMappedMemory({constants.start, constants.size}, Memory::MF_READ);
      if (failure && message) *message = failure.message();
      if (failure) return true;
    }
    return hosts->finalizeMemory(message);
  }

  TLSSection allocateTLSSection(uintptr_t size, unsigned alignment, unsigned id, llvm::StringRef name) override {
    return hosts->allocateTLSSection(size, alignment, id, name);
  }
  bool allowStubAllocation() const override { return hosts->allowStubAllocation(); }

  void registerEHFrames(uint8_t *at, uint64_t address, size_t size) override {
    has_frames = true;
    hosts->registerEHFrames(at, address, size);
  }

  void deregisterEHFrames() override {
    has_frames = false;
    hosts->deregisterEHFrames();
  }

  void notifyObjectLoaded(llvm::RuntimeDyld &linker, const llvm::object::ObjectFile &object) override {
    hosts->notifyObjectLoaded(linker, object);
  }

private:
  static constexpr uintptr_t reach = 1 << 30;

  struct Pool {
    uint8_t *start = nullptr;
    uintptr_t size = 0, used = 0;

    // RuntimeDyld takes null for a lack of memory.
    uint8_t *take(uintptr_t wanted, unsigned alignment) {
      uintptr_t offset = llvm::alignTo(uintptr_t(start) + used, std::max(alignment, 1u)) - uintptr_t(start);
      if (!start || offset + wanted > size) return nullptr;
      used = offset + wanted;
      return start + offset;
    }
  };

  // A manager that reserves its space keeps it together. Any may be waiting for stack maps, or for a name of the host's.
  bool is_hosts(llvm::StringRef name) const {
    return host_reserves || name.take_front(6) == ".llvm_" || (name.take_front(1) != "." && name != "<common symbols>");
  }

  void map_own_memory() {
    using llvm::sys::Memory;
    std::array<Pool *, 3> pools{&code, &constants, &data};
    uintptr_t total = 0;
    for (Pool *pool : pools) total += pool->size = llvm::alignTo(pool->size, llvm::sys::Process::getPageSizeEstimate());
    std::error_code failure;
    auto block = Memory::allocateMappedMemory(total, nullptr, Memory::MF_READ | Memory::MF_WRITE, failure);
    storage->own = llvm::sys::OwningMemoryBlock(block);
    uint8_t *next = static_cast<uint8_t *>(block.base());
    for (Pool *pool : pools) pool->start = failure ? nullptr : std::exchange(next, next + pool->size);
  }

  std::shared_ptr<Storage> storage;
  MemoryManager *hosts;
  bool host_reserves, has_frames = false;
  Pool code, constants, data;
};

// JITLink has neither trouble.
inline void wrap_memory_managers(llvm::orc::ObjectLayer &layer) {
  auto *rtdyld = llvm::dyn_cast<llvm::orc::RTDyldObjectLinkingLayer>(&layer);
  if (!rtdyld) return;
  auto &create = rtdyld->*member(GetMemoryManager{});
  create = [hosts = std::move(create)](auto &...object) mutable -> std::unique_ptr<llvm::RuntimeDyld::MemoryManager> {
    std::shared_ptr<Storage> storage = next_storage ? std::move(next_storage) : std::make_shared<Storage>();
    storage->hosts = hosts(object...);
    return std::make_unique<NearSections>(std::move(storage));
  };
}

} // namespace jitney::lljit

#endif
