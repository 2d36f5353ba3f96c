#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "runtime/exchange.h"
#include "runtime/weights.h"

namespace plumb {

// Tokens that go through the model together.
struct Batch {
  std::span<const TokenId> ids;
  std::vector<uint32_t> positions;  // Of each token.
  std::vector<uint32_t> wanted;     // The tokens whose logits are needed, ascending.
};

// Given the logits of each wanted token, in order. They last only for the call.
using LogitsSink = std::function<Status(uint64_t position, std::span<const float> logits)>;

struct PassLimits {
  uint64_t batch = 0;
  uint64_t context = 0;
  CacheType cache_type = CacheType::f16;
};

// The forward pass: the only one, for any device and any number of shards. This is one shard of it.
class ForwardPass {
 public:
  // `device` and `group` must outlive the pass; the model's files need not.
  static Result<std::unique_ptr<ForwardPass>> create(const Model& model, Device& device,
                                                     Group& group, const std::vector<Share>& shares,
                                                     const PassLimits& limits,
                                                     const Progress& progress);

  // The activations of one shard, without the device's own working memory.
  static uint64_t buffer_bytes(const Shape& shape, uint64_t batch);

  // Every shard runs the same batch. One that has no use for the logits passes no sink.
  Status run(const Batch& batch, const LogitsSink& sink);

  const Traffic& traffic() const { return exchange_.traffic(); }

 private:
  struct Rotation {
    RopeAngles rope;
    std::unique_ptr<Buffer> angles;
  };

  ForwardPass(const Model& model, Device& device, Group& group, const std::vector<Share>& shares);

  Status embed(const Batch& batch);
  void remember(size_t layer, std::span<const uint32_t> positions);
  Status attend(size_t layer, std::span<const uint32_t> positions);
  Status feed_forward(size_t layer, uint64_t tokens);
  Status mix_experts(size_t layer, uint64_t tokens);
  Status add_projection(const Matrix& matrix, const Input& input, const Buffer* post_norm);
  Status emit_logits(std::span<const uint32_t> positions, const LogitsSink& sink);
  Input normed(Range tokens, const Buffer& weight) const;

  const Architecture& architecture_;
  Shape shape_;
  Share share_;
  Device& device_;
  Exchange exchange_;
  std::vector<Rotation> rotations_;  // The last is that of the sliding layers.
  Weights weights_;
  std::vector<std::unique_ptr<KvCache>> caches_;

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
