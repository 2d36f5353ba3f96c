// The kernel set that runs anywhere: loops around the definitions, on rows as the file has them.

#include <algorithm>
#include <array>
#include <cmath>

#include "base/sizes.h"
#include "compute/cpu/kernels.h"
#include "compute/cpu/weight_definitions.h"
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

void apply_scales(const MatmulTask& task, size_t row, size_t first_column,
                  std::span<float> values) {
  const size_t each = divide_up(task.columns, task.scale_columns);
  const float* scales = task.scales + row / panel_rows * each * panel_rows + row % panel_rows;
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] =
        definition::scaled(values[i], scales[(first_column + i) / task.scale_columns * panel_rows]);
  }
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
        if (task.scales != nullptr)
          apply_scales(task, first + lane, column, std::span(row).first(count));
        for (size_t i = 0; i < count; ++i) panel[i * panel_rows + lane] = row[i];
      }
      for (size_t token = 0; token < task.tokens; ++token) {
        definition::accumulate(std::span<float, 16>(task.out + token * task_rows + first, 16),
                               panel.data(), {input_of<float>(task, token) + column, count});
      }
    }
  }
}

template <class Activations, float (*Accumulate)(float, const TensorType&, const IntegerBlock&,
                                                 const Activations*) = definition::accumulate>
void times_blocks(const MatmulTask& task) {
  std::fill_n(task.out, task.tokens * task_rows, 0.F);
  const size_t parts = task.type->block_elements / Activations::size;
  IntegerBlock weights;
  for (size_t row = 0; row < task.panel_count * panel_rows; ++row) {
    for (size_t block = 0; block < task.columns / task.type->block_elements; ++block) {
      task.type->coding->unpack(row_of(task, row) + block * task.type->block_bytes, weights);
      for (size_t token = 0; token < task.tokens; ++token) {
        float& sum = task.out[token * task_rows + row];
        sum = Accumulate(sum, *task.type, weights,
                         input_of<Activations>(task, token) + block * parts);
      }
    }
  }
}

MatrixKernels matrix(TypeId type) {
  if (tensor_type(type).coding->scales_groups)
    return {{}, times_floats, times_blocks<ActivationBlock, definition::accumulate_halves>};
  const bool wide = tensor_type(type).block_elements == WideActivationBlock::size;
  return {
      {}, times_floats, wide ? times_blocks<WideActivationBlock> : times_blocks<ActivationBlock>};
}

float cached_float(const AttentionTask& task, const std::byte* cache, size_t index) {
  if (task.cache_type == TypeId::f16) return from_f16(load_u16(cache + 2 * index));
  return reinterpret_cast<const float*>(cache)[index];
}

float decoded(const std::byte* scale, std::byte code) {
  return from_f16(load_u16(scale)) * static_cast<float>(static_cast<int8_t>(code));
}

// Where the cache keeps a position.
size_t place_of(const AttentionTask& task, size_t position) {
  return task.pages[position / kernel_page_positions] * kernel_page_positions +
         position % kernel_page_positions;
}

float cached_key(const AttentionTask& task, size_t first_position, size_t element, size_t lane) {
  const size_t tile = place_of(task, first_position);
  if (task.cache_type != TypeId::q8_0) {
    return cached_float(task, task.keys, tile * task.head_size + element * key_tile + lane);
  }
  const std::byte* block =
      task.keys + (tile * task.padded_head_size / 32 + element / 32 * key_tile) * cache_block_bytes;
  return decoded(block + 2 * lane, block[(2 + element % 32) * key_tile + lane]);
}

float cached_value(const AttentionTask& task, size_t position, size_t element) {
  if (task.values_in_keys != 0) {
    return cached_key(task, position / key_tile * key_tile, std::min(element, task.head_size - 1),
                      position % key_tile);
  }
  const size_t index = place_of(task, position) * task.padded_head_size + element;
  if (task.cache_type != TypeId::q8_0) return cached_float(task, task.values, index);
  const std::byte* block = task.values + index / 32 * cache_block_bytes;
  return decoded(block, block[2 + index % 32]);
}

// For each of 16 lanes, the sum of x[i] * item(i, lane).
template <class Item>
std::array<float, 16> times_cache(std::span<const float> x, const Item& item) {
  constexpr size_t stretch = 64;
  std::array<float, 16> sums{};
  std::array<float, stretch * 16> items{};
  for (size_t at = 0; at < x.size(); at += stretch) {
    const size_t count = std::min(stretch, x.size() - at);
    for (size_t i = 0; i < count * 16; ++i) items[i] = item(at + i / 16, i % 16);
    definition::accumulate(sums, items.data(), x.subspan(at, count));
  }
  return sums;
}

// Positions within one span. `scores` has room for a span, and `sums` for a padded head.
Softmax attend_to_span(const AttentionTask& task, std::span<const float> query, size_t begin,
                       size_t end, float* scores, float* sums) {
  const size_t origin = begin / key_tile * key_tile;
  for (size_t tile = origin; tile < end; tile += key_tile) {
    const auto key = [&](size_t i, size_t lane) { return cached_key(task, tile, i, lane); };
    std::ranges::copy(times_cache(query, key), scores + (tile - origin));
  }
  std::fill_n(scores, begin - origin, -INFINITY);
  const Softmax softmax = definition::softmax_numerators({scores, end - origin}, task.score_scale);
  for (size_t first = 0; first < task.head_size; first += 16) {
    const auto value = [&](size_t i, size_t lane) {
      return cached_value(task, begin + i, first + lane);
    };
    std::ranges::copy(times_cache({scores + (begin - origin), end - begin}, value), sums + first);
  }
  return softmax;
}

void attend(const AttentionTask& task) {
  const std::span floored_query(task.scratch, task.head_size);
  const std::span sums(task.scratch + task.padded_head_size,
                       task.values_in_keys != 0 ? task.values_in_keys : task.head_size);
  float* span_sums = task.scratch + 2 * task.padded_head_size;
  float* scores = task.scratch + 3 * task.padded_head_size;
  for (const AttentionTask::Query& query : std::span(task.queries, task.query_count)) {
    std::transform(query.in, query.in + task.head_size, floored_query.begin(), definition::floored);
    std::ranges::fill(sums, 0.F);
    Softmax whole = query.start;
    for (size_t begin = query.begin, end = 0; begin < query.end; begin = end) {
      end = std::min(query.end, (begin / attention_span + 1) * attention_span);
      const Softmax span = attend_to_span(task, floored_query, begin, end, scores, span_sums);
      definition::merge_span(whole, sums, span, span_sums, task.score_scale);
    }
    if (query.unfinished != nullptr) *query.unfinished = whole;
    const float total = query.unfinished != nullptr ? 1 : whole.total;
    for (size_t i = 0; i < sums.size(); ++i) query.out[i] = sums[i] / total;
  }
}

void merge_span(Softmax& whole, float* sums, size_t count, Softmax span, const float* span_sums,
                float scale) {
  definition::merge_span(whole, {sums, count}, span, span_sums, scale);
}

void floor(const float* x, size_t count, float* out) {
  std::transform(x, x + count, out, definition::floored);
}

float sum_of_squares(const float* x, size_t count) {
  return definition::sum_of_squares({x, count});
}

template <class Activations>
void quantize(const float* x, const float* weight, float factor, size_t count, Activations* out) {
  std::array<float, Activations::size> values{};
  for (size_t at = 0; at < count; at += values.size()) {
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = weight != nullptr ? x[at + i] * weight[at + i] : x[at + i];
    }
    *out++ = definition::quantize(std::span<const float, Activations::size>(values), factor);
  }
}

template <float (*Gate)(float, float)>
void gated(const float* gate, const float* up, size_t count, float* out) {
  std::transform(gate, gate + count, up, out, Gate);
}

template <float (*Change)(float)>
void in_place(float* x, size_t count) {
  std::transform(x, x + count, x, Change);
}

void narrow(const float* x, size_t count, uint16_t* out) {
  std::transform(x, x + count, out, to_f16);
}

void soft_cap(float* logits, size_t count, float cap) {
  for (size_t i = 0; i < count; ++i) logits[i] = definition::soft_capped(logits[i], cap);
}

}  // namespace

const KernelSet scalar_kernels{matrix,
                               attend,
                               sum_of_squares,
                               quantize,
                               quantize,
                               floor,
                               gated<definition::swiglu>,
                               gated<definition::geglu>,
                               gated<definition::gpt_oss_glu>,
                               narrow,
                               gated<definition::sigmoid_gate>,
                               definition::convolve,
                               definition::delta_rule,
                               soft_cap,
                               definition::summarize_block,
                               in_place<definition::gelu>,
                               in_place<definition::erf_gelu>,
                               definition::layer_norm,
                               merge_span};

}  // namespace plumb::cpu
