#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "compute/device.h"
#include "runtime/timing.h"

namespace plumb {

// All communication between the shards of a forward pass, and the timing of the compute in between.
// A call that the split does not need is a no-op, so with one shard they all are.
class Exchange {
 public:
  Exchange(Device& device, Group& group, Layout layout, const ModelConfig& config);

  // All-gather, for the rows split. Each shard has its columns of `split` in the first `tokens`
  // rows, and receives the others; `x` holds `tiles` such splits side by side. If the next matrix
  // quantizes its input, `block` is the block size, and the values may be sent quantized.
  Status gather(Buffer& x, uint64_t tokens, const RowSplit& split, uint64_t block = 0,
                uint64_t tiles = 1) {
    return gather_on(device_, x, tokens, split, block, tiles);
  }
  // The same for a buffer of another device of this shard.
  Status gather_on(Device& device, Buffer& x, uint64_t tokens, const RowSplit& split,
                   uint64_t block = 0, uint64_t tiles = 1);
  // Whether no share cuts a block of that size.
  bool keeps_whole(const RowSplit& split, uint64_t block) const;
  // Gathers the norm of the residual as in rounded_residual.h, into `out`. It leaves `input.x` as
  // it is, and gives what the matrices take in its place.
  Result<Input> gather_normed(const Input& input, const RowSplit& split, uint64_t block,
                              Buffer& out);
  // Each shard contributes the embeddings of the tokens in its part of the vocabulary.
  Status gather_embeddings(Buffer& x, uint64_t width, std::span<const TokenId> ids) {
    return gather_looked_up(device_, x, width, ids, vocabulary_);
  }
  // The same for the rows of any table.
  Status gather_looked_up(Device& device, Buffer& x, uint64_t width, std::span<const TokenId> ids,
                          const RowSplit& split);

  // For the logits of the rows split, about which the first shard sends requests to all others.
  bool splits_rows() const { return layout_.split == Split::rows && group_.size() > 1; }
  size_t rank() const { return group_.rank(); }
  size_t size() const { return group_.size(); }
  uint64_t vocabulary() const { return vocabulary_.count; }
  Range logit_columns(size_t rank) const { return layout_.shares[rank].rows_of(vocabulary_); }
  Status send_request(std::span<const std::byte> bytes);
  Status await_request(std::span<std::byte> bytes);
  Status send_answer(std::span<const std::byte> bytes);
  Status receive_answer(size_t from, std::span<std::byte> bytes) {
    return group_.receive(from, bytes);
  }
  Status collect_logits(Buffer& logits, Range tokens);  // Whole rows, on the first shard.
  Finding bad_message(size_t from, std::string_view problem) const {
    return group_.bad_message(from, problem);
  }

  // For the layers split. The residual passes through the shards that have layers, and back to the
  // first. The layers' own inputs, if there are any, go with it as far as the last.
  bool takes_part() const { return group_.rank() == 0 || !own().layers.empty(); }
  size_t batches_ahead() const { return group_.rank() == 0 ? stages_.size() - 1 : 0; }
  Status receive_residual(Buffer& x, Buffer* layer_inputs, uint64_t tokens);
  Status send_residual(const Buffer& x, const Buffer* layer_inputs, uint64_t tokens);

  // Brings the residual after `layer` from the shard that runs that layer to the first. `values`
  // are only for the first, which calls fetch_residual() once a batch has come back.
  Status report_residual(const Buffer& x, uint64_t tokens, std::span<float> values);
  Status fetch_residual(uint64_t layer, std::span<float> values);

  Status health() { return group_.health(); }

  void start_record();
  template <class Wait>
  Status outside_stretch(const Wait& wait) {
    end_stretch();
    return begin_stretch(wait());
  }
  void leave_out(double seconds);
  PassRecord finish_record();

 private:
  struct Block {
    size_t owner;
    Range tokens;
    Range columns;

    uint64_t values() const { return tokens.size() * columns.size(); }
  };

  const Share& own() const { return layout_.shares[group_.rank()]; }
  size_t neighbour(size_t steps_on) const;
  std::span<float> floats(uint64_t count);
  Status gather_blocks(Device& device, Buffer& x, std::span<const Block> blocks, uint64_t rounding);
  void end_stretch();
  Status begin_stretch(Status exchanged);

  Device& device_;
  Group& group_;
  Layout layout_;
  uint64_t width_;
  uint64_t input_width_;
  RowSplit vocabulary_;
  std::vector<size_t> stages_ = {0};
  std::vector<float> floats_;
  std::vector<std::byte> rounded_;
  std::vector<float> factors_;

  PassRecord record_;
  double stretch_began_ = 0;
};

}  // namespace plumb
