// The host's memory manager, as RuntimeDyld would call it.

#pragma once

#include "interface.h"

#include <llvm/ExecutionEngine/RTDyldMemoryManager.h>
#include <llvm/Object/ObjectFile.h>

#include <cstring>

namespace jitney::mcjit {

class Manager {
  std::shared_ptr<llvm::MCJITMemoryManager> manager;
  unsigned section_count = 0;

public:
  explicit Manager(std::shared_ptr<llvm::MCJITMemoryManager> manager) : manager(std::move(manager)) {}
  ~Manager() { manager->deregisterEHFrames(); }

  void reserve(const Extent *extents) {
#if LLVM_VERSION_MAJOR < 16
    using Align = uint32_t;
#else
    using llvm::Align;
#endif
    if (!manager->needsToReserveAllocationSpace()) return;
    manager->reserveAllocationSpace(extents[code].size, Align(extents[code].align), extents[read_only].size,
                                    Align(extents[read_only].align), extents[data].size, Align(extents[data].align));
  }

  uint8_t *allocate(Segment segment, Extent extent) {
    if (segment == code) return manager->allocateCodeSection(extent.size, extent.align, section_count++, ".text");
    const char *name = segment == read_only ? ".rodata" : ".data";
    return manager->allocateDataSection(extent.size, extent.align, section_count++, name, segment == read_only);
  }

  // `placed` has the address of each section.
  void announce(llvm::ExecutionEngine &engine, const llvm::object::ObjectFile &placed, Bytes frames) {
    for (llvm::object::SectionRef section : placed.sections()) copy_if_metadata(section);
    manager->notifyObjectLoaded(&engine, placed);
    auto *table = reinterpret_cast<uint8_t *>(const_cast<char *>(frames.start));
    if (frames.size) manager->registerEHFrames(table, reinterpret_cast<uintptr_t>(table), frames.size);
  }

  // Gives the message of a failure.
  std::string finalize() {
    std::string message;
    if (!manager->finalizeMemory(&message)) return {};
    return message.empty() ? "the memory manager could not finalize its memory" : message;
  }

private:
  // A host finds its stack maps and fault maps by the names of the sections that it is asked for.
  void copy_if_metadata(llvm::object::SectionRef section) {
    auto name = llvm::expectedToOptional(section.getName());
    if (!name || (*name != ".llvm_stackmaps" && *name != ".llvm_faultmaps") || !section.getAddress()) return;
    if (uint8_t *copy = manager->allocateDataSection(section.getSize(), 8, section_count++, *name, true))
      std::memcpy(copy, reinterpret_cast<void *>(section.getAddress()), section.getSize());
  }
};

} // namespace jitney::mcjit
