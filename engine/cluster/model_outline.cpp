#include "cluster/model_outline.h"

#include <algorithm>
#include <cmath>

#include "base/limits.h"

namespace plumb {
namespace {

bool is_positive(float value) { return std::isfinite(value) && value > 0; }

// The same bounds as for a model file. Beyond them, angles are too large to reduce modulo 2 pi.
bool is_sound_divisor(float value) { return std::isfinite(value) && value >= 1e-3F; }
bool is_sound_base(float value) { return std::isfinite(value) && value >= 1; }

bool is_sound_rope(const Rope& rope, uint64_t pairs) {
  const auto fits = [&](const std::vector<float>& divisors) {
    return (divisors.empty() || divisors.size() == pairs) &&
           std::ranges::all_of(divisors, is_sound_divisor);
  };
  return fits(rope.divisors) && fits(rope.long_divisors) && is_sound_base(rope.base) &&
         is_sound_divisor(rope.factor) &&
         (!rope.yarn || (rope.original_context != 0 && is_positive(rope.beta_fast) &&
                         is_positive(rope.beta_slow)));
}

bool is_sound_config(const ModelConfig& config, const Architecture& architecture) {
  const std::pair<uint64_t, uint64_t> counts[] = {
      {config.d_model, limits::width},        {config.d_ffn, limits::width},
      {config.layers, limits::layers},        {config.heads, limits::width},
      {config.kv_heads, limits::width},       {config.head_size, limits::width},
      {config.vocabulary, limits::vocabulary}};
  for (const auto& [count, limit] : counts) {
    if (count == 0 || count > limit) return false;
  }
  const Experts& experts = config.experts;
  if (experts.count > limits::experts || experts.used > experts.count) return false;
  if (experts.count != 0 && architecture.experts == Architecture::Mixture::never) return false;
  const Window& window = config.window;
  return check_config(config, "").ok() && config.unrotated < config.head_size &&
         config.unrotated % 2 == 0 && is_sound_rope(config.rope, config.rope_pairs()) &&
         (!window.rope || is_sound_rope(*window.rope, config.rope_pairs())) &&
         (window.size == 0 || window.sliding.size() == config.layers);
}

}  // namespace

ModelOutline outline_of(const Model& model) {
  ModelOutline outline{std::string(model.architecture->name), model.config};
  for (const TensorSpec& slot : tensor_slots(*model.architecture, model.config)) {
    const Tensor* tensor = model.find(slot.key);
    outline.types.push_back(tensor != nullptr ? std::optional(tensor->type->id) : std::nullopt);
  }
  return outline;
}

std::optional<Model> model_from_outline(const ModelOutline& outline) {
  Model model{find_architecture(outline.architecture, Dialect::gguf), outline.config};
  if (model.architecture == nullptr || !is_sound_config(model.config, *model.architecture)) {
    return std::nullopt;
  }
  const std::vector<TensorSpec> slots = tensor_slots(*model.architecture, model.config);
  if (slots.size() != outline.types.size()) return std::nullopt;
  for (size_t i = 0; i < slots.size(); ++i) {
    const TensorSpec& slot = slots[i];
    const std::optional<uint32_t>& id = outline.types[i];
    if (!id && !slot.required) continue;
    const TensorType* type = id ? find_tensor_type(*id) : nullptr;
    if (type == nullptr || !type->runnable() || slot.columns % type->block_elements != 0) {
      return std::nullopt;
    }
    model.tensors[slot.key] = {.type = type, .columns = slot.columns, .rows = slot.rows};
  }
  return model;
}

}  // namespace plumb
