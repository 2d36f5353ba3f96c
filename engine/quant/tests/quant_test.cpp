// What the bytes of each tensor type mean.

#include <gtest/gtest.h>

#include <cfloat>
#include <cmath>
#include <map>
#include <vector>

#include "base/random.h"
#include "quant/half.h"
#include "quant/tensor_type.h"

namespace plumb {
namespace {

uint32_t crc32_of(std::span<const std::byte> bytes) {
  uint32_t crc = 0xFFFFFFFF;
  for (const std::byte byte : bytes) {
    crc ^= static_cast<uint32_t>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1) * 0xEDB88320;
  }
  return ~crc;
}

TEST(Blocks, DecodeAsGgmlDoes) {
  // The CRC-32 of ggml's output for the block whose byte k is 37k + 11. A new type adds its row.
  const std::map<std::string_view, uint32_t> expected = {
      {"Q4_0", 0xd30caf7a},   {"Q4_1", 0xe43be327},    {"Q5_0", 0x07dbee4f},
      {"Q5_1", 0x5dd1124c},   {"Q8_0", 0xddad72b8},    {"Q2_K", 0x4b4f91c4},
      {"Q3_K", 0x1eb06df7},   {"Q4_K", 0x25fef77b},    {"Q5_K", 0xb9b3caea},
      {"Q6_K", 0xf1cc6e96},   {"IQ4_NL", 0x2515a78e},  {"IQ4_XS", 0x2db74ded},
      {"TQ1_0", 0xb8e2ad90},  {"TQ2_0", 0x2eb0acc3},   {"MXFP4", 0x28a35edd},
      {"Q1_0", 0xf09eab77},   {"Q2_0", 0x7f56da33},    {"IQ2_XXS", 0xb13d0d7b},
      {"IQ2_XS", 0xd8562643}, {"IQ3_XXS", 0xb69125a6}, {"IQ1_S", 0x0af27077},
      {"IQ3_S", 0x069d00ec},  {"IQ2_S", 0x26c67f37},   {"IQ1_M", 0x748950c2},
      {"NVFP4", 0x8c09f383},
  };
  std::map<std::string_view, uint32_t> actual;
  for (const TensorType& type : tensor_types()) {
    if (!type.runnable() || !type.quantized()) continue;
    std::vector<std::byte> block(type.block_bytes);
    for (size_t k = 0; k < block.size(); ++k) block[k] = static_cast<std::byte>(37 * k + 11);
    std::vector<float> values(type.block_elements);
    decode(type, block.data(), values);
    actual[type.name] = crc32_of(std::as_bytes(std::span(values)));
  }
  EXPECT_EQ(actual, expected);
}

// Enough blocks to use every entry of every code book. The sums are of the gguf package's output.
TEST(Blocks, LookUpEveryEntryAsGgmlDoes) {
  const std::map<std::string_view, uint32_t> expected = {
      {"IQ2_XXS", 0x7c9db1e7}, {"IQ2_XS", 0xfbc0c638}, {"IQ3_XXS", 0xcdd7b6ed},
      {"IQ1_S", 0xa605351c},   {"IQ3_S", 0xe8e9fc1e},  {"IQ2_S", 0x02211f4b},
      {"IQ1_M", 0x2f73ac39},
  };
  std::map<std::string_view, uint32_t> actual;
  for (const TensorType& type : tensor_types()) {
    if (!type.runnable() || type.coding->book == nullptr) continue;
    std::vector<std::byte> blocks(1024 * type.block_bytes);
    uint32_t state = 1;
    for (std::byte& byte : blocks) {
      state = state * 1664525 + 1013904223;
      byte = static_cast<std::byte>(state >> 24);
    }
    // Keeps the scales finite.
    for (size_t at = type.name == "IQ1_M" ? 55 : 1; at < blocks.size(); at += type.block_bytes)
      blocks[at] &= std::byte{0xBF};
    std::vector<float> values(1024 * type.block_elements);
    decode(type, blocks.data(), values);
    actual[type.name] = crc32_of(std::as_bytes(std::span(values)));
  }
  EXPECT_EQ(actual, expected);
}

TEST(Blocks, EightBitFloatsAreThoseOfOcp) {
  for (int code = 0; code < 256; ++code) {
    const int exponent = code >> 3 & 15;
    const double magnitude =
        std::ldexp(code % 8 + (exponent != 0 ? 8 : 0), std::max(exponent, 1) - 10);
    const auto stored = static_cast<std::byte>(code);
    float value = 0;
    decode(tensor_type(TypeId::f8_e4m3), &stored, {&value, 1});
    if (code % 128 == 127) {
      EXPECT_TRUE(std::isnan(value));
      continue;
    }
    EXPECT_EQ(std::abs(value), magnitude) << code;
    EXPECT_EQ(std::signbit(value), code >= 128) << code;
  }
}

struct HalfFormat {
  int mantissa_bits;
  float (*widen)(uint16_t);
  uint16_t (*narrow)(float);

  int infinity() const { return 0x7FFF >> mantissa_bits << mantissa_bits; }

  // By the definition, which goes on to give the power of two that infinity stands in for.
  double value(int magnitude) const {
    const int exponent = magnitude >> mantissa_bits;
    const int one = 1 << mantissa_bits;
    const int bias = 0x3FFF >> mantissa_bits;
    return std::ldexp(magnitude % one + (exponent != 0 ? one : 0),
                      std::max(exponent, 1) - bias - mantissa_bits);
  }
};

constexpr HalfFormat half_formats[] = {{10, from_f16, to_f16}, {7, from_bf16, to_bf16}};

TEST(Halves, AllWidenExactlyAndComeBack) {
  for (const HalfFormat& format : half_formats) {
    for (int half = 0; half <= 0xFFFF; ++half) {
      const int magnitude = half & 0x7FFF;
      const float wide = format.widen(half);
      if (magnitude > format.infinity()) {
        ASSERT_TRUE(std::isnan(wide) && std::isnan(format.widen(format.narrow(wide)))) << half;
        continue;
      }
      ASSERT_EQ(std::abs(wide),
                magnitude == format.infinity() ? HUGE_VAL : format.value(magnitude));
      ASSERT_EQ(std::signbit(wide), half != magnitude);
      ASSERT_EQ(format.narrow(wide), half);
    }
  }
}

TEST(Halves, NarrowToNearestWithTiesToEven) {
  for (const HalfFormat& format : half_formats) {
    for (int below = 0; below < format.infinity(); ++below) {
      const auto middle = static_cast<float>((format.value(below) + format.value(below + 1)) / 2);
      ASSERT_EQ(format.narrow(std::nextafter(middle, 0.F)), below);
      ASSERT_EQ(format.narrow(middle), below + below % 2);
      ASSERT_EQ(format.narrow(std::nextafter(middle, INFINITY)), below + 1);
    }
    EXPECT_EQ(format.narrow(FLT_MAX), format.infinity());
    EXPECT_TRUE(std::isnan(format.widen(format.narrow(std::bit_cast<float>(0x7F800001)))));
  }
}

// Empty if the type refuses the values.
std::vector<float> through(const TensorType& type, std::vector<float> values) {
  std::vector<std::byte> bytes(type.bytes_for(values.size()));
  if (!type.coding->encode(values, bytes.data())) return {};
  decode(type, bytes.data(), values);
  return values;
}

TEST(Encoding, StaysWithinHalfAStep) {
  struct Bound {
    TypeId type;
    double error;  // As a share of the block's largest magnitude.
    double reach;  // The largest value of the other sign that is not clipped, likewise.
  };
  constexpr double f16_error = 0x1p-11;  // Also of a block's scale.
  const Bound bounds[] = {
      {TypeId::f32, 0, 1},
      {TypeId::f16, f16_error, 1},
      {TypeId::bf16, 0x1p-8, 1},
      {TypeId::q8_0, 0.5 / 127 + f16_error, 1},
      {TypeId::q4_0, 0.5 / 8 + f16_error, 7.0 / 8},
  };
  for (const auto& [id, error, reach] : bounds) {
    const TensorType& type = tensor_type(id);
    std::vector<float> values(32 * 200);
    const auto peak_of = [](size_t block) {
      return std::ldexp(block % 2 == 0 ? 1.3F : -1.7F, static_cast<int>(block % 17) - 5);
    };
    for (size_t i = 0; i < values.size(); ++i) {
      const double share = i % 32 == i / 32 % 32 ? 1 : 1.998 * random_fraction(3, i) - 0.999;
      values[i] = static_cast<float>(peak_of(i / 32) * share);
    }
    const std::vector<float> decoded = through(type, values);
    ASSERT_EQ(decoded.size(), values.size()) << type.name;
    for (size_t i = 0; i < values.size(); ++i) {
      const double peak = peak_of(i / 32);
      ASSERT_NEAR(decoded[i] / peak, std::max(values[i] / peak, -reach), error) << type.name << i;
    }
  }
}

TEST(Encoding, IsAsGoodAsItsBitsAllow) {
  const std::map<std::string_view, int> bits = {{"Q4_1", 4}, {"Q5_0", 5}, {"Q5_1", 5},
                                                {"Q4_K", 4}, {"Q5_K", 5}, {"Q6_K", 6}};
  std::vector<float> values(256 * 40);
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = static_cast<float>((2 * random_fraction(4, i) - 1) * (1 + i / 32 % 5) / 100);
  }
  for (const auto& [name, count] : bits) {
    const std::vector<float> decoded = through(*find_tensor_type(name), values);
    double errors = 0;
    double squares = 0;
    for (size_t i = 0; i < values.size(); ++i) {
      errors += std::pow(decoded.at(i) - values[i], 2);
      squares += std::pow(values[i], 2);
    }
    // Uniform values on a grid of n levels from end to end are off by 1 / (n - 1) of their RMS; one
    // level may be lost to a grid that has to hold zero.
    EXPECT_LT(std::sqrt(errors / squares), 1.0 / ((1 << count) - 2)) << name;
  }
}

TEST(Encoding, RefusesWhatItCannotStore) {
  for (const TensorType& type : tensor_types()) {
    if (!type.writable()) continue;
    SCOPED_TRACE(type.name);
    std::vector<float> values(512);
    EXPECT_EQ(through(type, values), values);
    values[300] = FLT_TRUE_MIN;
    EXPECT_NEAR(through(type, values).at(300), 0, FLT_TRUE_MIN);
    for (const float value : {NAN, INFINITY, -INFINITY, FLT_MAX}) {
      values[300] = value;
      EXPECT_EQ(through(type, values).empty(), value != FLT_MAX || type.name != "F32") << value;
    }
  }
}

TEST(TensorTypes, AreFoundByNumberAndName) {
  for (const TensorType& type : tensor_types()) {
    EXPECT_EQ(find_tensor_type(type.id), &type);
    EXPECT_EQ(find_tensor_type(type.name), &type);
  }
  EXPECT_EQ(find_tensor_type("q4_0"), &tensor_type(TypeId::q4_0));
  EXPECT_EQ(find_tensor_type(256 + 2), nullptr);
}

}  // namespace
}  // namespace plumb
