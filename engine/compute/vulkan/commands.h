#pragma once

#include <array>
#include <variant>

#include "compute/vulkan/arena.h"

namespace plumb::vulkan {

// Rows of 32-bit words in a span.
struct Words {
  Span span;
  uint64_t first = 0;
  uint64_t columns = 0;
  uint64_t rows = 1;
  uint64_t stride = 0;

  auto operator<=>(const Words&) const = default;
};

struct Binding {
  Binding() = default;
  Binding(Span whole) : Binding(whole, whole.bytes) {}
  Binding(Span whole, uint64_t used) : span(whole), used_bytes(used) {}

  auto operator<=>(const Binding&) const = default;

  Span span;                // Empty if the dispatch does not touch it.
  uint64_t used_bytes = 0;  // The most that it does touch.
};

using Bindings = std::array<Binding, binding_count>;
using Groups = std::array<uint64_t, 3>;

struct Dispatch {
  Kernel kernel;
  Bindings bindings;
  std::array<uint32_t, parameter_words> parameters;
  Groups groups;
  uint32_t disjoint_set = 0;  // Dispatches that share one, other than 0, write different words.

  auto operator<=>(const Dispatch&) const = default;
};

struct Copy {
  Words from;
  Words to;

  auto operator<=>(const Copy&) const = default;
};

struct FillWithZeros {
  Span span;

  auto operator<=>(const FillWithZeros&) const = default;
};

using Command = std::variant<Dispatch, Copy, FillWithZeros>;

// Runs lists of commands. A list is recorded once, with barriers only where one command depends on
// another, and replayed whenever the same list comes again, as it does for token after token.
class Commands {
 public:
  explicit Commands(Context& context) : context_(context), vk_(context.vk) {}
  Commands(const Commands&) = delete;
  Commands& operator=(const Commands&) = delete;
  ~Commands();

  // `unused` fill the read-only and the other bindings that a dispatch leaves empty. With one for
  // both, the validation layer would see a hazard.
  Status start(std::array<Span, 2> unused);

  // As one submission. Afterwards the host can read what was written.
  Status run(const std::vector<Command>& commands);

 private:
  struct Recording {
    VkCommandBuffer buffer = VK_NULL_HANDLE;
    GpuWork work = {.submissions = 1};
  };
  struct Access {
    Span span;
    bool writes;
    uint32_t disjoint_set = 0;
  };

  Result<VkCommandBuffer> unused_buffer();
  Result<Recording> record(const std::vector<Command>& commands);
  Status add(const Dispatch& dispatch, Recording& to);
  Status add(const Copy& copy, Recording& to);
  Status add(const FillWithZeros& fill, Recording& to);
  void wait_for_conflicts(std::span<const Access> accesses, Recording& to);
  void barrier(VkPipelineStageFlags stages, VkAccessFlags access, Recording& to);
  Result<VkDescriptorSet> set_for(const Bindings& bindings, BufferAccess access);

  Context& context_;
  const Api& vk_;
  VkCommandPool pool_ = VK_NULL_HANDLE;
  VkFence fence_ = VK_NULL_HANDLE;
  std::array<Span, 2> unused_;
  std::vector<VkCommandBuffer> buffers_;
  std::map<std::vector<Command>, Recording> recordings_;
  size_t recorded_commands_ = 0;
  std::vector<Access> since_barrier_;

  // An arena's buffers last as long as this does, so a set is written once and then reused.
  std::vector<VkDescriptorPool> set_pools_;
  std::map<std::array<Span, binding_count>, VkDescriptorSet> sets_;
};

}  // namespace plumb::vulkan
