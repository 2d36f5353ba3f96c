#pragma once

#include "model/model.h"

namespace plumb {

struct TensorOutline {
  uint32_t type = 0;
  uint64_t scale_columns = 0;
  std::optional<uint32_t> transform = {};  // An index into the model's.
};

// All that a worker has to know of a model but its weights. The sizes of the tensors follow from
// the config, so they cannot contradict it.
struct ModelOutline {
  ModelConfig config;
  std::vector<std::optional<TensorOutline>> tensors;  // For each of tensor_specs().
  std::vector<Hadamard> transforms;
};

ModelOutline outline_of(const Model& model);

// Nothing unless the outline is that of a model within the limits. Its tensors have no sources.
std::optional<Model> model_from_outline(const ModelOutline& outline);

void fields(auto& io, TensorOutline& t) { io(t.type, t.scale_columns, t.transform); }
void fields(auto& io, ModelOutline& m) { io(m.config, m.tensors, m.transforms); }

}  // namespace plumb
