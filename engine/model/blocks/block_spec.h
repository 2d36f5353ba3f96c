#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "base/limits.h"
#include "base/result.h"
#include "model/fields.h"
#include "model/tensor_spec.h"

namespace plumb {

struct Experts {
  uint64_t count = 0;
  uint64_t used = 0;
  bool renormalize = true;  // The weights of the used ones are divided by their sum.
};

constexpr uint64_t state_tile = 32;  // A recurrent state's value axis is padded to whole tiles.

// A buffer of activations. Without columns, it only keeps the place of one in a block's list.
struct ScratchSpec {
  uint64_t columns = 0;
  uint64_t rows_per_token = 1;
  bool of_experts = false;  // It is on the device that runs the routed experts.

  uint64_t values() const { return columns * rows_per_token; }  // For a token.
  auto operator<=>(const ScratchSpec& other) const = default;
};

// Sparse attention cuts a sequence into blocks of positions. A token sees some of the whole blocks
// up to itself, and then the latest positions. `end` is one past a token's position.
struct Sparsity {
  static constexpr uint64_t largest_block = 1 << 12;

  uint64_t block = 0;   // 0 if attention is not sparse.
  uint64_t chosen = 0;  // The most blocks that a token sees; 0 is all.
  // If so, a block is one entry of the cache, and the latest positions are a window. Otherwise a
  // block is its positions, and the latest are those of the unfinished block.
  bool is_compressed = false;

  bool leaves_blocks_out(uint64_t end) const { return chosen != 0 && end / block > chosen; }
  uint64_t blocks_seen(uint64_t end) const { return leaves_blocks_out(end) ? chosen : end / block; }
  uint64_t keys_seen(uint64_t end, uint64_t window) const {
    return is_compressed ? blocks_seen(end) + std::min(end, window)
                         : blocks_seen(end) * block + end % block;
  }
  auto operator<=>(const Sparsity& other) const = default;
};

struct KvCacheSpec {
  RowSplit kv_heads;            // Its rows are the elements of a position's keys.
  uint64_t window = 0;          // The most positions that a token sees; 0 is all.
  uint64_t values_in_keys = 0;  // If not 0, a value is the first so many elements of its key.
  std::optional<uint64_t> owner = {};  // The layer whose cache this one only reads.
  uint64_t readers = 1;                // The query heads that each head of the split stands for.
  Sparsity sparsity = {};
  // With an indexer, every shard also keeps a key of this size for each block, in f32.
  uint64_t index_size = 0;
  uint64_t index_heads = 0;

  auto operator<=>(const KvCacheSpec& other) const = default;
};

// All that a block needs and costs. The loaders, `check`, `synth`, `convert`, the planner and the
// forward pass know a block by this alone.
struct BlockSpec {
  struct Names {
    std::string_view gguf;
    std::string_view hugging_face;
  };

  // Each of these adds to `tensors`, and returns what it added.
  TensorSpec& matrix(Role role, Names names, uint64_t columns, uint64_t rows, RowSplit split);
  TensorSpec& to_residual(Role role, Names names, uint64_t columns);
  TensorSpec& bias(bool required = false);  // Of the last matrix.
  TensorSpec& norm(Role role, Names names, uint64_t size);
  TensorSpec& whole(TensorKind kind, Role role, Names names, uint64_t columns, uint64_t rows);

  // With the state of its last inputs.
  void convolution(Role role, Names names, uint64_t taps, uint64_t channels, uint64_t dilation = 1);

  uint64_t layer = 0;
  uint64_t d_model = 0;

  std::vector<TensorSpec> tensors = {};
  Experts experts = {};
  std::vector<TensorSpec> expert_tensors = {};  // Of the first expert; the others' are alike.

  std::optional<KvCacheSpec> kv_cache = {};
  std::vector<RowSplit> states = {};  // Recurrent ones, whose rows are a sequence's floats.
  uint64_t kept_ids = 0;              // A state also has its sequence's last so many tokens.

  std::vector<ScratchSpec> scratch = {};  // In the order in which its forward pass takes them.
  // The inputs of its output projections, which shards all-gather before they do so with the
  // result. None if every shard runs the whole block.
  std::vector<ScratchSpec> gathered = {};
};

}  // namespace plumb
