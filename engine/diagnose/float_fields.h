#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "formats/stored_tensor.h"

// The floats in a tensor's bytes: every value of a float type, or the scales of a quantized one.
// Only the top 8 or 16 bits of each are read. Without the sign they order as magnitudes do, and
// the non-finite values come last, so one integer maximum screens a whole stretch.
namespace plumb {

enum class FloatEncoding : uint8_t { f16, bf16, f32, f64, e4m3, e5m2, e8m0, iq1_m };

struct FloatFields {
  FloatEncoding format = FloatEncoding::f16;
  uint64_t stride = 0;  // The bytes of a unit: one value, one block, or one row.
  uint32_t offset = 0;  // Of the first float in a unit.
  uint32_t count = 1;   // Floats side by side in a unit.
  bool scales = false;
  bool big_endian = false;

  uint16_t first_non_finite() const;
  double value_of(uint16_t bits) const;

  uint16_t magnitude(const std::byte* unit) const;  // The largest of the unit's floats.
  uint16_t largest_magnitude(std::span<const std::byte> units) const;

  // True only if all are less than 2. Quicker than the maximum, and nearly always true of scales.
  bool are_small_scales(std::span<const std::byte> units) const;
};

// Nothing for integers, and for types whose scales we cannot place.
std::optional<FloatFields> float_fields(const StoredTensor& tensor, bool big_endian);

uint64_t row_count(const StoredTensor& tensor);

}  // namespace plumb
