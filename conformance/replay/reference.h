#pragma once

#include "conformance/replay/arithmetic.h"
#include "conformance/replay/row_cache.h"

namespace plumb {

// The reference log-probabilities for one model. It is loaded only if they are not cached.
class Reference {
 public:
  // Of `placement`, the cache type is the engine's, and the precision is ignored.
  Reference(Model model, PlacementRequest placement, Arithmetic arithmetic, Progress progress);

  const Model& model() const { return model_; }

  // In order: in f32 throughout; rounded as by a correct engine; and with a mistake applied.
  Result<LogProbabilities> exact(std::span<const TokenId> ids, std::span<const uint64_t> positions);
  Result<LogProbabilities> rounded(std::span<const TokenId> ids,
                                   std::span<const uint64_t> positions);
  Result<LogProbabilities> varied(std::span<const TokenId> ids, std::span<const uint64_t> positions,
                                  const Variation& variation);
  // As our own engine gives them with these settings.
  Result<LogProbabilities> placed(std::span<const TokenId> ids, std::span<const uint64_t> positions,
                                  Precision precision, CacheType cache_type);

  Variation shaken(uint64_t seed) const { return shaking_routers(arithmetic_, seed); }

  Result<double> seconds_per_token() const;  // Predicted, for exact and rounded together.

 private:
  struct Question {
    std::span<const TokenId> ids;
    std::span<const uint64_t> positions;
    bool rounds = false;
    const Variation* variation = nullptr;
    Precision precision = Precision::exact;
    CacheType cache_type = CacheType::f32;
  };

  Result<LogProbabilities> remembered(const Question& question);
  Result<LogProbabilities> computed(const Question& question);
  Result<uint64_t> fingerprint();

  Model model_;
  PlacementRequest placement_;
  Arithmetic arithmetic_;
  Progress progress_;
  std::optional<uint64_t> fingerprint_;
  std::unique_ptr<Replay> replay_;
  bool holds_changed_model_ = false;
};

std::vector<float> log_softmax(std::span<const float> logits);

}  // namespace plumb
