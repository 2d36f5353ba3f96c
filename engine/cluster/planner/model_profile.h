#pragma once

#include <array>
#include <vector>

#include "model/model.h"
#include "runtime/share.h"

namespace plumb {

// A model's sizes as prefix sums over layers, so that sizing a share needs no loop over tensors.
// They are doubles, which hold real sizes exactly and cannot overflow on absurd ones.
class ModelProfile {
 public:
  // With `retyped`, as if the matrices had been converted to that type.
  explicit ModelProfile(const Model& model, const TensorType* retyped = nullptr);

  const Model& model() const { return *model_; }
  const ModelConfig& config() const { return model_->config; }

  // The type of most of the feed-forward weights.
  const TensorType& usual_type() const { return *usual_type_; }

  double weight_bytes(const Share& share) const;
  double weight_bytes_on_gpu(const Share& share) const;
  double bytes_read(const Share& share) const;  // For one generated token, with its logits.
  double products(const Share& share) const;    // Multiply-adds for a prompt token, no logits.

 private:
  static constexpr size_t role_count = static_cast<size_t>(Role::expert_down) + 1;
  using ByRole = std::array<double, role_count>;

  double in_layers(const std::vector<ByRole>& per_row, const Share& share, double of_experts) const;
  double outside_layers(const ByRole& per_row, Role role, const Share& share) const;
  double all_weights(const std::vector<ByRole>& inner, const ByRole& outer,
                     const Share& share) const;
  double experts_in_use() const;

  const Model* model_;  // Must outlive this.
  const TensorType* usual_type_ = nullptr;
  ByRole outer_row_bytes_{};
  std::vector<ByRole> row_bytes_;  // Prefix sums over the layers.
  std::vector<ByRole> columns_;
  ByRole outer_gpu_row_bytes_{};
  std::vector<ByRole> gpu_row_bytes_;
};

}  // namespace plumb
