#include "compute/cpu/elementwise.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

#include "compute/cpu/constants.h"
#include "compute/cpu/definitions.h"

namespace plumb::cpu {
namespace {

using Stretch = std::array<float, 64>;  // Whole groups of 16, as the kernels take them.

void combine_stretch(const KernelSet& kernels, Stretch& x, Combination how, const Stretch& y) {
  if (how == Combination::sigmoid || how == Combination::silu) x.fill(1);
  switch (how) {
    case Combination::copy: kernels.floor(y.data(), y.size(), x.data()); break;
    case Combination::add: std::ranges::transform(x, y, x.begin(), std::plus()); break;
    case Combination::multiply: std::ranges::transform(x, y, x.begin(), std::multiplies()); break;
    case Combination::sigmoid:
    case Combination::times_sigmoid:
      kernels.sigmoid_gate(y.data(), x.data(), x.size(), x.data());
      break;
    case Combination::silu:
    case Combination::times_silu: kernels.swiglu(y.data(), x.data(), x.size(), x.data()); break;
    case Combination::gelu_times: kernels.geglu(x.data(), y.data(), x.size(), x.data()); break;
  }
}

// Divides each line of a square matrix by its sum. Lines are `apart`, and their items `along`.
void normalize_lines(float* matrix, size_t count, size_t apart, size_t along, float epsilon) {
  for (float* line = matrix; line != matrix + count * apart; line += apart) {
    float sum = 0;
    for (size_t i = 0; i < count; ++i) sum += line[i * along];
    for (size_t i = 0; i < count; ++i)
      line[i * along] = definition::floored(line[i * along] / (sum + epsilon));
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
    const float sign = pairs == RopePairs::trailing_neighbours ? 1 : -1;
    for (size_t j = 0; j < count; ++j) rotate_pair(x[2 * j], x[2 * j + 1], cos[j], sign * sin[j]);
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

void mix_row(const KernelSet& kernels, const StreamMix& mix, size_t token) {
  const size_t width = host(mix.x).columns() / mix.inputs;
  std::array<float, StreamsConfig::most * StreamsConfig::most> weights{};
  for (size_t i = 0; i < mix.inputs * mix.outputs; ++i) {
    const float own =
        mix.weights != nullptr ? host(*mix.weights).row(token)[mix.first_weight + i] : 1;
    weights[i] = definition::floored(own * mix.scale);
  }
  std::array<Stretch, StreamsConfig::most> inputs{};
  for (size_t at = 0; at < width; at += Stretch().size()) {
    const size_t count = std::min(Stretch().size(), width - at);
    const auto load = [&](const float* from, Stretch& into) {
      std::copy_n(from, count, into.begin());
      kernels.floor(into.data(), into.size(), into.data());
    };
    for (size_t i = 0; i < mix.inputs; ++i)
      load(host(mix.x).row(token) + i * width + at, inputs[i]);
    for (size_t j = 0; j < mix.outputs; ++j) {
      float* out = host(mix.out).row(token) + j * width + at;
      Stretch sums{};
      if (mix.adds) load(out, sums);
      for (size_t i = 0; i < mix.inputs; ++i) {
        const float weight = weights[i * mix.outputs + j];
        for (size_t k = 0; k < sums.size(); ++k) sums[k] += weight * inputs[i][k];
      }
      std::copy_n(sums.begin(), count, out);
    }
  }
}

// A sigmoid for the input, twice one for the result, and for the matrix a softmax of each row.
void weigh_row(float* weights, const StreamsConfig& streams, const HostBuffer& scales,
               const HostBuffer& biases) {
  using definition::floored;
  const size_t count = streams.count;
  const float epsilon = floored(streams.epsilon);
  for (size_t i = 0; i < biases.columns(); ++i) {
    const size_t part = std::min<size_t>(i / count, 2);
    const float raw =
        floored(weights[i]) * floored(scales.row(0)[part]) + floored(biases.row(0)[i]);
    weights[i] = part == 2 ? raw
                           : floored(definition::sigmoid_gate(raw, part == 0 ? 1 : 2)) +
                                 (part == 0 ? epsilon : 0);
  }
  if (biases.columns() == count) return;
  const std::span matrix(weights + 2 * count, count * count);
  for (size_t first = 0; first < matrix.size(); first += count) {
    const std::span row = matrix.subspan(first, count);
    const float largest = std::ranges::max(row);
    for (float& item : row) item = definition::softmax_weight(item, largest, 1);
  }
  normalize_lines(matrix.data(), count, count, 1, 0);
  for (float& item : matrix) item += epsilon;
  // Else a column of zeros would give NaN.
  const float least_sum = std::max(epsilon, smallest_operand);
  for (uint64_t step = 0; step < streams.sinkhorn_steps; ++step) {
    if (step != 0) normalize_lines(matrix.data(), count, count, 1, least_sum);
    normalize_lines(matrix.data(), count, 1, count, least_sum);
  }
}

float match_gate(std::span<const float> key, const float* query) {
  std::array<float, 16> lanes{};
  for (size_t i = 0; i < key.size(); ++i)
    lanes[i % 16] += definition::floored(key[i]) * definition::floored(query[i]);
  const float match = definition::tree_sum(lanes) / std::sqrt(static_cast<float>(key.size()));
  const float root = match == 0 ? 0 : std::sqrt(std::max(std::abs(match), least_match));
  return definition::sigmoid_gate(std::copysign(root, match), 1);
}

}  // namespace plumb::cpu
