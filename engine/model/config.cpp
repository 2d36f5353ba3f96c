#include "model/config.h"

#include <cmath>

#include "base/limits.h"

namespace plumb {

std::vector<bool> sliding_pattern(uint64_t layers, uint64_t period) {
  std::vector<bool> sliding(layers);
  for (uint64_t i = 0; i < layers; ++i) sliding[i] = period == 0 || (i + 1) % period != 0;
  return sliding;
}

float inverse_root(double value) { return 1 / std::sqrt(static_cast<float>(value)); }

float ModelConfig::score_scale() const {
  return own_score_scale.value_or(inverse_root(static_cast<double>(head_size)));
}

Status check_config(const ModelConfig& config, std::string_view file) {
  const Evidence evidence = {{"file", file},
                             {"heads", config.heads},
                             {"kv_heads", config.kv_heads},
                             {"head_size", config.head_size}};
  if (config.heads % config.kv_heads != 0) {
    return failure(Code::bad_metadata, "the head count is not a multiple of the KV head count",
                   evidence);
  }
  if (config.head_size == 0 || config.head_size % 2 != 0) {
    return failure(Code::bad_metadata, "the head size is not a positive even number", evidence);
  }
  if (config.query_width() > limits::width) {
    return failure(Code::limit_exceeded, "the heads together are wider than the limit", evidence);
  }
  const Experts& experts = config.experts;
  const Evidence of_experts = {{"file", file},
                               {"experts", experts.count},
                               {"used_experts", experts.used},
                               {"layers", config.layers}};
  if (experts.count != 0 && (experts.used == 0 || experts.used > experts.count)) {
    return failure(Code::bad_metadata, "the experts per token are not from 1 to the expert count",
                   of_experts);
  }
  if (experts.count * config.layers > limits::experts ||
      experts.used * config.d_ffn > limits::width) {
    return failure(Code::limit_exceeded, "the model has more experts than the limit", of_experts);
  }
  return {};
}

}  // namespace plumb
