#pragma once

#include "model/model.h"

namespace plumb {

// All that a worker has to know of a model but its weights. The sizes of the tensors follow from
// the config, so they cannot contradict it.
struct ModelOutline {
  std::string architecture;
  ModelConfig config;
  std::vector<std::optional<uint32_t>> types;  // For each of tensor_slots().
};

ModelOutline outline_of(const Model& model);

// Nothing unless the outline is that of a model within the limits. Its tensors have no sources.
std::optional<Model> model_from_outline(const ModelOutline& outline);

void fields(auto& io, Rope& m) {
  io(m.base, m.divisors, m.long_divisors, m.original_context, m.factor, m.gain, m.yarn, m.beta_fast,
     m.beta_slow, m.truncate);
}
void fields(auto& io, ModelConfig& m) {
  io(m.d_model, m.d_ffn, m.layers, m.heads, m.kv_heads, m.head_size, m.vocabulary, m.context,
     m.norm_epsilon, m.rope, m.unrotated, m.experts.count, m.experts.used, m.experts.renormalize,
     m.window.size, m.window.sliding, m.window.rope, m.own_score_scale, m.logit_cap);
}
void fields(auto& io, ModelOutline& m) { io(m.architecture, m.config, m.types); }

}  // namespace plumb
