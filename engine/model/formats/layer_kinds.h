#pragma once

#include "model/binding.h"

// Which layers of a hybrid model are recurrent, in each way that files say so.
namespace plumb {

// How a family's files tell of a recurrent layer.
struct RecurrentNames {
  std::string_view gguf;  // These two begin the names of its tensors.
  std::string_view hugging_face;
  std::string_view layer_type;
  bool has_interval = false;  // Without a list, every nth layer has attention.
};

// The tensors show each layer's kind. If the key says otherwise, that is one finding.
Result<std::vector<bool>> read_layer_kinds(Settings& settings, const TensorBinder& binder,
                                           uint64_t layers, const RecurrentNames& names);
// As an interval, or a list of flags.
void write_layer_kinds(const std::vector<bool>& recurrent, const SettingsWriter& set);
// As the KV heads of each layer, with 0 for one without attention.
void write_kv_heads_by_layer(const Hyperparameters& keys, const SettingsWriter& set);

}  // namespace plumb
