#include "conformance/cases/state/kept_state.h"

#include <algorithm>

#include "diagnose/model_traits.h"
#include "load/check.h"

namespace plumb {
namespace {

bool is_of_a_recurrent_layer(const StoredTensor& tensor) {
  constexpr std::string_view signs[] = {".ssm_",         ".time_mix", ".shortconv.",  ".A_log",
                                        ".linear_attn.", ".mamba.",   ".conv.in_proj"};
  return std::ranges::any_of(
      signs, [&](std::string_view sign) { return tensor.name.find(sign) != std::string::npos; });
}

uint64_t window_in(const Json& config) {
  for (const char* key : {"thinker_config", "text_config", "llm_config", "language_config"}) {
    if (config[key].is_object()) return window_in(config[key]);
  }
  if (config["use_sliding_window"].boolean() == false) return 0;
  return std::max(config["sliding_window"].count().value_or(0),
                  config["attention_chunk_size"].count().value_or(0));
}

}  // namespace

KeptState kept_state_of(const ModelFiles& files, const Model* model) {
  if (model != nullptr) {
    const ModelNeeds needs(model->config);
    return {needs.window, needs.state_floats != 0};
  }
  const InspectedModel inspected = inspect_model(files);
  KeptState state{window_in(inspected.config),
                  std::ranges::any_of(inspected.tensors, is_of_a_recurrent_layer)};
  if (inspected.gguf != nullptr) {
    const std::string architecture(architecture_name(*inspected.gguf));
    state.window = gguf_count(inspected, architecture + ".attention.sliding_window").value_or(0);
  }
  return state;
}

}  // namespace plumb
