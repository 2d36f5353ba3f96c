#include "cluster/planner/model_profile.h"

#include <algorithm>
#include <map>

#include "compute/vulkan/gpu.h"

namespace plumb {

ModelProfile::ModelProfile(const Model& model, const TensorType* retyped)
    : model_(&model),
      row_bytes_(model.config.layers + 1),
      columns_(model.config.layers + 1),
      gpu_row_bytes_(model.config.layers + 1) {
  std::map<const TensorType*, uint64_t> gates;
  for (const auto& [key, tensor] : model.tensors) {
    const bool converts = retyped != nullptr && tensor.rows > 1 && key.role != Role::router &&
                          tensor.columns % retyped->block_elements == 0;
    const TensorType& type = converts ? *retyped : *tensor.type;
    const auto role = static_cast<size_t>(key.role);
    const auto bytes = static_cast<double>(type.bytes_for(tensor.columns));
    const double on_gpu = bytes * vulkan::growth_on_gpu(type, tensor.columns);
    if (key.role < Role::attention_norm) {
      outer_row_bytes_[role] += bytes;
      outer_gpu_row_bytes_[role] += on_gpu;
      continue;
    }
    row_bytes_[key.layer + 1][role] += bytes;
    gpu_row_bytes_[key.layer + 1][role] += on_gpu;
    columns_[key.layer + 1][role] += static_cast<double>(tensor.columns);
    const bool is_gate = key.role == Role::gate || key.role == Role::expert_gate;
    if (is_gate && key.part == Part::weight) ++gates[&type];
  }
  usual_type_ =
      std::ranges::max_element(gates, {}, [](const auto& each) { return each.second; })->first;
  for (size_t layer = 1; layer < row_bytes_.size(); ++layer) {
    for (size_t role = 0; role < role_count; ++role) {
      row_bytes_[layer][role] += row_bytes_[layer - 1][role];
      gpu_row_bytes_[layer][role] += gpu_row_bytes_[layer - 1][role];
      columns_[layer][role] += columns_[layer - 1][role];
    }
  }
}

double ModelProfile::in_layers(const std::vector<ByRole>& per_row, const Share& share,
                               double of_experts) const {
  double sum = 0;
  for (auto role = static_cast<size_t>(Role::attention_norm); role < role_count; ++role) {
    const auto rows = static_cast<double>(share.rows_of(static_cast<Role>(role), config()).size());
    const double each_row = per_row[share.layers.end][role] - per_row[share.layers.begin][role];
    sum += rows * each_row * (static_cast<Role>(role) >= Role::expert_gate ? of_experts : 1);
  }
  return sum;
}

double ModelProfile::outside_layers(const ByRole& per_row, Role role, const Share& share) const {
  const auto rows = static_cast<double>(share.embeds ? share.rows_of(role, config()).size() : 0);
  return rows * per_row[static_cast<size_t>(role)];
}

double ModelProfile::experts_in_use() const {
  const Experts& experts = config().experts;
  return static_cast<double>(experts.used) / std::max(1.0, static_cast<double>(experts.count));
}

double ModelProfile::all_weights(const std::vector<ByRole>& inner, const ByRole& outer,
                                 const Share& share) const {
  return in_layers(inner, share, 1) + outside_layers(outer, Role::embedding, share) +
         outside_layers(outer, Role::output_norm, share) +
         outside_layers(outer, Role::output, share);
}

double ModelProfile::weight_bytes(const Share& share) const {
  return all_weights(row_bytes_, outer_row_bytes_, share);
}

double ModelProfile::weight_bytes_on_gpu(const Share& share) const {
  return all_weights(gpu_row_bytes_, outer_gpu_row_bytes_, share);
}

double ModelProfile::bytes_read(const Share& share) const {
  const bool tied = outer_row_bytes_[static_cast<size_t>(Role::output)] == 0;
  return in_layers(row_bytes_, share, experts_in_use()) +
         outside_layers(outer_row_bytes_, tied ? Role::embedding : Role::output, share);
}

double ModelProfile::products(const Share& share) const {
  return in_layers(columns_, share, experts_in_use());
}

}  // namespace plumb
