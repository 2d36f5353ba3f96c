#pragma once

#include "runtime/exchange.h"
#include "runtime/pass_memory.h"
#include "runtime/tap.h"
#include "runtime/weights.h"

namespace plumb {

// A batch on its way through one shard's layers: all that a block's forward() works with.
struct Step {
  struct Columns {
    Buffer& buffer;
    uint64_t count;
    Transposition order = {};  // From a tap's order of them to the buffer's.
  };

  Device& device;
  Exchange& exchange;
  const ModelConfig& config;
  const Share& share;
  const PassMemory& pass;
  const Tap& hook;
  const Batch& batch;
  std::span<const uint32_t> positions = batch.positions;  // Of the rows of the buffers.

  // In this layer, once its state is up to date, only the tokens whose logits are wanted go on. A
  // hook sees all tokens until the last layer.
  uint64_t dropping_layer = hook ? config.layers.size() - 1 : config.last_layer_with_state();

  // Of the block that is running.
  uint64_t layer = 0;
  const LayerWeights* weights = nullptr;
  const BlockMemory* memory = nullptr;
  const Buffer* norm = nullptr;  // These two may be null.
  const Buffer* post_norm = nullptr;

  std::vector<uint32_t> wanted_positions = {};

  // If so, a block's result is gathered only when the next one starts, which may take it rounded.
  bool defers_residual = false;
  bool has_own_columns_only = false;        // Of the residual.
  std::optional<Input> rounded_input = {};  // Of the block that is running.

  uint64_t tokens() const { return positions.size(); }
  Buffer& x() const { return *pass.x; }
  Buffer& scratch(size_t index) const { return *memory->scratch[index]; }
  const Matrix& matrix(Role role) const { return weights->matrix(role); }
  const Buffer& table(Role role) const { return weights->table(role); }
  Input normed() const {
    if (rounded_input) return *rounded_input;
    if (pass.normed) return {*pass.normed, {0, tokens()}};
    return {x(), {0, tokens()}, norm, config.norm_epsilon};
  }
  // For encoders: a LayerNorm cannot be fused into a product, nor can a norm that is clamped.
  void norm_apart(Role role) const;

  const MatrixClamps* clamps_of(Role role) const;  // Or null.
  // out = clamp(matrix clamp(norm(x)))
  void project_clamped(Buffer& out, Role role) const;

  Input post_normed(const Buffer& result, const Buffer& weight) const {
    return {result, {0, tokens()}, &weight, config.post_norm_epsilon.value_or(config.norm_epsilon)};
  }
  Convolution convolution(Buffer& channels, Range own, Role filter, size_t history) const {
    return {channels, own, table(filter), *memory->states[history],
            find_weights(weights->table_biases, filter)};
  }

  bool drops_tokens() const { return layer == dropping_layer && batch.wanted.size() != tokens(); }
  // Keeps those in the residual and in `buffers`, and the angles if any rope is to come.
  void drop_unwanted(std::initializer_list<Buffer*> buffers, bool still_rotates = false);
  void go_on_with_wanted();
  // For the tokens that are left.
  size_t in_batch(size_t token) const {
    return tokens() == batch.ids.size() ? token : batch.wanted[token];
  }
  TokenId id_of(size_t token) const { return batch.ids[in_batch(token)]; }
  PageTables tables_left(const PageTables& of_batch) const {
    return tokens() == batch.positions.size() ? of_batch : of_batch.keeping(batch.wanted);
  }

  // With streams, x is not the residual, so a block's result replaces it.
  bool adds_to_x() const { return !pass.streams; }
  // Gives every shard the results of all of a mixer's heads, unless each has computed them all.
  // They may travel rounded if they go straight into the matrix `next`.
  Status gather_heads(Buffer& results, const RowSplit& split, std::optional<Role> next,
                      uint64_t tiles = 1) const;
  // x += matrix input, on all shards; or x = that, if it is the first part of such a result.
  Status add_projection(Role role, const Buffer& input, bool is_first = true);
  // After each shard has added to its columns of x.
  Status share_residual();
  // Before x is read: as a whole, or only through normed() by matrices with this residual_block().
  Status complete_residual(uint64_t block = 0);

  // Several buffers are shown side by side.
  Status tap(TapPoint point, std::initializer_list<Columns> parts) const;
  Status tap(TapPoint point, Buffer& buffer, uint64_t columns) const {
    return tap(point, {{buffer, columns}});
  }
  Status tap_norm(TapPoint point) const;
};

// x += block(norm(x)). The weights are this shard's rows; with one shard, gathering does nothing.
Status forward(const AttentionConfig& attention, Step& s);
Status forward(const CompressedAttentionConfig& attention, Step& s);
Status forward(const DeltaNetConfig& delta, Step& s);
Status forward(const LatentAttentionConfig& attention, Step& s);
Status forward(const MambaConfig& mamba, Step& s);
Status forward(const ShortConvConfig& conv, Step& s);
Status forward(const DenseConfig& dense, Step& s);
Status forward(const MoeConfig& mixture, Step& s);
inline Status forward(const NoBlock& /*none*/, Step& /*s*/) { return {}; }

// The inputs of all layers, from the tokens and their embeddings; and what one layer does with its.
Status make_layer_inputs(const LayerWeights& outer, const Step& s);
void add_layer_input(uint64_t size, const Step& s);

// x = a mix of the residual streams; and after a block, its result in x goes to each of them.
void merge_streams(StreamsConfig::Use use, const Step& s);
void add_to_streams(const Step& s);

Status add_ngrams(const NgramConfig& ngrams, const Step& s);

}  // namespace plumb
