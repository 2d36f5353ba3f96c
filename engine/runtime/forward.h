#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/blocks/step.h"
#include "runtime/logits.h"

namespace plumb {

// The forward pass: the only one, for any device and any number of shards. This is one shard of it.
class ForwardPass {
 public:
  // The devices and `group` must outlive the pass; the model's files need not. Routed experts run
  // on `expert_device`, unless that is null.
  static Result<std::unique_ptr<ForwardPass>> create(const Model& model, Device& device,
                                                     Device* expert_device, Group& group,
                                                     const Layout& layout,
                                                     const PassSettings& settings,
                                                     const Progress& progress);

  // Every shard runs the same batches. Only the first shard gets logits, and needs a sink.
  Result<PassRecord> run(std::span<const Batch> batches, const LogitsSink& sink);

  // run() for one batch in two calls, on the first shard of several stages. Other batches may begin
  // in between, and all finish in the same order. Without a sink no logits are computed.
  Result<PassRecord> begin(const Batch& batch);
  Result<PassRecord> finish(const Batch& batch, const LogitsSink& sink);

  // The two halves of run(), for stages of the layers split that run one after another.
  Status run_layers_of(std::span<const Batch> batches);
  Result<PassRecord> emit_logits_of(std::span<const Batch> batches, const LogitsSink& sink);

  // For encoders, on one shard: the caller puts a batch's vectors here, and takes the results.
  Buffer& residual() const { return memory_.residual(); }
  Status run_on_residual(const Batch& batch, Range layers);

  // For traces and replays: later passes use `config`, whose sizes must equal the model's. `tap`
  // may be empty, and needs shards that have all the rows.
  void vary(const ModelConfig& config, Tap tap);
  const PassMemory& memory() const { return memory_; }

 private:
  ForwardPass(const Model& model, Device& device, Group& group, const Layout& layout,
              uint64_t context);

  // `watched` has room for what the batch watches, layer by layer, on the first shard.
  Status run_layers(const Batch& batch, std::span<float> watched = {});
  void write_position_tables(const Step& s) const;
  void add_deep_embeddings(const Step& s) const;
  Status fetch_watched(const Batch& batch, std::span<float> watched);
  Status embed(const Step& s);
  Status run_layer(uint64_t layer, Step& s);
  void find_residual_blocks(const Model& model, Precision precision);
  void merge_for_output(Step& s) const;
  Status emit_logits(const Batch& batch, const LogitsSink& sink);
  void project_logits(const Input& input);

  ModelConfig config_;
  Share share_;
  uint64_t context_;
  bool is_first_;
  Tap tap_;
  Device& device_;
  Exchange exchange_;
  std::vector<RopeAngles> ropes_;  // The second, if any, is that of the sliding layers.
  Weights weights_;
  PassMemory memory_;
  std::vector<float> host_logits_;
  // By layer and stage. Empty unless some block takes the residual rounded.
  std::vector<std::array<uint64_t, LayerConfig::stages>> residual_blocks_;
};

}  // namespace plumb
