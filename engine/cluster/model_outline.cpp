#include "cluster/model_outline.h"

#include <algorithm>

namespace plumb {
namespace {

bool can_be_folded(const TensorSpec& spec, const Hadamard& transform) {
  return spec.kind == TensorKind::matrix && !spec.is_per_head &&
         transform.signs.size() == spec.columns &&
         (transform.order.is_none() || spec.key.role == Role::delta_output);
}

}  // namespace

ModelOutline outline_of(const Model& model) {
  ModelOutline outline{model.config};
  std::map<const Hadamard*, uint32_t> indices;
  for (const TensorSpec& spec : tensor_specs(model.config)) {
    const Tensor* tensor = model.find(spec.key);
    std::optional<TensorOutline>& own = outline.tensors.emplace_back();
    if (tensor == nullptr) continue;
    own = {tensor->type->id, tensor->scale_columns};
    if (!tensor->transform) continue;
    const auto [place, is_new] =
        indices.emplace(tensor->transform.get(), static_cast<uint32_t>(indices.size()));
    if (is_new) outline.transforms.push_back(*tensor->transform);
    own->transform = place->second;
  }
  return outline;
}

std::optional<Model> model_from_outline(const ModelOutline& outline) {
  if (!is_sound(outline.config) || !std::ranges::all_of(outline.transforms, &Hadamard::is_sound))
    return std::nullopt;
  std::vector<std::shared_ptr<const Hadamard>> transforms;
  transforms.reserve(outline.transforms.size());
  for (const Hadamard& each : outline.transforms)
    transforms.push_back(std::make_shared<Hadamard>(each));
  Model model{.config = outline.config};
  const std::vector<TensorSpec> specs = tensor_specs(model.config);
  if (specs.size() != outline.tensors.size()) return std::nullopt;
  for (size_t i = 0; i < specs.size(); ++i) {
    const TensorSpec& spec = specs[i];
    const std::optional<TensorOutline>& own = outline.tensors[i];
    if (!own && !spec.required) continue;
    const TensorType* type = own ? find_tensor_type(own->type) : nullptr;
    if (type == nullptr || !type->runnable() || spec.columns % type->block_elements != 0) {
      return std::nullopt;
    }
    Tensor& tensor = model.tensors[spec.key];
    tensor = {.type = type,
              .columns = spec.columns,
              .rows = spec.rows,
              .scale_columns = own->scale_columns};
    if (!tensor.has_runnable_scales()) return std::nullopt;
    if (!own->transform) continue;
    if (*own->transform >= transforms.size()) return std::nullopt;
    tensor.transform = transforms[*own->transform];
    if (!can_be_folded(spec, *tensor.transform)) return std::nullopt;
  }
  return model;
}

}  // namespace plumb
