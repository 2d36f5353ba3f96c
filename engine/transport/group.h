#pragma once

#include <cstddef>
#include <functional>
#include <span>

#include "base/result.h"
#include "base/sizes.h"

namespace plumb {

// Seconds of silence after which a node is lost.
constexpr double default_timeout = 8;
constexpr double shortest_timeout = 0.1;
constexpr double longest_timeout = 86400;

struct Traffic {
  uint64_t sent_bytes = 0;
  uint64_t received_bytes = 0;
};

// One shard's view of the shards that run a model together. They only ever copy bytes to each
// other: no sum crosses a shard, so the number of shards cannot change a result. No call waits
// without a deadline.
class Group {
 public:
  virtual ~Group() = default;

  virtual size_t rank() const = 0;
  virtual size_t size() const = 0;

  // Does not wait for the receiver, who gets the messages in order and knows their sizes.
  virtual Status send(size_t to, std::span<const std::byte> bytes) = 0;
  virtual Status receive(size_t from, std::span<std::byte> bytes) = 0;

  // Every shard calls this with the same `parts`, having filled parts[rank()] of its `bytes`. On
  // return all the parts are filled. Parts may be unequal or empty.
  virtual Status all_gather(std::span<std::byte> bytes, std::span<const Range> parts);

  // A group that polls for messages calls `work` in between. It has to return within microseconds.
  virtual void while_waiting(const std::function<void()>& /*work*/) {}

  // For a message from that shard that arrived whole, but makes no sense.
  virtual Finding bad_message(size_t from, std::string_view problem) const {
    return failure(Code::bad_message, std::string(problem), {{"shard", from}});
  }

  // Fails once the work cannot be finished. Cheap enough to ask between layers.
  virtual Status health() = 0;

  // This shard has failed: the others stop waiting for it.
  virtual void abandon() = 0;

  virtual Traffic traffic() const = 0;  // So far.
};

inline std::span<std::byte> part_of(std::span<std::byte> bytes, Range part) {
  return bytes.subspan(part.begin, part.size());
}

}  // namespace plumb
