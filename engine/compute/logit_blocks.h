#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/token_id.h"

// Sampling, logprobs and logits_hash are defined over fixed blocks of the vocabulary, so that a
// device can send the blocks' results in place of a row of logits. definition::summarize_block()
// has the arithmetic. Except in the hash, a logit below `smallest_operand` counts as 0.
namespace plumb {

constexpr size_t logit_block_size = 256;  // The last block may have fewer ids.
constexpr size_t most_candidates = 1024;

// A bias or a penalty. The amount is finite, and not subnormal.
struct LogitChange {
  TokenId id = 0;
  float amount = 0;
};

struct LogitsQuery {
  std::span<const LogitChange> changes = {};  // In ascending order of id, each id at most once.
  // Asks for `total`. It is 1 / temperature: 0, or from 2^-126 to 2^70.
  std::optional<float> scale = {};
  // With a scale, has each block draw its token. Both are from 2^-24 to 1 - 2^-24.
  std::optional<std::array<float, 2>> fractions = {};
  bool hashes = false;
  // If not 0, asks for the candidates: the tokens whose changed logits are at least the
  // `candidate_rank`th largest of the blocks' `largest`. At most the number of blocks.
  uint32_t candidate_rank = 0;
  std::optional<TokenId> named = {};  // Asks for this token's raw logit.
};

// What was not asked for is 0. It has no constructor, since the SIMD kernels use it.
struct BlockSummary {
  uint32_t non_finite;  // If there are any in a row, nothing else in its summary has a meaning.
  float largest;        // Of the changed logits.
  float total;          // Of exp((changed logit - largest) * scale).
  uint32_t chosen;      // Within the block: the drawn token, or else the first with `largest`.
  float chosen_logit;   // Raw.
  uint32_t hash[2];     // Of the raw logits.
};

struct Candidate {
  TokenId id = 0;
  float changed = 0;
  float raw = 0;
};

struct RowSummary {
  std::vector<BlockSummary> blocks;
  std::vector<Candidate> candidates;  // In any order. None if there are over `most_candidates`.
  float named_logit = 0;
};

class ThreadPool;
namespace cpu {
struct KernelSet;
}

// The devices' two operations, on the host. `pool` may be null.
std::vector<RowSummary> summarize_row(std::span<const float> row,
                                      std::span<const LogitsQuery> queries,
                                      const cpu::KernelSet& kernels, ThreadPool* pool = nullptr);
void cap_row(std::span<float> row, float cap, const cpu::KernelSet& kernels);

// The whole row as candidates, in order of id.
std::vector<Candidate> all_candidates(std::span<const float> row,
                                      std::span<const LogitChange> changes);

// Hashes of different versions cannot be compared. Version 1, of release 0.1.0, hashed whole rows.
constexpr uint64_t logits_hash_version = 2;

// `logits_hash`, from a summary that has hashes or from the row. Chain rows through `seed`.
uint64_t hash_logits(const RowSummary& summary, uint64_t seed);
uint64_t hash_logits(std::span<const float> row, uint64_t seed);

}  // namespace plumb
