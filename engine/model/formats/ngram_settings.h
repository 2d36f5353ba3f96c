#pragma once

#include "model/binding.h"

// The n-gram embedding's keys. A checkpoint keeps the hash's constants as tensors, and the table in
// shards.
namespace plumb {

// `keys.ssm.layers` is already read.
Status read_ngrams(const Settings& settings, TensorBinder& binder, Hyperparameters& keys);
void write_ngrams(const Hyperparameters& keys, const SettingsWriter& set);

}  // namespace plumb
