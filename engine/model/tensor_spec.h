#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "model/row_order.h"

namespace plumb {

enum class Dialect : uint8_t { gguf, hugging_face };

// What a tensor is for. The block that declares it says the rest.
enum class Role : uint8_t {
  embedding,
  output_norm,
  output,
  layer_input_table,
  layer_input_projection,
  layer_input_norm,

  attention_norm,       // Before a layer's mixer, of whatever kind.
  post_attention_norm,  // Of the mixer's output, before it is added to the residual.
  ffn_norm,
  post_ffn_norm,

  query,
  attention_gate,
  key,
  value,
  query_norm,  // Of each head, before rope.
  key_norm,
  sinks,
  query_down,
  query_down_norm,
  kv_down,
  kv_norm,
  key_up,
  value_up,
  output_groups,
  attention_output,

  compressor_key,
  compressor_gate,
  compressor_position_bias,
  compressor_norm,
  index_query,
  index_query_norm,
  index_weights,
  index_key,
  index_gate,
  index_position_bias,
  index_key_norm,

  // Of the residual streams, before a mixer, a feed-forward block, and the output.
  mixer_streams_norm,
  mixer_streams_down,
  mixer_streams_weights,
  mixer_streams_up,
  mixer_streams_bias,
  mixer_streams_scale,
  ffn_streams_norm,
  ffn_streams_down,
  ffn_streams_weights,
  ffn_streams_up,
  ffn_streams_bias,
  ffn_streams_scale,
  output_streams_norm,
  output_streams_down,
  output_streams_weights,
  output_streams_up,
  output_streams_bias,
  output_streams_scale,

  ngram_key,
  ngram_value,
  ngram_key_norm,
  ngram_query_norm,
  ngram_filter_norm,
  ngram_filter,

  delta_query,
  delta_key,
  delta_value,
  delta_gate,
  delta_beta,
  delta_alpha,
  query_filter,
  key_filter,
  value_filter,
  decay_rate,
  decay_bias,
  delta_norm,
  delta_output,

  in_z,  // The projections of Mamba-2 and of a short convolution.
  in_x,
  in_b,
  in_c,
  in_step,
  x_filter,
  b_filter,
  c_filter,
  skip,
  group_norm,
  out_projection,

  gate,
  up,
  down,

  input_gate,
  input_projection,
  post_input_norm,
  layer_scale,

  post_shared_norm,
  post_routed_norm,
  router_norm,  // From this to expert_down, they stay with the routed experts under --cpu-moe.
  ngram_table,
  expert_norm,
  choice_bias,
  expert_ids,
  expert_scales,
  latent_down,
  latent_up,
  router,
  expert_gate,
  expert_up,
  expert_down,
  shared_gate,
  shared_up,
  shared_down,
  shared_router,  // One row, whose sigmoid weighs the shared expert.
};

enum class Part : uint8_t { weight, bias };

struct TensorKey {
  uint64_t layer = 0;
  Role role = Role::embedding;
  Part part = Part::weight;
  uint64_t expert = 0;

  auto operator<=>(const TensorKey& other) const = default;
};

// How the rows split divides a tensor's rows, or the activations that they make, among shards.
struct RowSplit {
  enum class By : uint8_t { none, blocks, wide_blocks, heads };

  By by = By::none;
  uint64_t count = 0;  // Of rows, or of heads.
  uint64_t head_rows = 1;
  uint64_t sharing = 1;  // Heads that have the same rows, as the query heads of a KV head do.

  static RowSplit whole(uint64_t rows) { return {By::none, rows}; }  // Every shard has all.
  static RowSplit blocks(uint64_t rows) { return {By::blocks, rows}; }
  // For the input of another matrix, which may be sent in blocks of 256.
  static RowSplit wide_blocks(uint64_t rows) { return {By::wide_blocks, rows}; }
  static RowSplit heads(uint64_t count, uint64_t rows_each, uint64_t sharing = 1) {
    return {By::heads, count, rows_each, sharing};
  }

  auto operator<=>(const RowSplit& other) const = default;
};

enum class TensorKind : uint8_t {
  matrix,
  router,  // A matrix that is never quantized, and that every shard has whole.
  bias,
  norm,
  per_head,  // A number for each head.
  filter,    // Of a convolution: a row of taps for each channel.
  table,     // Rows of numbers, which a device has one after another in f32.
  ids,       // Rows of whole numbers. Files have them as integers, and the host keeps them.
};

// How a format stores a tensor: under which name, and what its converter did to it.
struct Storage {
  enum class Values : uint8_t { plain, minus_one, log_of_negated };

  // Within the layer; {} stands for the expert. Tensors of one name are stored one after another.
  std::string_view name;
  Transposition rows = {};
  Transposition columns = {};
  Values values = Values::plain;
  uint64_t last_axis = 0;  // If not 0, a further axis of this size is split off the slowest.
  bool is_bare = false;    // The name lacks its layer's prefix.
};

// A tensor that a model has or may have.
struct TensorSpec {
  TensorKey key;
  TensorKind kind = TensorKind::matrix;
  uint64_t columns = 0;
  uint64_t rows = 0;
  RowSplit split;
  Storage gguf;
  Storage hugging_face;
  bool required = true;
  bool in_layer = true;
  double use = 1;  // The fraction of tokens that go through it.
  // If not 0, it takes turns head by head with the neighbours that are stored under its name.
  uint64_t interleaved_heads = 0;
  bool is_per_head = false;  // Each head's rows are a matrix of their own, with its own input.
  uint64_t dilation = 1;     // The positions from one tap of a filter to the next.

  bool is_matrix() const { return kind == TensorKind::matrix || kind == TensorKind::router; }
  const Storage& in(Dialect dialect) const {
    return dialect == Dialect::gguf ? gguf : hugging_face;
  }
  std::string name(Dialect dialect) const { return name_with(in(dialect).name, dialect); }
  std::string name_with(std::string_view pattern, Dialect dialect) const;
  std::vector<uint64_t> sizes(Dialect dialect) const;  // As files list them, fastest axis first.
};

std::string layer_prefix(uint64_t layer, Dialect dialect);

}  // namespace plumb
