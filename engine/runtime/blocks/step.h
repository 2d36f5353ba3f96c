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

  // Of the block that is running.
  uint64_t layer = 0;
  const LayerWeights* weights = nullptr;
  const BlockMemory* memory = nullptr;
  const Buffer* norm = nullptr;
  const Buffer* post_norm = nullptr;  // May be null.

  std::vector<uint32_t> wanted_positions = {};

  uint64_t tokens() const { return positions.size(); }
  Buffer& x() const { return *pass.x; }
  Buffer& scratch(size_t index) const { return *memory->scratch[index]; }
  const Matrix& matrix(Role role) const { return weights->matrix(role); }
  const Buffer& table(Role role) const { return weights->table(role); }
  Input normed() const { return {x(), {0, tokens()}, norm, config.norm_epsilon}; }

  // In the last layer, once its state is up to date, only the tokens whose logits are wanted go on.
  bool drops_tokens() const {
    return layer + 1 == config.layers.size() && batch.wanted.size() != tokens();
  }
  // Keeps those in the residual and in `buffers`, and says whether any others were dropped.
  bool drop_unwanted(std::initializer_list<Buffer*> buffers);

  // x += matrix input, on all shards.
  Status add_projection(Role role, const Buffer& input) const;

  // Several buffers are shown side by side.
  Status tap(TapPoint point, std::initializer_list<Columns> parts) const;
  Status tap(TapPoint point, Buffer& buffer, uint64_t columns) const {
    return tap(point, {{buffer, columns}});
  }
  Status tap_norm(TapPoint point) const;
};

// x += block(norm(x)). The weights are this shard's rows; with one shard, gathering does nothing.
Status forward(const AttentionConfig& attention, Step& s);
Status forward(const DeltaNetConfig& delta, Step& s);
Status forward(const DenseConfig& dense, Step& s);
Status forward(const MoeConfig& mixture, Step& s);

}  // namespace plumb
