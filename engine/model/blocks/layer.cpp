#include "model/blocks/layer.h"

namespace plumb {
namespace {

constexpr BlockSpec::Names mixer_norm = {"attn_norm.weight", "input_layernorm.weight"};

}  // namespace

Status LayerConfig::check(std::string_view file) const {
  const auto check_block = [&](const auto& config) { return config.check(file); };
  TRY(std::visit(check_block, mixer));
  return std::visit(check_block, ffn);
}

std::array<BlockSpec, 2> LayerConfig::declare(uint64_t layer, uint64_t d_model) const {
  BlockSpec first{layer, d_model};
  BlockSpec second{layer, d_model};
  first.norm(Role::attention_norm, mixer_norm, d_model);
  second.norm(Role::ffn_norm, {"ffn_norm.weight", "post_attention_layernorm.weight"}, d_model);
  std::visit([&](const auto& config) { config.declare(first); }, mixer);
  std::visit([&](const auto& config) { config.declare(second); }, ffn);
  if (post_norms) {
    first.norm(Role::post_attention_norm,
               {"post_attention_norm.weight", "post_attention_layernorm.weight"}, d_model);
    second.tensors.front().hugging_face.name = "pre_feedforward_layernorm.weight";
    second.norm(Role::post_ffn_norm, {"post_ffw_norm.weight", "post_feedforward_layernorm.weight"},
                d_model);
  }
  return {std::move(first), std::move(second)};
}

std::string first_tensor_of(uint64_t layer, Dialect dialect) {
  return layer_prefix(layer, dialect) +
         std::string(dialect == Dialect::gguf ? mixer_norm.gguf : mixer_norm.hugging_face);
}

}  // namespace plumb
