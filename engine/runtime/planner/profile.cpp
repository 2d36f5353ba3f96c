#include "runtime/planner/profile.h"

#include <algorithm>
#include <map>

#include "compute/vulkan/gpu.h"

namespace plumb {

Profile::Profile(const Model& model, const TensorType* retyped)
    : model_(&model), row_bytes_(model.shape.layers + 1), columns_(model.shape.layers + 1) {
  std::map<const TensorType*, uint64_t> gates;
  double in_file = 0;
  double on_gpu = 0;
  for (const auto& [key, tensor] : model.tensors) {
    const bool converts = retyped != nullptr && tensor.rows > 1 && key.role != Role::router &&
                          tensor.columns % retyped->block_elements == 0;
    const TensorType& type = converts ? *retyped : *tensor.type;
    const auto role = static_cast<size_t>(key.role);
    const auto bytes = static_cast<double>(type.bytes_for(tensor.columns));
    in_file += bytes * static_cast<double>(tensor.rows);
    on_gpu +=
        bytes * static_cast<double>(tensor.rows) * vulkan::growth_on_gpu(type, tensor.columns);
    if (key.role < Role::attention_norm) {
      outer_row_bytes_[role] += bytes;
      continue;
    }
    row_bytes_[key.layer + 1][role] += bytes;
    columns_[key.layer + 1][role] += static_cast<double>(tensor.columns);
    const bool is_gate = key.role == Role::gate || key.role == Role::expert_gate;
    if (is_gate && key.part == Part::weight) ++gates[&type];
  }
  growth_on_gpu_ = on_gpu / in_file;
  usual_type_ =
      std::ranges::max_element(gates, {}, [](const auto& each) { return each.second; })->first;
  for (size_t layer = 1; layer < row_bytes_.size(); ++layer) {
    for (size_t role = 0; role < role_count; ++role) {
      row_bytes_[layer][role] += row_bytes_[layer - 1][role];
      columns_[layer][role] += columns_[layer - 1][role];
    }
  }
}

double Profile::in_layers(const std::vector<ByRole>& per_row, const Share& share,
                          double of_experts) const {
  double sum = 0;
  for (auto role = static_cast<size_t>(Role::attention_norm); role < role_count; ++role) {
    const auto rows = static_cast<double>(share.rows_of(static_cast<Role>(role), shape()).size());
    const double each_row = per_row[share.layers.end][role] - per_row[share.layers.begin][role];
    sum += rows * each_row * (static_cast<Role>(role) >= Role::expert_gate ? of_experts : 1);
  }
  return sum;
}

double Profile::outside_layers(Role role, const Share& share) const {
  const auto rows = static_cast<double>(share.embeds ? share.rows_of(role, shape()).size() : 0);
  return rows * outer_row_bytes_[static_cast<size_t>(role)];
}

double Profile::experts_in_use() const {
  const Experts& experts = shape().experts;
  return static_cast<double>(experts.used) / std::max(1.0, static_cast<double>(experts.count));
}

double Profile::weight_bytes(const Share& share) const {
  return in_layers(row_bytes_, share, 1) + outside_layers(Role::embedding, share) +
         outside_layers(Role::output_norm, share) + outside_layers(Role::output, share);
}

double Profile::bytes_read(const Share& share) const {
  const bool tied = outer_row_bytes_[static_cast<size_t>(Role::output)] == 0;
  return in_layers(row_bytes_, share, experts_in_use()) +
         outside_layers(tied ? Role::embedding : Role::output, share);
}

double Profile::products(const Share& share) const {
  return in_layers(columns_, share, experts_in_use());
}

}  // namespace plumb
