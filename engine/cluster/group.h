#pragma once

#include <cstddef>
#include <span>

#include "base/result.h"
#include "base/sizes.h"

namespace plumb {

// One shard's view of the shards that run a model together. They only ever copy bytes to each
// other: no sum crosses a shard, so the number of shards cannot change a result.
class Group {
 public:
  virtual ~Group() = default;

  virtual size_t rank() const = 0;
  virtual size_t size() const = 0;

  // Every shard calls this with the same `parts`, having filled parts[rank()] of its `bytes`. On
  // return all the parts are filled. Parts may be unequal or empty. Never waits without a deadline.
  virtual Status all_gather(std::span<std::byte> bytes, std::span<const Range> parts) = 0;

  // This shard has failed: the others stop waiting for it.
  virtual void abandon() = 0;
};

}  // namespace plumb
