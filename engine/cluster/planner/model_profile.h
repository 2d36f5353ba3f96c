#pragma once

#include <array>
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

  // The all-gathers of one token in the rows split, with the values of all shards together.
  struct Gathers {
    uint64_t count = 0;
    double inputs = 0;  // Of matrices, so they travel as those round them.
    double floats = 0;
    // Those of `floats` that CPUs may send as in runtime/rounded_residual.h.
    double roundable = 0;

    void add(const Gathers& more) {
      count += more.count;
      inputs += more.inputs;
      floats += more.floats;
      roundable += more.roundable;
    }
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

  const Gathers& gathers(Replication replication = Replication::none) const {
    return gathers_[static_cast<size_t>(replication)];
  }
  // For a token whose logits are not wanted, which stops once the last state is up to date.
  const Gathers& prompt_gathers(Replication replication) const {
    return prompt_gathers_[static_cast<size_t>(replication)];
  }
  // If a share does not, nothing is roundable.
  bool keeps_residual_blocks(const Share& share) const;

 private:
  // For each way of splitting, an amount for one row in the layers before each. The last entry is
  // the amount outside the layers.
  using Division = std::pair<RowSplit, Replication>;  // The latter is as by replicated_with().
  using Sums = std::map<Division, std::vector<double>>;
  struct WeightSums {
    Sums bytes;
    Sums gpu_bytes;
    Sums bytes_read;
    Sums products;
  };

  void add(Sums& sums, const Division& division, std::optional<uint64_t> layer,
           double amount) const;
  void add_block(const BlockSpec& block);
  void add_gathers(const Gathers& more, Replication saved_by, bool for_every_token);
  void add_gathers_of(const LayerConfig& layer, const BlockSpec& block, bool is_mixer);
  void add_roundable(uint64_t layer);
  void add_tensor(const TensorSpec& spec, const TensorType& type, uint64_t row_scales);
  static double total(const Sums& sums, const Share& share);
  double total(Sums WeightSums::* sums, const Share& share, WeightPart part) const;

  const Model* model_;  // Must outlive this.
  ModelNeeds needs_;
  uint64_t last_layer_with_state_;
  const TensorType* usual_type_ = nullptr;
  bool has_folded_matrices_ = false;
  uint64_t residual_block_ = 1;
  WeightSums routed_experts_;
  WeightSums others_;
  std::vector<uint64_t> mixture_layers_;  // Ascending.
  Sums recurrent_floats_;
  std::map<KvCacheSpec, std::vector<uint64_t>> cached_layers_;  // Ascending.
  std::array<Gathers, 3> gathers_;                              // These two are by Replication.
  std::array<Gathers, 3> prompt_gathers_;
};

}  // namespace plumb
