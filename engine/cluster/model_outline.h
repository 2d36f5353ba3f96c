#pragma once

#include "model/model.h"

namespace plumb {

// All that a worker has to know of a model but its weights. The sizes of the tensors follow from
// the config, so they cannot contradict it.
struct ModelOutline {
  ModelConfig config;
  std::vector<std::optional<uint32_t>> types;  // For each of tensor_specs().
};

ModelOutline outline_of(const Model& model);

// Nothing unless the outline is that of a model within the limits. Its tensors have no sources.
std::optional<Model> model_from_outline(const ModelOutline& outline);

void fields(auto& io, ModelOutline& m) { io(m.config, m.types); }

}  // namespace plumb
