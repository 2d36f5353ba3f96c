#pragma once

#include "model/binding.h"

// The sizes of recurrent layers. A config's keys have Qwen3.5's names, or are renamed to those.
namespace plumb {

// `ssm.layers` is already read.
Status read_ssm_sizes(const Settings& settings, const TensorBinder& binder, SsmSizes& ssm);
// Also what else Mamba-2 has keys for.
Status read_mamba_sizes(const Settings& settings, const TensorBinder& binder, SsmSizes& ssm);
void write_ssm_sizes(const SsmSizes& ssm, const SettingsWriter& set);

}  // namespace plumb
