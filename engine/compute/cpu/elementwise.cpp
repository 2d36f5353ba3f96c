#include "compute/cpu/elementwise.h"

#include <algorithm>
#include <array>
#include <functional>

namespace plumb::cpu {
namespace {

using Stretch = std::array<float, 64>;  // Whole groups of 16, as the kernels take them.

void combine_stretch(const KernelSet& kernels, Stretch& x, Combination how, const Stretch& y) {
  switch (how) {
    case Combination::copy: kernels.floor(y.data(), y.size(), x.data()); break;
    case Combination::add: std::ranges::transform(x, y, x.begin(), std::plus()); break;
    case Combination::multiply: std::ranges::transform(x, y, x.begin(), std::multiplies()); break;
    case Combination::times_sigmoid:
      kernels.sigmoid_gate(y.data(), x.data(), x.size(), x.data());
      break;
    case Combination::times_silu: kernels.swiglu(y.data(), x.data(), x.size(), x.data()); break;
    case Combination::gelu_times: kernels.geglu(x.data(), y.data(), x.size(), x.data()); break;
  }
}

void rotate_pair(float& first, float& second, float cos, float sin) {
  const float a = first;
  const float b = second;
  first = a * cos - b * sin;
  second = a * sin + b * cos;
}

}  // namespace

void rotate_head(std::span<float> head, RopePairs pairs, std::span<const float> angles) {
  const size_t count = angles.size() / 2;
  const float* cos = angles.data();
  const float* sin = cos + count;
  if (pairs == RopePairs::leading_halves) {
    float* x = head.data();
    for (size_t j = 0; j < count; ++j) rotate_pair(x[j], x[count + j], cos[j], sin[j]);
  } else {
    float* x = head.last(2 * count).data();
    for (size_t j = 0; j < count; ++j) rotate_pair(x[2 * j], x[2 * j + 1], cos[j], sin[j]);
  }
}

void combine_row(const KernelSet& kernels, float* x, Range columns, Combination how,
                 const SecondOperand& y, size_t token) {
  const float* other = host(y.buffer).row(y.is_table ? 0 : token);
  const bool is_one_column = host(y.buffer).columns() == 1;
  Stretch first{};
  Stretch second{};
  if (is_one_column) second.fill(y.scale * *other);
  for (size_t at = columns.begin; at < columns.end; at += first.size()) {
    const size_t count = std::min<size_t>(first.size(), columns.end - at);
    std::copy_n(x + at, count, first.begin());
    if (!is_one_column) {
      for (size_t i = 0; i < count; ++i) second[i] = y.scale * other[y.column_offset + at + i];
    }
    combine_stretch(kernels, first, how, second);
    std::copy_n(first.begin(), count, x + at);
  }
}

}  // namespace plumb::cpu
