#pragma once

#include <span>
#include <vector>

#include "compute/device.h"

namespace plumb {

// What a batch does in the KV caches of one kind of layer.
struct PagedAccess {
  std::vector<PageCopy> copies;  // First: shared pages that a sequence is about to write to.
  PageTables tables;
};

// Tokens that go through the model together, and where their sequences' state is kept.
struct Batch {
  std::vector<TokenId> ids;
  std::vector<uint32_t> positions;  // Of each token.
  std::vector<uint32_t> wanted;     // The tokens whose logits are needed, ascending.
  // Vectors, as of audio, that replace the embeddings of the tokens from `first_given` on.
  uint32_t first_given = 0;
  std::vector<float> given;

  // Each is empty if the model has no such layer.
  PagedAccess full;
  PagedAccess sliding;
  std::vector<StateRun> recurrent;

  // Appends `tokens` from position `start` on. Positions in `asked` that fall within them move to
  // `wanted`.
  void add(uint64_t start, std::span<const TokenId> tokens, std::span<const uint64_t>& asked);
};

}  // namespace plumb
