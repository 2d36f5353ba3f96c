// The kernel set that runs anywhere: loops around the definitions, on rows as the file has them.

#include <algorithm>
#include <array>

#include "compute/cpu/definitions.h"
#include "compute/cpu/kernels.h"
#include "quant/half.h"

namespace plumb::cpu {
namespace {

const std::byte* row_of(const MatmulTask& task, size_t row) {
  return task.panels + row * (task.panel_bytes / panel_rows);
}

template <class T>
const T* input_of(const MatmulTask& task, size_t token) {
  return reinterpret_cast<const T*>(task.input + token * task.input_stride);
}

void times_floats(const MatmulTask& task) {
  constexpr size_t stretch = 256;  // A whole number of blocks of every type.
  std::array<float, stretch> row{};
  std::array<float, stretch * panel_rows> panel{};
  std::fill_n(task.out, task.tokens * task_rows, 0.F);
  for (size_t first = 0; first < task.panel_count * panel_rows; first += panel_rows) {
    for (size_t column = 0; column < task.columns; column += stretch) {
      const size_t count = std::min(stretch, task.columns - column);
      for (size_t lane = 0; lane < panel_rows; ++lane) {
        decode(*task.type, row_of(task, first + lane) + task.type->bytes_for(column),
               std::span(row).first(count));
        for (size_t i = 0; i < count; ++i) panel[i * panel_rows + lane] = row[i];
      }
      for (size_t token = 0; token < task.tokens; ++token) {
        definition::accumulate(std::span<float, 16>(task.out + token * task_rows + first, 16),
                               panel.data(), {input_of<float>(task, token) + column, count});
      }
    }
  }
}

void times_blocks(const MatmulTask& task) {
  std::fill_n(task.out, task.tokens * task_rows, 0.F);
  IntegerBlock weights;
  for (size_t row = 0; row < task.panel_count * panel_rows; ++row) {
    for (size_t block = 0; block < task.columns / task.type->block_elements; ++block) {
      task.type->coding->unpack(row_of(task, row) + block * task.type->block_bytes, weights);
      for (size_t token = 0; token < task.tokens; ++token) {
        float& sum = task.out[token * task_rows + row];
        sum = definition::accumulate(sum, weights, input_of<ActivationBlock>(task, token)[block]);
      }
    }
  }
}

MatrixKernels matrix(TypeId /*type*/) { return {{}, times_floats, times_blocks}; }

// The 16 sums of `x` times rows of 16 cached items, which lie `stride` items apart.
std::array<float, 16> times_cache(const AttentionTask& task, const std::byte* cache, size_t first,
                                  size_t stride, std::span<const float> x) {
  constexpr size_t stretch = 64;
  const TensorType& type = tensor_type(task.f16_cache ? TypeId::f16 : TypeId::f32);
  std::array<float, 16> sums{};
  std::array<float, stretch * 16> items{};
  for (size_t at = 0; at < x.size(); at += stretch) {
    const size_t count = std::min(stretch, x.size() - at);
    for (size_t i = 0; i < count; ++i) {
      decode(type, cache + (first + (at + i) * stride) * type.block_bytes,
             std::span(items).subspan(16 * i, 16));
    }
    definition::accumulate(sums, items.data(), x.subspan(at, count));
  }
  return sums;
}

void attend(const AttentionTask& task) {
  for (const AttentionTask::Query& query : std::span(task.queries, task.query_count)) {
    for (size_t position = 0; position < query.positions; position += key_tile) {
      const auto tile = times_cache(task, task.keys, position * task.head_size, key_tile,
                                    {query.in, task.head_size});
      std::copy(tile.begin(), tile.end(), task.scratch + position);
    }
    const std::span scores(task.scratch, query.positions);
    const float total = definition::soften(scores, task.score_scale);
    for (size_t first = 0; first < task.head_size; first += 16) {
      const auto sums = times_cache(task, task.values, first, task.padded_head_size, scores);
      for (size_t i = first; i < std::min(first + 16, task.head_size); ++i) {
        query.out[i] = sums[i - first] / total;
      }
    }
  }
}

float sum_of_squares(const float* x, size_t count) {
  return definition::sum_of_squares({x, count});
}

void quantize(const float* x, const float* weight, float factor, size_t count,
              ActivationBlock* out) {
  std::array<float, ActivationBlock::size> values{};
  for (size_t at = 0; at < count; at += values.size()) {
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = weight != nullptr ? x[at + i] * weight[at + i] : x[at + i];
    }
    *out++ = definition::quantize(values, factor);
  }
}

void swiglu(const float* gate, const float* up, size_t count, float* out) {
  std::transform(gate, gate + count, up, out, definition::swiglu);
}

void narrow(const float* x, size_t count, uint16_t* out) {
  std::transform(x, x + count, out, to_f16);
}

}  // namespace

const KernelSet scalar_kernels{matrix, attend, sum_of_squares, quantize, swiglu, narrow};

}  // namespace plumb::cpu
