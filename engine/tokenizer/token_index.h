#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/token_id.h"

namespace plumb {

constexpr TokenId no_token = UINT32_MAX;

// Random for each run, so that no crafted file can cause hash collisions. No id depends on it.
uint64_t table_seed();

// Where probing starts in a table of fewer than 2^32 slots.
constexpr size_t first_slot(uint64_t hash, size_t slots) { return (hash >> 32) * slots >> 32; }

// From a token's text to its id, in 8 bytes a token. It starts empty; `tokens` has to outlive it.
class TokenIndex {
 public:
  explicit TokenIndex(std::span<const std::string> tokens);

  // False if another id has that text already, which then keeps it.
  bool insert(TokenId id);
  std::optional<TokenId> find(std::string_view text) const;

  // The same for many texts, but faster, since their cache misses overlap. Absent is `no_token`.
  static constexpr size_t most_at_once = 192;
  void find_all(std::span<const std::string_view> texts, std::span<TokenId> ids) const;

 private:
  struct Place {
    size_t slot;
    uint32_t tag;
  };

  Place home_of(std::string_view text) const;
  Place place_of(std::string_view text, Place home) const;

  std::span<const std::string> tokens_;
  std::vector<uint32_t> slots_;
  uint64_t seed_ = table_seed();
};

}  // namespace plumb
