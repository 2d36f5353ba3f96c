#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "model/fusion.h"
#include "model/hyperparameters.h"
#include "model/settings.h"

namespace plumb {

class TensorBinder;

// A `model_type` of config.json.
struct ModelType {
  std::string_view name;
  // What transformers assumes for absent keys, as JSON. Keys for windows, experts and the like are
  // read only if they are named here, since transformers ignores them for other types.
  std::string_view defaults;
  // For Settings::rename(): a common key, and this type's name for it.
  std::vector<std::pair<std::string_view, std::string_view>> renamed_keys = {};
  // If two architectures have this type: whether a config is of this one.
  bool (*applies)(const Settings& settings) = nullptr;
};

// Other names than its block gives a tensor. An empty one stays.
struct RenamedTensor {
  Role role;
  std::string_view gguf;
  std::string_view hugging_face;
};

// How an architecture's layers and files differ from a plain Llama's. They are in families/.
struct Architecture {
  std::string_view name;  // GGUF's.
  std::vector<ModelType> model_types;

  AttentionConfig attention = {};  // Its options; the sizes come from the file.
  enum class Recurrent : uint8_t { delta_net, mamba, short_conv } recurrent = Recurrent::delta_net;
  enum class Mixture : uint8_t { never, may, always } experts = Mixture::never;
  Activation activation = Activation::silu;
  bool post_norms = false;
  bool scales_embedding = false;  // By sqrt(d_model).
  bool may_rotate_in_part = false;
  // If not 0, every nth layer has full attention, and the others slide.
  uint64_t global_layer_period = 0;
  bool has_sliding_rope = false;
  // GGUF readers divide attention scores by the square root of this. Null means the head size.
  uint64_t (*gguf_score_width)(const Hyperparameters& keys) = nullptr;

  bool interleaves_rope_rows = false;  // In GGUF, as llama.cpp's converter does to Llama's q and k.
  std::vector<RenamedTensor> renamed_tensors = {};
  // Says what a format's converter does to a tensor.
  void (*store)(TensorSpec& spec, const ModelConfig& config) = nullptr;
  std::vector<Fusion> fusions = {};

  // For keys of its own. Reading comes before the common keys, and may restate those; it also
  // discards the tensors that a pass skips.
  Status (*read_keys)(Settings& settings, TensorBinder& binder, Hyperparameters& keys) = nullptr;
  // For those that depend on the common keys.
  Status (*read_last_keys)(const Settings& settings, Hyperparameters& keys) = nullptr;
  void (*write_keys)(const Hyperparameters& keys, const SettingsWriter& set) = nullptr;
  // What the fields above cannot say.
  void (*adapt)(const Hyperparameters& keys, ModelConfig& config) = nullptr;

  ModelConfig configure(const Hyperparameters& keys) const;
  // `specs` of `config`, as this architecture's files store them.
  std::vector<TensorSpec> stored(std::vector<TensorSpec> specs, const ModelConfig& config) const;
  // The name of a tensor that every layer has.
  std::string first_tensor_of(uint64_t layer, Dialect dialect) const;
};

// What the files in families/ define.
using Family = std::vector<Architecture>;

std::span<const Architecture> architectures();
const Architecture* find_architecture(std::string_view name, Dialect dialect);
Finding unknown_architecture(std::string_view name, std::string_view file);

// Fails if `key` names another activation than the architecture has.
Status check_activation(const Settings& settings, std::string_view key,
                        const Architecture& architecture);

}  // namespace plumb
