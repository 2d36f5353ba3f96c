// Arithmetic that has to give the same answer on every host: elementary functions.

#include <gtest/gtest.h>

#include <cfloat>
#include <cmath>

#include "base/portable_math.h"
#include "base/random.h"

namespace plumb {
namespace {

TEST(PortableMath, AgreesWithLibm) {
  constexpr double error = 1e-15;
  for (uint64_t i = 0; i < 20'000; ++i) {
    const double unit = 2 * random_fraction(1, i) - 1;
    const double x = 700 * unit;
    ASSERT_NEAR(portable::exp(x) / std::exp(x), 1, error) << x;
    for (const double y : {std::exp(x), 1 + unit / 2}) {
      ASSERT_NEAR(portable::log(y), std::log(y), error * std::abs(std::log(y))) << y;
    }
    // exp magnifies the logarithm's error by its argument, which is under 14 here.
    ASSERT_NEAR(portable::pow(1e6, unit) / std::pow(1e6, unit), 1, 15 * error) << unit;
    const double angle = std::ldexp(unit, static_cast<int>(i % 45));
    ASSERT_NEAR(portable::sin_cos(angle).sin, std::sin(angle), error) << angle;
    ASSERT_NEAR(portable::sin_cos(angle).cos, std::cos(angle), error) << angle;
  }
}

TEST(PortableMath, IsExactAtTheEnds) {
  EXPECT_EQ(portable::exp(0), 1);
  EXPECT_EQ(portable::exp(-HUGE_VAL), 0);
  EXPECT_EQ(portable::exp(-745), DBL_TRUE_MIN);
  EXPECT_EQ(portable::exp(709.9), HUGE_VAL);
  EXPECT_EQ(portable::exp(1e300), HUGE_VAL);
  EXPECT_TRUE(std::isnan(portable::exp(NAN)));
  EXPECT_EQ(portable::log(1), 0);
  EXPECT_EQ(portable::pow(10000, 0), 1);
}

}  // namespace
}  // namespace plumb
