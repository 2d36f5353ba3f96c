#pragma once

#include <optional>
#include <string>

#include "conformance/replay/replay.h"

namespace plumb {

// What a sound engine may round its activations to.
enum class FloatFormat : uint8_t { f32, f16, bf16 };

struct Arithmetic {
  FloatFormat floats = FloatFormat::f16;
  bool eight_bits = false;  // The inputs of quantized matrices too.

  std::string name() const;  // "f32", "f16" or "bf16", perhaps with "+8-bit".
  static std::optional<Arithmetic> named(std::string_view name);
};

// What engines usually do with weights of these types. Stated f32 rules out 8 bits as well.
Arithmetic arithmetic_for(std::span<const TensorType* const> weights,
                          std::optional<FloatFormat> stated);
Arithmetic arithmetic_for(const Model& model, std::optional<FloatFormat> stated);

// To the precision of the format, whatever the range.
void round_to(FloatFormat format, std::span<float> values);

// Rounds every activation.
Variation rounding_to(FloatFormat format);

// Moves what each router reads by about as much as that arithmetic does, another way for each seed.
Variation shaking_routers(const Arithmetic& arithmetic, uint64_t seed);

}  // namespace plumb
