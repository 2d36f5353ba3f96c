// The same bits need an fma that rounds once, which not every C library has.

#include <gtest/gtest.h>

#include <cmath>
#include <limits>

namespace plumb {
namespace {

// Through a pointer, so that the library computes it and not the compiler.
float (*volatile const library_fmaf)(float, float, float) = std::fmaf;
double (*volatile const library_fma)(double, double, double) = std::fma;

// Each product lies halfway between two neighbours, so the tiniest addend decides.
TEST(Fma, RoundsOnce) {
  for (const float sign : {1.0F, -1.0F}) {
    EXPECT_EQ(library_fmaf(sign * 0x1.001p0F, 0x1.001p0F, sign * 0x1p-100F), sign * 0x1.002002p0F);
    EXPECT_EQ(library_fmaf(sign * 0x1.001p0F, 0x1.001p0F, sign * -0x1p-100F), sign * 0x1.002p0F);
  }
  EXPECT_EQ(library_fma(1 + 0x1p-26, 1 + 0x1p-27, 0x1p-200), 1 + 0x3p-27 + 0x1p-52);
  EXPECT_EQ(library_fma(1 + 0x1p-26, 1 + 0x1p-27, -0x1p-200), 1 + 0x3p-27);
}

TEST(Fma, KeepsZerosAndInfinities) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  EXPECT_TRUE(std::signbit(library_fmaf(-0.0F, 1, -0.0F)));
  EXPECT_EQ(library_fmaf(infinity, 1, 1), infinity);
  EXPECT_EQ(library_fmaf(0x1p127F, 2, -0x1p127F), 0x1p127F);
  EXPECT_TRUE(std::isnan(library_fmaf(infinity, 0, 1)));
}

}  // namespace
}  // namespace plumb
