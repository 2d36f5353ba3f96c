#include "model/tensor_spec.h"

#include <fmt/core.h>

namespace plumb {

std::string layer_prefix(uint64_t layer, Dialect dialect) {
  return fmt::format("{}.{}.", dialect == Dialect::gguf ? "blk" : "model.layers", layer);
}

std::string TensorSpec::name_with(std::string_view pattern, Dialect dialect) const {
  const bool is_bias = key.part == Part::bias;
  // A bare parameter, such as a stack of experts, is no module that could own a bias.
  const char* bias_suffix = pattern.ends_with(".weight") ? ".bias" : "_bias";
  if (is_bias) pattern = pattern.substr(0, pattern.rfind(".weight"));
  return (in_layer && !in(dialect).is_bare ? layer_prefix(key.layer, dialect) : "") +
         fmt::format(fmt::runtime(pattern), key.expert) + (is_bias ? bias_suffix : "");
}

std::vector<uint64_t> TensorSpec::sizes(Dialect dialect) const {
  if (kind == TensorKind::filter && dialect == Dialect::hugging_face) return {columns, 1, rows};
  std::vector<uint64_t> all = {columns * rows};
  if (is_matrix() || kind >= TensorKind::filter) all = {columns, rows};
  if (const uint64_t last = in(dialect).last_axis; last != 0) {
    all.back() /= last;
    all.push_back(last);
  }
  return all;
}

}  // namespace plumb
