#pragma once

#include "model/architecture.h"

// The counts and the norm's epsilon, which both dialects give alike. Not the vocabulary, the rope
// or the window.
namespace plumb {

// For a family's own reader, which comes first.
Result<uint64_t> read_layer_count(const Settings& settings);

Status read_sizes(const Settings& settings, bool may_have_experts, Hyperparameters& keys);
void write_sizes(const Hyperparameters& keys, const SettingsWriter& set);

}  // namespace plumb
