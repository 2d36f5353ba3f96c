#include <algorithm>
#include <cmath>

#include "quant/codings.h"
#include "quant/half.h"

namespace plumb::codings {
namespace {

void widen_f32(const std::byte* items, std::span<float> out) {
  std::copy_n(items, out.size_bytes(), std::as_writable_bytes(out).data());
}

bool encode_f32(std::span<const float> values, std::byte* out) {
  std::copy_n(std::as_bytes(values).data(), values.size_bytes(), out);
  return std::all_of(values.begin(), values.end(), [](float x) { return std::isfinite(x); });
}

template <float (*Widen)(uint16_t)>
void widen_halves(const std::byte* items, std::span<float> out) {
  for (size_t i = 0; i < out.size(); ++i) out[i] = Widen(load_u16(items + 2 * i));
}

template <uint16_t (*Narrow)(float), uint16_t ExponentBits>
bool encode_halves(std::span<const float> values, std::byte* out) {
  bool finite = true;
  for (size_t i = 0; i < values.size(); ++i) {
    const uint16_t half = Narrow(values[i]);
    store_u16(out + 2 * i, half);
    finite &= (half & ExponentBits) != ExponentBits;
  }
  return finite;
}

void widen_e4m3(const std::byte* items, std::span<float> out) {
  std::transform(items, items + out.size(), out.begin(), from_e4m3);
}

}  // namespace

const Coding f32{.widen = widen_f32, .encode = encode_f32, .file_type = 0};
const Coding f16{
    .widen = widen_halves<from_f16>, .encode = encode_halves<to_f16, 0x7C00>, .file_type = 1};
const Coding bf16{
    .widen = widen_halves<from_bf16>, .encode = encode_halves<to_bf16, 0x7F80>, .file_type = 32};
// It has no encoder, since weights are too small for it unless they get a scale.
const Coding f8_e4m3{.widen = widen_e4m3, .file_type = 42};

}  // namespace plumb::codings
