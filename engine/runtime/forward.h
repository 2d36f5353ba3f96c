#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "runtime/exchange.h"
#include "runtime/pass_settings.h"
#include "runtime/tap.h"
#include "runtime/weights.h"

namespace plumb {

// Tokens that go through the model together.
struct Batch {
  std::vector<TokenId> ids;
  std::vector<uint32_t> positions;  // Of each token.
  std::vector<uint32_t> wanted;     // The tokens whose logits are needed, ascending.
  std::vector<uint32_t> sequences;  // Of each token; empty if all belong to the first.
  // Vectors, as of audio, that replace the embeddings of the tokens from `first_given` on.
  uint32_t first_given = 0;
  std::vector<float> given;

  // Appends `tokens` from position `start` on. Positions in `asked` that fall within them move to
  // `wanted`.
  void add(uint32_t sequence, uint64_t start, std::span<const TokenId> tokens,
           std::span<const uint64_t>& asked);
};

// Receives the logits of each wanted token, in order. They are valid only during the call.
using LogitsSink = std::function<Status(uint64_t position, std::span<const float> logits)>;

// The forward pass: the only one, for any device and any number of shards. This is one shard of it.
class ForwardPass {
 public:
  // `device` and `group` must outlive the pass; the model's files need not.
  static Result<std::unique_ptr<ForwardPass>> create(const Model& model, Device& device,
                                                     Group& group, const Layout& layout,
                                                     const PassSettings& settings,
                                                     const Progress& progress);

  // Every shard runs the same batches. Only the first shard gets logits, and needs a sink.
  Result<PassRecord> run(std::span<const Batch> batches, const LogitsSink& sink);

  // For traces and replays: later passes use `config`, whose sizes must equal the model's. `tap`
  // may be empty, and needs a pass of one shard.
  void vary(const ModelConfig& config, Tap tap);

 private:
  struct Rotation {
    RopeAngles rope;
    std::unique_ptr<Buffer> angles;
  };

  ForwardPass(const Model& model, Device& device, Group& group, const Layout& layout);

  Status run_layers(const Batch& batch);
  void set_angles(std::span<const uint32_t> positions);
  Status embed(const Batch& batch);
  Status project_qkv(size_t layer, std::span<const uint32_t> positions);
  std::span<const CachedRun> runs_in(size_t layer);
  Status attend(size_t layer, std::span<const uint32_t> positions);
  Status feed_forward(size_t layer, std::span<const uint32_t> positions);
  Status mix_experts(size_t layer, uint64_t tokens);
  Status add_projection(const Matrix& matrix, const Input& input, const Buffer* post_norm);
  Status emit_logits(const Batch& batch, const LogitsSink& sink);
  Input normed(Range tokens, const Buffer& weight) const;
  Status tap(TapPoint point, size_t layer, Buffer& buffer, uint64_t width,
             std::span<const uint32_t> positions);
  Status tap_norm(TapPoint point, size_t layer, const Buffer& weight,
                  std::span<const uint32_t> positions);

  const Architecture& architecture_;
  ModelConfig config_;
  Share share_;
  uint64_t context_ = 0;
  Tap tap_;
  Device& device_;
  Exchange exchange_;
  std::vector<Rotation> rotations_;  // Sliding-window layers use the last.
  Weights weights_;
  // By layer, then by sequence; none outside the share.
  std::vector<std::vector<std::unique_ptr<KvCache>>> caches_;
  std::vector<uint32_t> sequences_;  // The sequence of each row of the buffers.
  std::vector<CachedRun> runs_;

  std::unique_ptr<Buffer> x_;  // The residual stream.
  std::unique_ptr<Buffer> queries_;
  std::unique_ptr<Buffer> keys_;
  std::unique_ptr<Buffer> values_;
  std::unique_ptr<Buffer> heads_;
  std::unique_ptr<Buffer> hidden_;
  std::unique_ptr<Buffer> projected_;
  std::unique_ptr<Routes> routes_;
  std::unique_ptr<Buffer> logits_;
  std::vector<float> host_logits_;
};

}  // namespace plumb
