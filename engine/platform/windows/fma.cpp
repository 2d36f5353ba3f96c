// MinGW's fma and fmaf round more than once, and so give other bits than processors do. These take
// their place.

#include <bit>
#include <cmath>
#include <cstdint>

namespace {

// The product is exact in `Wide`. An inexact sum is given an odd last bit there, so that narrowing
// it rounds as the exact sum would.
template <class Wide, class Bits, class Narrow>
Narrow rounded_once(Narrow a, Narrow b, Narrow c) {
  const Wide product = Wide{a} * Wide{b};
  const Wide sum = product + Wide{c};
  const Wide kept_of_c = sum - product;
  const Wide lost = (product - (sum - kept_of_c)) + (Wide{c} - kept_of_c);  // NaN unless finite.
  auto bits = std::bit_cast<Bits>(sum);
  if ((lost < 0 || lost > 0) && (bits & 1) == 0)
    bits = (lost < 0) == (sum < 0) ? bits + 1 : bits - 1;
  return static_cast<Narrow>(std::bit_cast<Wide>(bits));
}

}  // namespace

extern "C" float fmaf(float a, float b, float c) { return rounded_once<double, uint64_t>(a, b, c); }

extern "C" double fma(double a, double b, double c) {
  return rounded_once<__float128, __uint128_t>(a, b, c);
}
