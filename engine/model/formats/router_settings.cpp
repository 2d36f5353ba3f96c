#include "model/formats/router_settings.h"

#include <algorithm>

namespace plumb {
namespace {

constexpr DialectKey scoring_key{"expert_gating_func", "scoring_func"};
constexpr DialectKey groups_key{"expert_group_count", "n_group"};
constexpr DialectKey used_groups_key{"expert_group_used_count", "topk_group"};
constexpr DialectKey weight_scale_key{"expert_weights_scale", "routed_scaling_factor"};
constexpr DialectKey leading_dense_key{"leading_dense_block_count", "first_k_dense_replace"};
constexpr DialectKey shared_count_key{"expert_shared_count", "n_shared_experts"};

struct ScoringName {
  uint32_t gguf;
  std::string_view hugging_face;
};

ScoringName name_of(Scoring scoring) {
  constexpr ScoringName names[] = {{1, "softmax"}, {2, "sigmoid"}, {4, "sqrtsoftplus"}};
  return names[static_cast<size_t>(scoring)];
}

Result<Scoring> read_scoring(const Settings& settings, Scoring usual) {
  const std::string_view key = scoring_key.in(settings);
  const Json given = settings.get(key);
  if (given.is_null() || given.number() == 0 || given.number() == name_of(usual).gguf) return usual;
  if (given.number() == 1) return Scoring::softmax;
  if (given.number() == 2) return Scoring::sigmoid;
  // transformers goes by the model type, and the publisher's own code by this key.
  if (given.text() == name_of(usual).hugging_face) return usual;
  return settings.unsupported(key, "another router than its architecture's");
}

}  // namespace

Status read_routing(const Settings& settings, Scoring usual, Hyperparameters& keys) {
  Routing& routing = keys.routing;
  const auto count = [&](const DialectKey& key) {
    return settings.count_or_zero(key.in(settings), limits::expert_groups);
  };
  routing.scoring = TRY(read_scoring(settings, usual));
  routing.groups = std::max<uint64_t>(1, TRY(count(groups_key)));
  routing.used_groups = TRY(count(used_groups_key));
  if (routing.used_groups == 0 || routing.groups == 1) routing.used_groups = routing.groups;
  routing.weight_scale = TRY(settings.scale(weight_scale_key.in(settings)));
  keys.choice_bias = routing.scoring != Scoring::softmax;
  routing.epsilon = keys.choice_bias ? 1e-20F : 0;
  return {};
}

void write_routing(const Hyperparameters& keys, const SettingsWriter& set) {
  const Routing& routing = keys.routing;
  set(scoring_key.gguf, name_of(routing.scoring).gguf);
  set(groups_key.gguf, routing.groups);
  set(used_groups_key.gguf, routing.used_groups);
  set(weight_scale_key.gguf, routing.weight_scale);
  set("expert_weights_norm", keys.experts.renormalize);
}

Status read_leading_dense_layers(const Settings& settings, uint64_t layers, Hyperparameters& keys) {
  const uint64_t dense =
      TRY(settings.count_or_zero(leading_dense_key.in(settings), limits::layers));
  keys.dense_layers.assign(std::min(dense, layers), true);
  return {};
}

void write_leading_dense_layers(const Hyperparameters& keys, const SettingsWriter& set) {
  const std::vector<bool>& dense = keys.dense_layers;
  set(leading_dense_key.gguf,
      static_cast<uint32_t>(keys.experts.count != 0 ? std::ranges::count(dense, true)
                                                    : keys.layers));
}

Status read_deepseek_mixture(Settings& settings, Scoring usual, uint64_t layers,
                             Hyperparameters& keys) {
  if (settings.dialect() == Dialect::gguf) {
    settings.assume(Json::Object{{"expert_weights_norm", false}});
  } else if (TRY(settings.count("moe_layer_freq", UINT32_MAX, 1)) != 1) {
    return settings.unsupported("moe_layer_freq", "dense layers between those with experts");
  }
  settings.skip({"topk_method", "aux_loss_alpha", "seq_aux", "ep_size"});
  keys.shared_experts = TRY(settings.count_or_zero(shared_count_key.in(settings), limits::experts));
  TRY(read_routing(settings, usual, keys));
  return read_leading_dense_layers(settings, layers, keys);
}

void write_deepseek_mixture(const Hyperparameters& keys, const SettingsWriter& set) {
  write_routing(keys, set);
  write_leading_dense_layers(keys, set);
  set(shared_count_key.gguf, keys.shared_experts);
  set.erase("nextn_predict_layers");
}

}  // namespace plumb
