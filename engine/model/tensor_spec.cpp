#include "model/tensor_spec.h"

#include <fmt/core.h>

namespace plumb {

std::string layer_prefix(uint64_t layer, Dialect dialect) {
  return fmt::format("{}.{}.", dialect == Dialect::gguf ? "blk" : "model.layers", layer);
}

std::string TensorSpec::name_with(std::string_view pattern, Dialect dialect) const {
  const bool is_bias = key.part == Part::bias;
  if (is_bias) pattern = pattern.substr(0, pattern.rfind(".weight"));
  return (in_layer ? layer_prefix(key.layer, dialect) : "") +
         fmt::format(fmt::runtime(pattern), key.expert) + (is_bias ? ".bias" : "");
}

std::vector<uint64_t> TensorSpec::sizes(Dialect dialect) const {
  if (kind == TensorKind::filter && dialect == Dialect::hugging_face) return {columns, 1, rows};
  if (is_matrix() || kind == TensorKind::filter) return {columns, rows};
  return {columns * rows};
}

}  // namespace plumb
