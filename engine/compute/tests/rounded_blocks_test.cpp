#include "compute/rounded_blocks.h"

#include <gtest/gtest.h>

#include <bit>
#include <cfloat>
#include <cmath>
#include <cstring>

#include "base/random.h"
#include "compute/cpu/constants.h"
#include "compute/cpu/definitions.h"

namespace plumb {
namespace {

template <size_t Size>
bool quantize_alike(const float* a, const float* b) {
  const auto one = cpu::definition::quantize(std::span<const float, Size>(a, Size), 1);
  const auto other = cpu::definition::quantize(std::span<const float, Size>(b, Size), 1);
  return std::bit_cast<uint32_t>(one.scale) == std::bit_cast<uint32_t>(other.scale) &&
         std::memcmp(one.codes, other.codes, Size) == 0;
}

void expect_the_same_blocks(const std::vector<float>& values) {
  for (const size_t block : {32, 256}) {
    std::vector<std::byte> sent(rounded_bytes(values.size(), block));
    round_blocks(values, block, sent.data());
    std::vector<float> received(values.size());
    widen_blocks(sent.data(), block, received);
    for (size_t at = 0; at < values.size(); at += block) {
      ASSERT_TRUE(
          (block == 32 ? quantize_alike<32> : quantize_alike<256>)(&values[at], &received[at]))
          << "the block of " << block << " that starts with " << std::hexfloat << values[at];
    }
  }
}

TEST(RoundedBlocks, EveryPairOfEdgeValuesRoundsAsOnOneNode) {
  constexpr float least = cpu::smallest_quantized;
  const float edges[] = {0,        FLT_TRUE_MIN, FLT_MIN,       std::nextafter(least, 0.F),
                         least,    2 * least,    0.5F,          1.5F,
                         126.5F,   127,          FLT_MAX / 127, FLT_MAX,
                         INFINITY, NAN};
  for (const float first : edges) {
    for (const float rest : edges) {
      for (const float sign : {1.F, -1.F}) {
        std::vector<float> values(512, -rest);
        values[0] = values[511] = sign * first;
        expect_the_same_blocks(values);
      }
    }
  }
}

TEST(RoundedBlocks, EveryCodeAndTieSurvivesAtEveryMagnitude) {
  for (int exponent = -110; exponent < 128; ++exponent) {
    const auto fraction = static_cast<float>(random_bits(1, exponent + 110) % (1 << 23));
    const float peak = std::ldexp(1 + fraction * 0x1p-23F, exponent);
    std::vector<float> values(768);
    for (size_t i = 0; i < values.size(); ++i) {
      const auto halves = static_cast<float>((i - i / 32) % 509) - 254;
      values[i] = i % 32 == 0 ? peak : halves / 254 * peak;
    }
    expect_the_same_blocks(values);
  }
}

TEST(RoundedBlocks, RandomBlocksRoundAsOnOneNode) {
  for (uint64_t seed = 0; seed < 2000; ++seed) {
    std::vector<float> values(512);
    for (size_t i = 0; i < values.size(); ++i) {
      // Any sign and fraction, and one of eight neighbouring exponents.
      const auto bits = static_cast<uint32_t>(random_bits(seed, i)) & 0x83FFFFFF;
      values[i] = std::bit_cast<float>(bits | static_cast<uint32_t>(seed % 32) << 26);
    }
    expect_the_same_blocks(values);
  }
}

}  // namespace
}  // namespace plumb
