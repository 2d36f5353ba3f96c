#include "compute/rounded_blocks.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "compute/cpu/constants.h"

namespace plumb {

void round_blocks(std::span<const float> values, size_t block, std::byte* out) {
  for (const float* x = values.data(); x != values.data() + values.size(); x += block) {
    int32_t peak_bits = 0;
    for (size_t i = 0; i < block; ++i) {
      peak_bits = std::max(peak_bits, std::bit_cast<int32_t>(x[i]) & cpu::magnitude_bits);
    }
    const auto peak = std::bit_cast<float>(peak_bits);
    std::memcpy(out, &peak, sizeof(peak));
    auto* codes = reinterpret_cast<int8_t*>(out + sizeof(peak));
    out += sizeof(peak) + block;
    if (peak_bits >= cpu::infinity_bits || peak < cpu::smallest_quantized) {
      std::fill_n(codes, block, 0);
      continue;
    }
    const float inverse = 127 / peak;
    for (size_t i = 0; i < block; ++i) {
      codes[i] = static_cast<int8_t>(std::bit_cast<int32_t>(x[i] * inverse + cpu::rounding_shift));
    }
  }
}

// A code of 127 gives the peak exactly, and so the same scale. A peak that is not finite gives NaN.
void widen_blocks(const std::byte* rounded, size_t block, std::span<float> values) {
  for (float* x = values.data(); x != values.data() + values.size(); x += block) {
    float peak = 0;
    std::memcpy(&peak, rounded, sizeof(peak));
    const auto* codes = reinterpret_cast<const int8_t*>(rounded + sizeof(peak));
    rounded += sizeof(peak) + block;
    for (size_t i = 0; i < block; ++i) x[i] = static_cast<float>(codes[i]) / 127 * peak;
  }
}

}  // namespace plumb
