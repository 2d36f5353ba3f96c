#include "conformance/replay/arithmetic.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/random.h"

namespace plumb {
namespace {

// Flash attention may accumulate V in f16, and so round once per position, by up to 2^-11 of the
// running sum. The error is 1.5e-4 of the result times the square root of the number of positions.
// Near 2^11 positions it grows faster, since small terms are lost whole.
void add_noise_of_sums(const Tapped& attention) {
  for (size_t token = 0; token < attention.positions.size(); ++token) {
    const uint64_t position = attention.positions[token];
    const auto terms = static_cast<double>(position);
    const double spread = 1.5e-4 * std::sqrt(12 * terms) * (1 + terms / 1024);
    uint64_t index = position * attention.width;
    for (float& value : attention.row(token)) {
      value *= static_cast<float>(1 + spread * (random_fraction(attention.layer, index++) - 0.5));
    }
  }
}

}  // namespace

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
    if (format == FloatFormat::f16 && tapped.point == TapPoint::attention)
      add_noise_of_sums(tapped);
    round_to(format, tapped.values);
    return {};
  }};
}

Variation shaking_routers(const Arithmetic& arithmetic, uint64_t seed) {
  constexpr double by_format[] = {1e-6, 1e-3, 8e-3};  // Relative RMS, after a few layers.
  const double error =
      arithmetic.eight_bits ? 1e-2 : by_format[static_cast<size_t>(arithmetic.floats)];
  return {.tap = [seed, spread = error * std::sqrt(12.0)](const Tapped& tapped) -> Status {
    if (tapped.point != TapPoint::attention_residual) return {};
    const uint64_t stream = random_bits(seed, tapped.layer);
    for (size_t token = 0; token < tapped.positions.size(); ++token) {
      uint64_t index = tapped.positions[token] * tapped.width;
      for (float& value : tapped.row(token))
        value *= static_cast<float>(1 + spread * (random_fraction(stream, index++) - 0.5));
    }
    return {};
  }};
}

}  // namespace plumb
