#include "cluster/model_outline.h"

namespace plumb {

ModelOutline outline_of(const Model& model) {
  ModelOutline outline{model.config};
  for (const TensorSpec& spec : tensor_specs(model.config)) {
    const Tensor* tensor = model.find(spec.key);
    outline.types.push_back(tensor != nullptr ? std::optional(tensor->type->id) : std::nullopt);
  }
  return outline;
}

std::optional<Model> model_from_outline(const ModelOutline& outline) {
  if (!is_sound(outline.config)) return std::nullopt;
  Model model{.config = outline.config};
  const std::vector<TensorSpec> specs = tensor_specs(model.config);
  if (specs.size() != outline.types.size()) return std::nullopt;
  for (size_t i = 0; i < specs.size(); ++i) {
    const TensorSpec& spec = specs[i];
    const std::optional<uint32_t>& id = outline.types[i];
    if (!id && !spec.required) continue;
    const TensorType* type = id ? find_tensor_type(*id) : nullptr;
    if (type == nullptr || !type->runnable() || spec.columns % type->block_elements != 0) {
      return std::nullopt;
    }
    model.tensors[spec.key] = {.type = type, .columns = spec.columns, .rows = spec.rows};
  }
  return model;
}

}  // namespace plumb
