#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/result.h"
#include "base/token_id.h"
#include "tokenizer/merge_queue.h"
#include "tokenizer/token_index.h"
#include "tokenizer/vocabulary.h"

namespace plumb {

// Merging takes about 30 bytes of memory for each byte of a piece.
constexpr size_t piece_bytes_limit = 32 << 20;
Finding unbroken_text(size_t piece_bytes);

// The tokens that merges may name. An added token yields to a normal one with the same text.
TokenIndex index_tokens(const Vocabulary& vocabulary);

// The merges of a vocabulary, by the pair of ids that each joins.
class MergeTable {
 public:
  struct Merge {
    TokenId left = no_token;
    TokenId right = no_token;
    TokenId joined = no_token;
    uint32_t rank = UINT32_MAX;
  };

  static Result<MergeTable> create(std::span<const std::string> merges, const TokenIndex& index);
  static MergeTable of(std::span<const Merge> merges);  // In the order of their ranks.

  // `joined` is no_token if the pair does not merge.
  const Merge& find(TokenId left, TokenId right) const { return slots_[slot_for(left, right)]; }

  uint32_t ranks() const { return ranks_; }

 private:
  size_t home_slot(TokenId left, TokenId right) const;
  size_t slot_for(TokenId left, TokenId right) const;

  std::vector<Merge> slots_;
  uint32_t ranks_ = 0;
  uint64_t seed_ = table_seed();
};

// Merges one piece after another, each in O(n log n), reusing its memory.
class Merger {
 public:
  explicit Merger(const MergeTable& table) : table_(table) {}

  // Applies the earliest merge, leftmost first, until none is left.
  void merge(std::vector<TokenId>& symbols);

 private:
  // A symbol's neighbours, and the rank of its merge with the next one.
  struct Link {
    uint32_t previous;
    uint32_t next;
    uint32_t rank;
  };

  void offer(std::span<const TokenId> symbols, uint32_t at);

  const MergeTable& table_;
  std::vector<Link> links_;
  MergeQueue queue_;  // Stale entries stay in it, and are known by their rank.
};

}  // namespace plumb
