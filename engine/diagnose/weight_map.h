#pragma once

#include <optional>
#include <span>
#include <vector>

#include "diagnose/float_fields.h"

namespace plumb {

// What a tensor is for, as far as its name and shape tell. It decides what is unusual in it.
enum class WeightRole : uint8_t {
  matrix,
  token_table,  // Embeddings or the output layer, where unused tokens may have rows of zeros.
  may_be_zero,  // Learned, but often starts as zeros: biases, norms, the second half of a LoRA.
  other,        // Tables, masks and counters may hold anything finite.
};

struct MappedTensor {
  const StoredTensor* stored = nullptr;
  Range bytes;
  WeightRole role = WeightRole::other;
  uint64_t row_bytes = 0;  // The whole tensor's, if its rows are not whole bytes.
  std::optional<FloatFields> floats;
  bool is_norm = false;
  bool is_essential = false;  // If it is all zeros, the logits do not depend on the input.
};

// The tensors that lie within one file, in order of place and without overlaps.
struct WeightMap {
  SourcePtr file;
  std::vector<MappedTensor> tensors;

  std::span<const MappedTensor> touching(Range bytes) const;

  // The nearest places at or after `offset`, and at or before it, that split no value or block.
  uint64_t next_cut(uint64_t offset) const;
  uint64_t previous_cut(uint64_t offset) const;
};

// `tensors` are those of `file`, which must give its bytes as they are on disk.
WeightMap map_weights(SourcePtr file, std::vector<const StoredTensor*> tensors, bool big_endian);

// The tensor that holds the byte at `offset`, the row, and the expert if it has any.
Evidence place_evidence(const WeightMap& map, const MappedTensor& tensor, uint64_t offset);

constexpr size_t most_tensors_named = 16;

}  // namespace plumb
