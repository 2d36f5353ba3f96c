#pragma once

#include "model/architecture.h"

// Which layers have a sliding window, and how wide it is.
namespace plumb {

Result<Window> gguf_window(const Settings& settings, const Architecture& architecture,
                           uint64_t layers);
// transformers obeys `layer_types` only for some model types.
Result<Window> hugging_face_window(const Settings& settings, const Architecture& architecture,
                                   uint64_t layers, bool obeys_list);
void write_window(const Hyperparameters& keys, uint64_t usual_period, const SettingsWriter& set);

// As `layer_types` lists them.
Json sliding_layer_types(const std::vector<bool>& sliding);

}  // namespace plumb
