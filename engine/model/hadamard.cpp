#include "model/hadamard.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace plumb {
namespace {

void transform_block(std::span<float> x, float norm) {
  size_t apart = 1;
  // The first two rounds together, since their inner loops are too short to vectorize.
  for (size_t at = 0; x.size() >= 4 && at < x.size(); at += 4, apart = 4) {
    const float sums[] = {x[at] + x[at + 1], x[at + 2] + x[at + 3]};
    const float differences[] = {x[at] - x[at + 1], x[at + 2] - x[at + 3]};
    x[at] = sums[0] + sums[1];
    x[at + 1] = differences[0] + differences[1];
    x[at + 2] = sums[0] - sums[1];
    x[at + 3] = differences[0] - differences[1];
  }
  for (; apart < x.size(); apart *= 2) {
    for (size_t first = 0; first < x.size(); first += 2 * apart) {
      for (size_t i = first; i < first + apart; ++i) {
        const float sum = x[i] + x[i + apart];
        x[i + apart] = x[i] - x[i + apart];
        x[i] = sum;
      }
    }
  }
  for (float& value : x) value *= norm;
}

}  // namespace

bool Hadamard::is_sound() const {
  uint64_t rest = signs.size();
  for (const uint64_t factor : {order.outer, order.inner, order.piece}) {
    if (factor == 0 || rest % factor != 0) return false;
    rest /= factor;
  }
  return std::has_single_bit(block) && block <= largest_block && signs.size() % block == 0 &&
         std::ranges::all_of(signs, [](int8_t sign) { return sign == 1 || sign == -1; });
}

float Hadamard::norm() const { return 1 / std::sqrt(static_cast<float>(block)); }

void Hadamard::apply(std::span<const float> x, std::span<float> out) const {
  const size_t piece = order.is_none() ? x.size() : order.piece;
  for (size_t first = 0; first < x.size(); first += piece) {
    const float* from = &x[order.place(first)];
    for (size_t i = 0; i < piece; ++i)
      out[first + i] = from[i] * static_cast<float>(signs[first + i]);
  }
  for (size_t at = 0; at < out.size(); at += block) transform_block(out.subspan(at, block), norm());
}

void Hadamard::unfold(std::span<float> row) const {
  for (size_t at = 0; at < row.size(); at += block) transform_block(row.subspan(at, block), norm());
  for (size_t i = 0; i < row.size(); ++i) row[i] *= static_cast<float>(signs[i]);
}

}  // namespace plumb
