#include "runtime/encoders/audio/gelu.h"

#include <array>
#include <numbers>

#include "base/portable_math.h"

namespace plumb::audio_encoder {
namespace {

constexpr int reach = 7;  // Beyond it, Phi is within 2e-12 of 0 or 1.
constexpr int steps_per_unit = 64;

// Phi and its slope, per step.
struct Knot {
  double value;
  double slope;
};

// Phi(x) = 1/2 + density(x) (x + x^3/3 + x^5/(3*5) + ...), whose terms have one sign.
Knot knot_at(double x) {
  const double density = portable::exp(-x * x / 2) * std::numbers::inv_sqrtpi / std::numbers::sqrt2;
  double sum = 0;
  double term = x;
  for (int n = 3; sum + term != sum; n += 2) {
    sum += term;
    term *= x * x / n;
  }
  return {0.5 + density * sum, density / steps_per_unit};
}

}  // namespace

// A cubic between knots errs by at most step^4 / 384 times Phi's fourth derivative, which is 0.56.
void apply_gelu(std::span<float> values) {
  static const auto knots = [] {
    std::array<Knot, 2 * reach * steps_per_unit + 1> all{};
    for (size_t i = 0; i < all.size(); ++i)
      all[i] = knot_at(static_cast<double>(i) / steps_per_unit - reach);
    return all;
  }();
  for (float& x : values) {
    if (!(x > -reach && x < reach)) {
      if (x < 0) x *= 0;  // What is not finite stays so.
      continue;
    }
    const double place = (double{x} + reach) * steps_per_unit;
    const int index = static_cast<int>(place);
    const double t = place - index;
    const Knot& from = knots[index];
    const Knot& to = knots[index + 1];
    const double rise = to.value - from.value;
    const double cubic = from.slope + to.slope - 2 * rise;
    const double square = rise - from.slope - cubic;
    x = static_cast<float>(x * (from.value + t * (from.slope + t * (square + t * cubic))));
  }
}

}  // namespace plumb::audio_encoder
