#pragma once

#include "model/binding.h"
#include "model/model.h"

// How each dialect spells a model's ropes. The readers fill config.rope, config.unrotated and,
// where the architecture has one, config.window.rope.
namespace plumb {

Status read_gguf_ropes(const Settings& settings, TensorBinder& binder, Model& model);
void discard_gguf_rope_tensors(TensorBinder& binder);
Status read_hugging_face_ropes(const Settings& settings, Model& model);
void write_gguf_ropes(const Model& model, Metadata& metadata);

// The lists of divisors that GGUF keeps as tensors, by their names there.
std::vector<std::pair<std::string, std::span<const float>>> gguf_rope_tensors(const Rope& rope);

}  // namespace plumb
