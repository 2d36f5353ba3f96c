#include "tokenizer/token_index.h"

#include <xxhash.h>

#include <algorithm>
#include <array>
#include <chrono>

#include "base/limits.h"
#include "base/random.h"

namespace plumb {
namespace {

// The rest of a slot holds bits of the hash, which spare most comparisons with the wrong token.
constexpr uint32_t id_mask = (1 << 26) - 1;
static_assert(std::max(limits::vocabulary, limits::vocabulary_json_values) +
                  2 * limits::json_values <
              id_mask);

}  // namespace

uint64_t table_seed() {
  return random_bits(std::chrono::steady_clock::now().time_since_epoch().count(), 0);
}

TokenIndex::TokenIndex(std::span<const std::string> tokens)
    : tokens_(tokens), slots_(2 * tokens.size() + 1, no_token) {}

TokenIndex::Place TokenIndex::home_of(std::string_view text) const {
  const uint64_t hash = XXH3_64bits_withSeed(text.data(), text.size(), seed_);
  return {first_slot(hash, slots_.size()), static_cast<uint32_t>(hash) & ~id_mask};
}

TokenIndex::Place TokenIndex::place_of(std::string_view text, Place home) const {
  for (Place place = home;;) {
    const uint32_t entry = slots_[place.slot];
    if (entry == no_token) return place;
    if ((entry & ~id_mask) == place.tag && tokens_[entry & id_mask] == text) return place;
    if (++place.slot == slots_.size()) place.slot = 0;
  }
}

bool TokenIndex::insert(TokenId id) {
  const auto [slot, tag] = place_of(tokens_[id], home_of(tokens_[id]));
  if (slots_[slot] == no_token) slots_[slot] = tag | id;
  return (slots_[slot] & id_mask) == id;
}

std::optional<TokenId> TokenIndex::find(std::string_view text) const {
  const uint32_t entry = slots_[place_of(text, home_of(text)).slot];
  return entry == no_token ? std::nullopt : std::optional(entry & id_mask);
}

void TokenIndex::find_all(std::span<const std::string_view> texts, std::span<TokenId> ids) const {
  std::array<Place, most_at_once> homes{};
  for (size_t i = 0; i < texts.size(); ++i) {
    homes[i] = home_of(texts[i]);
    __builtin_prefetch(&slots_[homes[i].slot]);
  }
  for (size_t i = 0; i < texts.size(); ++i) {
    const uint32_t entry = slots_[homes[i].slot];
    if (entry != no_token) __builtin_prefetch(&tokens_[entry & id_mask]);
  }
  for (size_t i = 0; i < texts.size(); ++i) {
    const uint32_t entry = slots_[place_of(texts[i], homes[i]).slot];
    ids[i] = entry == no_token ? no_token : entry & id_mask;
  }
}

}  // namespace plumb
