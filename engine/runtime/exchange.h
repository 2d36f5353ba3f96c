#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "cluster/group.h"
#include "compute/device.h"
#include "runtime/share.h"

namespace plumb {

// What a shard has spent on exchanges so far.
struct Traffic {
  double seconds = 0;
  uint64_t sent_bytes = 0;
  uint64_t received_bytes = 0;
};

// Completes a buffer of which every shard has computed a part. With one shard it does nothing.
class Exchange {
 public:
  Exchange(Device& device, Group& group, std::vector<Share> shares)
      : device_(device), group_(group), shares_(std::move(shares)) {}

  // Each shard has the columns `share.*owned`, in units of `unit`, of the first `tokens` rows.
  Status gather(Buffer& x, uint64_t tokens, Range Share::* owned, uint64_t unit = 1);

  // Each shard has the whole rows of the tokens in its part of the vocabulary.
  Status gather_embeddings(Buffer& x, std::span<const TokenId> ids, uint64_t width);

  const Traffic& traffic() const { return traffic_; }

 private:
  struct Block {
    size_t owner;
    Range tokens;
    Range columns;
  };

  Status gather_blocks(Buffer& x, std::span<const Block> blocks);

  Device& device_;
  Group& group_;
  std::vector<Share> shares_;
  std::vector<float> staging_;
  Traffic traffic_;
};

}  // namespace plumb
