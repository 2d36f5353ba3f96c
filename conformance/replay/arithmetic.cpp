#include "conformance/replay/arithmetic.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace plumb {

std::string Arithmetic::name() const {
  constexpr const char* names[] = {"f32", "f16", "bf16"};
  return std::string(names[static_cast<size_t>(floats)]) + (eight_bits ? "+8-bit" : "");
}

std::optional<Arithmetic> Arithmetic::named(std::string_view name) {
  for (const FloatFormat floats : {FloatFormat::f32, FloatFormat::f16, FloatFormat::bf16}) {
    for (const Arithmetic each : {Arithmetic{floats, false}, Arithmetic{floats, true}}) {
      if (each.name() == name) return each;
    }
  }
  return std::nullopt;
}

Arithmetic arithmetic_for(std::span<const TensorType* const> weights,
                          std::optional<FloatFormat> stated) {
  const bool in_bf16 = std::ranges::count(weights, &tensor_type(TypeId::bf16)) != 0;
  const FloatFormat floats = stated.value_or(in_bf16 ? FloatFormat::bf16 : FloatFormat::f16);
  return {floats,
          floats != FloatFormat::f32 && std::ranges::any_of(weights, &TensorType::quantized)};
}

Arithmetic arithmetic_for(const Model& model, std::optional<FloatFormat> stated) {
  std::vector<const TensorType*> types;
  types.reserve(model.tensors.size());
  for (const auto& [key, tensor] : model.tensors) types.push_back(tensor.type);
  return arithmetic_for(types, stated);
}

void round_to(FloatFormat format, std::span<float> values) {
  // Another order of summation costs an f32 program about its last four bits.
  constexpr int dropped_bits[] = {4, 13, 16};
  const uint64_t step = uint64_t{1} << dropped_bits[static_cast<size_t>(format)];
  for (float& value : values) {
    if (!std::isfinite(value)) continue;
    const uint64_t bits = (std::bit_cast<uint32_t>(value) + step / 2) & ~(step - 1);
    value = std::bit_cast<float>(static_cast<uint32_t>(bits));
  }
}

Variation rounding_to(FloatFormat format) {
  return {.tap = [format](const Tapped& tapped) -> Status {
    round_to(format, tapped.values);
    return {};
  }};
}

}  // namespace plumb
