#pragma once

#include "model/binding.h"

// Which layers of a hybrid model are recurrent, in each way that files say so.
namespace plumb {

// The tensors show each layer's kind. If the key says otherwise, that is one finding.
Result<std::vector<bool>> read_layer_kinds(Settings& settings, const TensorBinder& binder,
                                           uint64_t layers);
void write_layer_kinds(const std::vector<bool>& recurrent, const SettingsWriter& set);

}  // namespace plumb
