#pragma once

#include "model/binding.h"
#include "model/model.h"

// How each dialect spells a model's ropes. The readers fill keys.rope, keys.unrotated and,
// where the architecture has one, keys.window.rope.
namespace plumb {

Status read_gguf_ropes(const Settings& settings, TensorBinder& binder,
                       const Architecture& architecture, Hyperparameters& keys);
void discard_gguf_rope_tensors(TensorBinder& binder);
Status read_hugging_face_ropes(const Settings& settings, const Architecture& architecture,
                               Hyperparameters& keys);
void write_gguf_ropes(const Hyperparameters& keys, const SettingsWriter& set);

// The lists of divisors that GGUF keeps as tensors, by their names there.
std::vector<std::pair<std::string, std::span<const float>>> gguf_rope_tensors(const Rope& rope);

}  // namespace plumb
