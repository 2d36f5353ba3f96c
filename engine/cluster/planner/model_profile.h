#pragma once

#include <map>
#include <vector>

#include "model/model.h"
#include "runtime/pass_settings.h"
#include "runtime/share.h"

namespace plumb {

// The two parts into which --cpu-moe divides the weights.
enum class WeightPart : uint8_t { all, routed_experts, others };

// What a model's blocks declare, as prefix sums over layers, so that sizing a share needs no loop
// over tensors. They are doubles, which hold real sizes exactly and cannot overflow on absurd ones.
class ModelProfile {
 public:
  // The layers of a share whose KV caches are alike.
  struct Caches {
    CacheShape shape;  // Of one layer, for all sequences.
    KvCacheSpec spec;
    double layers = 0;
    std::optional<IndexShape> index = {};
  };

  // With `retyped`, as if the matrices had been converted to that type.
  explicit ModelProfile(const Model& model, const TensorType* retyped = nullptr);

  const Model& model() const { return *model_; }
  const ModelConfig& config() const { return model_->config; }
  const ModelNeeds& needs() const { return needs_; }

  // The type of most of the weights in the layers.
  const TensorType& usual_type() const { return *usual_type_; }
  bool has_folded_matrices() const { return has_folded_matrices_; }

  double weight_bytes(const Share& share, WeightPart part = WeightPart::all) const;
  double weight_bytes_on_gpu(const Share& share, WeightPart part = WeightPart::all) const;
  // Weights, for a generated token and its logits.
  double bytes_read(const Share& share, WeightPart part = WeightPart::all) const;
  // Multiply-adds for a prompt token, no logits.
  double products(const Share& share, WeightPart part = WeightPart::all) const;
  uint64_t mixture_layers(const Share& share) const;

  std::vector<Caches> caches(const Share& share, const PassSettings& settings) const;
  double recurrent_floats(const Share& share) const;  // Of one state.
  // Sequence state that one token reads, and the multiply-adds that it does on that.
  double state_bytes_read(const Share& share, const PassSettings& settings, double depth) const;
  double state_products(const Share& share, const PassSettings& settings, double depth) const;

  // For one token in the rows split, in all layers.
  uint64_t gathers() const { return gathers_; }
  double gathered_inputs() const { return gathered_inputs_; }  // Values, besides the residual's.

 private:
  // For each way of splitting, an amount for one row in the layers before each. The last entry is
  // the amount outside the layers.
  using Sums = std::map<RowSplit, std::vector<double>>;
  struct WeightSums {
    Sums bytes;
    Sums gpu_bytes;
    Sums bytes_read;
    Sums products;
  };

  void add(Sums& sums, const RowSplit& split, std::optional<uint64_t> layer, double amount) const;
  void add_block(const BlockSpec& block);
  void add_tensor(const TensorSpec& spec, const TensorType& type, uint64_t row_scales);
  static double total(const Sums& sums, const Share& share);
  double total(Sums WeightSums::* sums, const Share& share, WeightPart part) const;

  const Model* model_;  // Must outlive this.
  ModelNeeds needs_;
  uint64_t last_layer_with_state_;
  const TensorType* usual_type_ = nullptr;
  bool has_folded_matrices_ = false;
  WeightSums routed_experts_;
  WeightSums others_;
  std::vector<uint64_t> mixture_layers_;  // Ascending.
  Sums recurrent_floats_;
  std::map<KvCacheSpec, std::vector<uint64_t>> cached_layers_;  // Ascending.
  uint64_t gathers_ = 0;
  double gathered_inputs_ = 0;
};

}  // namespace plumb
