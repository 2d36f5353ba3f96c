#include "compute/cpu/definitions.h"

#include <gtest/gtest.h>

#include <cstring>
#include <limits>

#include "compute/tests/device_support.h"
#include "compute/weight_floor.h"
#include "quant/half.h"

namespace plumb::cpu {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();

// Ordinary values, then blocks at each edge of the format.
std::vector<float> awkward_floats() {
  std::vector<float> values = seeded_floats(32 * 40, 1);
  const float scales[] = {0, 1e-42F, 1e-31F, 1e-7F, 6e-5F, 30, 100, 7e4F, 3e38F};
  for (size_t block = 0; block < std::size(scales); ++block) {
    for (size_t i = 0; i < 32; ++i) values[32 * block + i] *= scales[block];
  }
  for (size_t i = 0; i < 32; ++i)
    values[32 * 10 + i] = i == 0 ? 127 : static_cast<float>(i) - 16.5F;
  return values;
}

// The exponent has a few roundings of 6e-8 each, and exp multiplies those by its size.
TEST(Definitions, DecayIsExpOfRateTimesSoftplus) {
  for (const float rate : {-1e-3F, -1.F, -70.F}) {
    for (int step = -3000; step <= 3000; ++step) {
      const float x = static_cast<float>(step) / 100;
      const double exponent = rate * std::log1p(std::exp(double{x}));
      const double truth = std::exp(exponent);
      EXPECT_NEAR(definition::decay(rate, x), truth, 4e-7 * (1 - exponent) * truth + 5e-18) << x;
    }
  }
  EXPECT_TRUE(std::isnan(definition::decay(-1, NAN)));
}

TEST(Definitions, TheFloorIsAtTwoToTheMinusForty) {
  std::vector<float> x = {0x1p-40F, -0x1p-40F, 0x1.fffffep-41F, -0x1.fffffep-41F, 1e-42F, infinity};
  std::vector<float> expected = {0x1p-40F, -0x1p-40F, 0, 0, 0, infinity};
  x.resize(16, 1);
  expected.resize(16, 1);
  for (const Isa& isa : tested_isas()) {
    std::vector<float> out(16);
    isa.kernels->floor(x.data(), x.size(), out.data());
    EXPECT_EQ(out, expected) << isa.name;
  }
  floor_weights(tensor_type(TypeId::f32), std::as_writable_bytes(std::span(x)));
  EXPECT_EQ(x, expected);
  std::vector<uint16_t> halves = {0xAB80, 0xAB7F, 0x0001};  // The first is -2^-40.
  floor_weights(tensor_type(TypeId::bf16), std::as_writable_bytes(std::span(halves)));
  EXPECT_EQ(halves, (std::vector<uint16_t>{0xAB80, 0, 0}));
  EXPECT_TRUE(std::isnan(definition::floored(NAN)));
}

TEST(Definitions, ExpIsWithinAnUlpOfTheTruth) {
  for (int step = -80000; step <= 88000; step += 7) {
    const float x = static_cast<float>(step) / 1000;
    const double truth = std::exp(double{x});
    ASSERT_NEAR(definition::exp(x), truth, truth * 0x1p-23) << x;
  }
  EXPECT_EQ(definition::exp(0), 1);
  EXPECT_EQ(definition::exp(-infinity), 0);
  EXPECT_TRUE(std::isnan(definition::exp(NAN)));
}

TEST(Definitions, QuantizingIsOffByAtMostHalfAStep) {
  const std::vector<float> x = seeded_floats(32, 2);
  const ActivationBlock block = definition::quantize(std::span(x).first<32>(), 1);
  int sum = 0;
  for (size_t i = 0; i < x.size(); ++i) {
    EXPECT_NEAR(block.scale * block.codes[i], x[i], block.scale * 0.50001);
    sum += block.codes[i];
  }
  EXPECT_EQ(block.bias, -128 * sum);
}

TEST(Kernels, QuantizingKeepsAFaultVisible) {
  for (const Isa& isa : tested_isas()) {
    for (const float fault : {NAN, infinity, -infinity}) {
      std::vector<float> x = seeded_floats(32, 3);
      x[21] = fault;
      ActivationBlock block{};
      isa.kernels->quantize(x.data(), nullptr, 1, x.size(), &block);
      EXPECT_TRUE(std::isnan(block.scale)) << isa.name << " " << fault;
    }
  }
}

TEST(Kernels, ElementwiseOnesEqualTheirDefinitions) {
  const std::vector<float> x = awkward_floats();
  const std::vector<float> other = seeded_floats(x.size(), 4);
  for (const Isa& isa : tested_isas()) {
    SCOPED_TRACE(isa.name);
    const KernelSet& kernels = *isa.kernels;
    std::vector<float> gated(x.size());
    std::vector<uint16_t> halves(x.size());
    std::vector<ActivationBlock> blocks(x.size() / 32);
    kernels.swiglu(x.data(), other.data(), x.size(), gated.data());
    std::vector<float> gelu_gated(x.size());
    std::vector<WideActivationBlock> wide(x.size() / 256);
    kernels.geglu(x.data(), other.data(), x.size(), gelu_gated.data());
    kernels.quantize_wide(x.data(), nullptr, 0.3F, x.size(), wide.data());
    kernels.narrow(x.data(), x.size(), halves.data());
    kernels.quantize(x.data(), nullptr, 0.3F, x.size(), blocks.data());

    for (size_t i = 0; i < x.size(); ++i) {
      ASSERT_EQ(std::bit_cast<uint32_t>(gated[i]),
                std::bit_cast<uint32_t>(definition::swiglu(x[i], other[i])))
          << x[i];
      ASSERT_EQ(gelu_gated[i], definition::geglu(x[i], other[i])) << x[i];
      ASSERT_EQ(halves[i], to_f16(x[i])) << x[i];
    }
    for (size_t i = 0; i < blocks.size(); ++i) {
      const auto expected = definition::quantize(std::span(x).subspan(32 * i).first<32>(), 0.3F);
      ASSERT_EQ(blocks[i].scale, expected.scale) << i;
      ASSERT_EQ(blocks[i].negated_total, expected.negated_total) << i;
      ASSERT_EQ(blocks[i].bias, expected.bias) << i;
      ASSERT_EQ(std::memcmp(blocks[i].codes, expected.codes, 32), 0) << i;
    }
    for (size_t i = 0; i < wide.size(); ++i) {
      const auto expected = definition::quantize(std::span(x).subspan(256 * i).first<256>(), 0.3F);
      ASSERT_EQ(wide[i].scale, expected.scale) << i;
      ASSERT_TRUE(std::ranges::equal(wide[i].codes, expected.codes)) << i;
      ASSERT_TRUE(std::ranges::equal(wide[i].sums_of_16, expected.sums_of_16)) << i;
      ASSERT_TRUE(std::ranges::equal(wide[i].sums_of_32, expected.sums_of_32)) << i;
    }
    EXPECT_EQ(kernels.sum_of_squares(other.data(), other.size()),
              definition::sum_of_squares(other));
  }
}

}  // namespace
}  // namespace plumb::cpu
