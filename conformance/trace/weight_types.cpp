#include "conformance/trace/weight_types.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "platform/process.h"

namespace plumb {
namespace {

constexpr std::array float_types = {TypeId::bf16, TypeId::f16, TypeId::f32};  // Narrowest first.

// The first activation that these weights change.
TapPoint point_made_by(Role role, bool is_mamba) {
  switch (role) {
    case Role::embedding: return TapPoint::embedding;
    case Role::attention_norm: return TapPoint::attention_norm;
    case Role::query: return TapPoint::q;
    case Role::key: return TapPoint::k;
    case Role::value: return TapPoint::v;
    case Role::query_norm: return TapPoint::q_norm;
    case Role::key_norm: return TapPoint::k_norm;
    case Role::delta_query:
    case Role::delta_key:
    case Role::delta_value:
    case Role::query_filter:
    case Role::key_filter:
    case Role::value_filter: return TapPoint::delta_conv;
    case Role::in_z:
    case Role::in_x:
    case Role::in_b:
    case Role::in_c:
    case Role::in_step:
    case Role::x_filter:
    case Role::b_filter:
    case Role::c_filter:
    case Role::skip:
    case Role::decay_rate:
    case Role::decay_bias: return is_mamba ? TapPoint::scan : TapPoint::attention;
    case Role::sinks:
    case Role::query_down:
    case Role::query_down_norm:
    case Role::kv_down:
    case Role::kv_norm:
    case Role::key_up:
    case Role::value_up:
    case Role::group_norm:
    case Role::attention_gate:
    case Role::delta_gate:
    case Role::delta_beta:
    case Role::delta_alpha:
    case Role::delta_norm: return TapPoint::attention;
    case Role::attention_output:
    case Role::delta_output:
    case Role::out_projection:
    case Role::post_attention_norm: return TapPoint::attention_residual;
    case Role::ffn_norm: return TapPoint::ffn_norm;
    case Role::gate:
    case Role::up: return TapPoint::ffn_hidden;
    case Role::output_norm: return TapPoint::output_norm;
    case Role::output: return TapPoint::logits;
    default: return TapPoint::ffn_residual;
  }
}

// An index into `float_types`, by the mantissa bits that a sample of the values uses.
Result<size_t> narrowest_float_type(const Tensor& tensor) {
  constexpr uint64_t sampled_values = 256;
  const uint64_t rows = std::min(tensor.rows, divide_up(sampled_values, tensor.columns));
  const uint64_t first = (tensor.rows - rows) / 2;
  uint32_t used = 0;
  for (const float value : TRY(tensor.read_floats({first, first + rows})))
    used |= std::bit_cast<uint32_t>(value);
  if ((used & 0xFFFF) == 0) return size_t{0};
  return size_t{(used & 0x1FFF) == 0 ? 1U : 2U};
}

// Norms and biases are often stored in a wider type than matrices, so they are grouped apart.
std::pair<uint32_t, bool> float_group_of(const Tensor& tensor) {
  return {tensor.type->id, tensor.rows == 1 || tensor.columns == 1};
}

// The relative RMS difference of the two embeddings if it looks like rounding, and otherwise 0.
Result<double> rounding_in_embeddings(const Trace& first, const Trace& second) {
  const auto one = first.tensors.find({TapPoint::embedding});
  const auto other = second.tensors.find({TapPoint::embedding});
  if (one == first.tensors.end() || other == second.tensors.end() ||
      one->second.sizes[0] != other->second.sizes[0])
    return 0.0;
  double squares = 0;  // Of the mean of the two.
  double differences = 0;
  double along = 0;  // The part of the difference that a scale would explain.
  for (uint64_t position = 0; position < std::min(first.tokens.size(), second.tokens.size());
       ++position) {
    TRY(check_interrupt());
    const std::vector<float> a = TRY(traced_row(one->second, position));
    const std::vector<float> b = TRY(traced_row(other->second, position));
    for (size_t i = 0; i < a.size(); ++i) {
      const double mean = (double{a[i]} + b[i]) / 2;
      const double difference = double{a[i]} - b[i];
      squares += mean * mean;
      differences += difference * difference;
      along += mean * difference;
    }
  }
  // Rounding is unrelated to the values, unlike a wrong scale. This is false for NaN too.
  const bool is_rounding = along * along < squares * differences / 2;
  return is_rounding ? std::sqrt(differences / squares) : 0;
}

// For a trace that does not state its types. Its embedding activations are rows of weights, and so
// show how those were rounded.
Result<WeightTypes> types_shown_by_embeddings(const Trace& first, const Trace& second) {
  const double error = TRY(rounding_in_embeddings(first, second));
  if (error < rounding_error_of(tensor_type(TypeId::f16)) / 4) return WeightTypes();
  const auto explains = [&](const TensorType& type) {
    return error <= 2 * rounding_error_of(type);
  };
  const WeightTypes& stated =
      first.maker.weights.empty() ? second.maker.weights : first.maker.weights;
  const auto own = stated.find({TapPoint::embedding});
  if (own != stated.end() && own->second->quantized() && explains(*own->second)) return stated;
  for (const TypeId id : {TypeId::f16, TypeId::bf16, TypeId::q8_0}) {
    if (explains(tensor_type(id))) return WeightTypes{{{TapPoint::embedding}, &tensor_type(id)}};
  }
  return WeightTypes();
}

}  // namespace

Result<WeightTypes> unshared_weight_types(const Trace& first, const Trace& second) {
  if (first.maker.weights.empty() || second.maker.weights.empty())
    return types_shown_by_embeddings(first, second);
  WeightTypes unshared;
  for (const auto& [point, type] : first.maker.weights) {
    const auto other = second.maker.weights.find(point);
    if (other == second.maker.weights.end() || other->second == type) continue;
    unshared[point] =
        rounding_error_of(*type) > rounding_error_of(*other->second) ? type : other->second;
  }
  return unshared;
}

Result<WeightTypes> weight_types_of(const Model& model) {
  // The majority decides for its group, so that one faulty tensor is not taken for rounding.
  std::map<std::pair<uint32_t, bool>, std::array<size_t, float_types.size()>> votes;
  for (const auto& [key, tensor] : model.tensors) {
    if (tensor.type->quantized() || key.expert != 0) continue;
    ++votes[float_group_of(tensor)][TRY(narrowest_float_type(tensor))];
  }
  WeightTypes types;
  for (const auto& [key, tensor] : model.tensors) {
    const TensorType* type = tensor.type;
    if (const auto group = votes.find(float_group_of(tensor)); group != votes.end()) {
      const auto& counts = group->second;
      type = &tensor_type(float_types[std::ranges::max_element(counts) - counts.begin()]);
    }
    const bool is_mamba = model.config.layers[key.layer].block<MambaConfig>() != nullptr;
    const TensorType*& coarsest = types[{point_made_by(key.role, is_mamba), key.layer}];
    if (coarsest == nullptr || rounding_error_of(*type) > rounding_error_of(*coarsest))
      coarsest = type;
  }
  types.try_emplace({TapPoint::logits}, types[{TapPoint::embedding}]);  // If the two are tied.
  return types;
}

double rounding_error_of(const TensorType& type) {
  // Each bit of a weight halves it; Q8_0's 8.5 bits give 0.0055, and Q4_0's 4.5 give 0.09.
  if (type.quantized()) return std::exp2(1 - 8.0 * type.block_bytes / type.block_elements);
  if (&type == &tensor_type(TypeId::f32)) return 0;
  return &type == &tensor_type(TypeId::f16) ? 2.1e-4 : 1.7e-3;
}

}  // namespace plumb
