#include "text/token_index.h"

#include <xxhash.h>

#include <chrono>

#include "base/random.h"

namespace plumb {

uint64_t table_seed() {
  return random_bits(std::chrono::steady_clock::now().time_since_epoch().count(), 0);
}

TokenIndex::TokenIndex(std::span<const std::string> tokens)
    : tokens_(tokens), slots_(2 * tokens.size() + 1, no_token) {}

size_t TokenIndex::slot_for(std::string_view text) const {
  size_t slot = first_slot(XXH3_64bits_withSeed(text.data(), text.size(), seed_), slots_.size());
  while (slots_[slot] != no_token && tokens_[slots_[slot]] != text) {
    if (++slot == slots_.size()) slot = 0;
  }
  return slot;
}

bool TokenIndex::insert(TokenId id) {
  TokenId& slot = slots_[slot_for(tokens_[id])];
  if (slot == no_token) slot = id;
  return slot == id;
}

std::optional<TokenId> TokenIndex::find(std::string_view text) const {
  const TokenId id = slots_[slot_for(text)];
  return id == no_token ? std::nullopt : std::optional(id);
}

}  // namespace plumb
