#pragma once

#include <algorithm>
#include <array>

#include "compute/vulkan/stream.h"

namespace plumb::vulkan {

// Token ids, positions and page tables on the device. Layer after layer has the same, so each is
// uploaded once in a pass, and every pass uses the same places, so that it can be replayed.
class Lists {
 public:
  Lists(Arena& arena, Stream& stream) : arena_(arena), stream_(stream) {}

  void start_pass() {
    for (Slot& slot : slots_) slot.values.clear();
    uploads_ = 0;
  }

  Span of(std::span<const uint32_t> values) {
    for (const Slot& slot : slots_) {
      if (std::ranges::equal(slot.values, values)) return slot.span;
    }
    Slot& slot = slots_[uploads_++ % slots_.size()];
    if (4 * values.size() > slot.span.bytes) {
      const Result<Span> larger = arena_.take(8 * values.size());
      stream_.fail(larger.status());
      if (!larger.ok()) return {};
      slot.span = *larger;
    }
    slot.values.assign(values.begin(), values.end());
    stream_.upload({slot.span, 0, values.size()}, values);
    return slot.span;
  }

 private:
  struct Slot {
    Span span;
    std::vector<uint32_t> values;
  };

  Arena& arena_;
  Stream& stream_;
  std::array<Slot, 12> slots_;
  size_t uploads_ = 0;
};

}  // namespace plumb::vulkan
