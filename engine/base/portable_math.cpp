#include "base/portable_math.h"

#include <array>
#include <cmath>
#include <cstdint>
#include <numbers>

namespace plumb::portable {
namespace {

// ln 2 in two parts, the first short enough that its product with any exponent is exact.
constexpr double ln2_high = 0x1.62e42fee00000p-1;
constexpr double ln2_low = 0x1.a39ef35793c76p-33;

constexpr auto inverse_factorials = [] {
  std::array<double, 20> values{1};
  for (size_t n = 1; n < values.size(); ++n) values[n] = values[n - 1] / static_cast<double>(n);
  return values;
}();

// The sum of x^k / (first + k * step)! for k < terms.
double taylor(double x, int first, int step, int terms) {
  double sum = 0;
  for (int k = terms - 1; k >= 0; --k) sum = sum * x + inverse_factorials[first + k * step];
  return sum;
}

}  // namespace

double exp(double x) {
  if (std::isnan(x)) return x;
  if (x < -746) return 0;
  if (x > 710) return HUGE_VAL;
  const double n = std::floor(x * std::numbers::log2e + 0.5);
  const double rest = (x - n * ln2_high) - n * ln2_low;
  return std::ldexp(taylor(rest, 0, 1, 14), static_cast<int>(n));
}

double log(double x) {
  int exponent = 0;
  double mantissa = std::frexp(x, &exponent);
  if (mantissa < std::numbers::sqrt2 / 2) {
    mantissa *= 2;
    --exponent;
  }
  // ln m = 2 atanh z, with |z| < 0.172.
  const double z = (mantissa - 1) / (mantissa + 1);
  double sum = 0;
  for (int n = 23; n >= 1; n -= 2) sum = sum * (z * z) + 1.0 / n;
  return exponent * ln2_high + (2 * z * sum + exponent * ln2_low);
}

double pow(double base, double exponent) { return exp(exponent * log(base)); }

SinCos sin_cos(double angle) {
  constexpr double half_pi_high = std::numbers::pi / 2;
  constexpr double half_pi_low = 0x1.1a62633145c07p-54;
  const double turns = std::floor(angle / half_pi_high + 0.5);
  const double r = std::fma(-turns, half_pi_low, std::fma(-turns, half_pi_high, angle));
  const double sin = r * taylor(-r * r, 1, 2, 9);
  const double cos = taylor(-r * r, 0, 2, 10);
  switch (static_cast<int64_t>(turns) & 3) {
    case 0: return {sin, cos};
    case 1: return {cos, -sin};
    case 2: return {-sin, -cos};
    default: return {-cos, sin};
  }
}

}  // namespace plumb::portable
