// Gives LLVM's own ORC its memory from Jitney, so that small modules share pages. SPDX-License-Identifier: Apache-2.0
//
//   auto jit = LLJITBuilder().setObjectLinkingLayerCreator(jitney::create_object_linking_layer).create();
//
// For LLVM 22 and code that runs in this process.
#ifndef JITNEY_ORC_MEMORY_HPP
#define JITNEY_ORC_MEMORY_HPP

#include <jitney.h>

#include <llvm/ExecutionEngine/JITLink/JITLink.h>
#include <llvm/ExecutionEngine/JITLink/JITLinkMemoryManager.h>
#include <llvm/ExecutionEngine/Orc/EHFrameRegistrationPlugin.h>
#include <llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h>

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

namespace jitney {

/// A JITLink memory manager over a `jitney_heap`.
class OrcMemoryManager final : public llvm::jitlink::JITLinkMemoryManager {
public:
  static llvm::Expected<std::unique_ptr<OrcMemoryManager>> create() {
    std::unique_ptr<OrcMemoryManager> manager(new OrcMemoryManager);
    if (llvm::Error error = convert(jitney_heap_new(&manager->heap))) return error;
    return manager;
  }

  OrcMemoryManager(const OrcMemoryManager &) = delete;
  OrcMemoryManager &operator=(const OrcMemoryManager &) = delete;
  ~OrcMemoryManager() override { jitney_heap_free(heap); }

  using JITLinkMemoryManager::allocate;
  using JITLinkMemoryManager::deallocate;

  void allocate(const llvm::jitlink::JITLinkDylib *, llvm::jitlink::LinkGraph &graph,
                OnAllocatedFunction on_allocated) override {
    auto pending = std::make_unique<Pending>(graph);
    if (llvm::Error error = pending->lay_out(heap)) return on_allocated(std::move(error));
    on_allocated(std::move(pending));
  }

  void deallocate(std::vector<FinalizedAlloc> allocations, OnDeallocatedFunction on_deallocated) override {
    llvm::Error errors = llvm::Error::success();
    for (FinalizedAlloc &allocation : llvm::reverse(allocations)) {
      std::unique_ptr<Live> live(allocation.release().toPtr<Live *>());
      errors = llvm::joinErrors(std::move(errors), llvm::orc::shared::runDeallocActions(live->dealloc_actions));
    }
    on_deallocated(std::move(errors));
  }

private:
  template <class T> using PerPart = std::array<T, JITNEY_PART_COUNT>;

  struct FreeBlock {
    void operator()(jitney_block *block) const { jitney_block_free(block); }
  };
  using Block = std::unique_ptr<jitney_block, FreeBlock>;

  struct Live {
    Block block;
    std::vector<llvm::orc::shared::WrapperFunctionCall> dealloc_actions;
  };

  /// JITLink relocates into `contents`, which is copied into the block at the end.
  class Pending final : public InFlightAlloc {
  public:
    explicit Pending(llvm::jitlink::LinkGraph &graph) : graph(graph) {}

    llvm::Error lay_out(jitney_heap *heap) {
      using llvm::orc::MemProt;
      struct Place {
        llvm::jitlink::BasicLayout::Segment *segment;
        uint32_t part;
        uint64_t offset;
      };
      llvm::jitlink::BasicLayout layout(graph);
      std::vector<Place> places;
      PerPart<uint64_t> sizes{}, alignments{1, 1, 1};
      for (auto &[group, segment] : layout.segments()) {
        unsigned allowed = llvm::to_underlying(group.getMemProt());
        bool is_code = allowed & llvm::to_underlying(MemProt::Exec);
        bool is_data = allowed & llvm::to_underlying(MemProt::Write);
        if (is_code && is_data) return llvm::createStringError("a section is both writable and executable");
        uint32_t part = is_code ? JITNEY_PART_CODE : is_data ? JITNEY_PART_DATA : JITNEY_PART_READ_ONLY;
        uint64_t offset = llvm::alignTo(sizes[part], segment.Alignment);
        places.push_back({&segment, part, offset});
        sizes[part] = offset + segment.ContentSize + segment.ZeroFillSize;
        alignments[part] = std::max(alignments[part], segment.Alignment.value());
        contents[part].resize(offset + segment.ContentSize);
      }
      jitney_block *allocated;
      if (llvm::Error error = convert(jitney_heap_allocate(heap, sizes.data(), alignments.data(), &allocated)))
        return error;
      block.reset(allocated);
      for (auto [segment, part, offset] : places) {
        segment->Addr = llvm::orc::ExecutorAddr(jitney_block_address(allocated, part) + offset);
        segment->WorkingMem = contents[part].data() + offset;
      }
      return layout.apply();
    }

    void finalize(OnFinalizedFunction on_finalized) override {
      PerPart<const void *> bytes;
      PerPart<size_t> sizes;
      for (size_t part = 0; part < JITNEY_PART_COUNT; part++) {
        bytes[part] = contents[part].data();
        sizes[part] = contents[part].size();
      }
      if (llvm::Error error = convert(jitney_block_initialize(block.get(), bytes.data(), sizes.data())))
        return on_finalized(std::move(error));
      auto dealloc_actions = llvm::orc::shared::runFinalizeActions(graph.allocActions());
      if (!dealloc_actions) return on_finalized(dealloc_actions.takeError());
      Live *live = new Live{std::move(block), std::move(*dealloc_actions)};
      on_finalized(FinalizedAlloc(llvm::orc::ExecutorAddr::fromPtr(live)));
    }

    void abandon(OnAbandonedFunction on_abandoned) override {
      block.reset();
      on_abandoned(llvm::Error::success());
    }

  private:
    llvm::jitlink::LinkGraph &graph;
    Block block;
    PerPart<std::vector<char>> contents;
  };

  OrcMemoryManager() = default;

  static llvm::Error convert(jitney_error *error) {
    if (!error) return llvm::Error::success();
    llvm::Error converted = llvm::createStringError(llvm::Twine(jitney_error_message(error)));
    jitney_error_free(error);
    return converted;
  }

  jitney_heap *heap = nullptr;
};

/// LLJIT's usual linking layer, with unwind tables registered, over an `OrcMemoryManager`.
inline llvm::Expected<std::unique_ptr<llvm::orc::ObjectLayer>>
create_object_linking_layer(llvm::orc::ExecutionSession &session) {
  auto memory = OrcMemoryManager::create();
  if (!memory) return memory.takeError();
  auto unwinding = llvm::orc::EHFrameRegistrationPlugin::Create(session);
  if (!unwinding) return unwinding.takeError();
  auto layer = std::make_unique<llvm::orc::ObjectLinkingLayer>(session, std::move(*memory));
  layer->addPlugin(std::move(*unwinding));
  return layer;
}

} // namespace jitney

#endif
