#pragma once

#include "model/architecture.h"

// The keys of mixtures in DeepSeek's manner: groups, a scale, shared experts, and dense first
// layers.
namespace plumb {

// `usual` is the scoring of a GGUF file that names none, and that of a config's model type.
Status read_routing(const Settings& settings, Scoring usual, Hyperparameters& keys);
void write_routing(const Hyperparameters& keys, const SettingsWriter& set);

Status read_leading_dense_layers(const Settings& settings, uint64_t layers, Hyperparameters& keys);
void write_leading_dense_layers(const Hyperparameters& keys, const SettingsWriter& set);

// All of the above, and the number of shared experts.
Status read_deepseek_mixture(Settings& settings, Scoring usual, uint64_t layers,
                             Hyperparameters& keys);
void write_deepseek_mixture(const Hyperparameters& keys, const SettingsWriter& set);

}  // namespace plumb
