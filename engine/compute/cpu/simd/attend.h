#pragma once

#include "compute/cpu/simd/elementwise.h"
#include "compute/cpu/simd/float_product.h"

namespace plumb::cpu::SIMD_NAMESPACE {

// Where the cache keeps a position.
SIMD_INLINE size_t place_of(const AttentionTask& task, size_t position) {
  return task.pages[position / kernel_page_positions] * kernel_page_positions +
         position % kernel_page_positions;
}

SIMD_INLINE size_t end_of_stretch(size_t position) {
  return (position / attention_stretch + 1) * attention_stretch;
}

// Each kind of cache gives the keys or values of the positions within one stretch as Items.
template <class Stored>
struct FloatCache {
  using Item = Stored;
  static const std::byte* keys(const AttentionTask& task, size_t begin, size_t /*end*/) {
    return task.keys + place_of(task, begin) * task.head_size * Item::bytes;
  }
  static const std::byte* values(const AttentionTask& task, size_t begin, size_t /*end*/) {
    return task.values + place_of(task, begin) * task.padded_head_size * Item::bytes;
  }
};

struct BlockCache {
  using Item = F32;

  static const std::byte* keys(const AttentionTask& task, size_t begin, size_t end) {
    float* to = task.widened;
    const std::byte* from =
        task.keys + place_of(task, begin) * task.padded_head_size / 32 * cache_block_bytes;
    for (size_t tile = begin; tile < end; tile += key_tile) {
      for (size_t first = 0; first < task.head_size;
           first += 32, from += cache_block_bytes * lanes) {
        const Floats scale = load_f16(from);
        for (size_t i = 0; i < smaller(32, task.head_size - first); ++i, to += lanes) {
          store(to, scale * to_floats(load_i8(from + (2 + i) * lanes)));
        }
      }
    }
    return reinterpret_cast<const std::byte*>(task.widened);
  }

  static const std::byte* values(const AttentionTask& task, size_t begin, size_t end) {
    const size_t blocks = task.padded_head_size / 32;
    const std::byte* from = task.values + place_of(task, begin) * blocks * cache_block_bytes;
    for (size_t block = 0; block < (end - begin) * blocks; ++block, from += cache_block_bytes) {
      const Floats scale = splat_f16(read<uint16_t>(from));
      store(task.widened + 32 * block, scale * to_floats(load_i8(from + 2)));
      store(task.widened + 32 * block + lanes, scale * to_floats(load_i8(from + 2 + lanes)));
    }
    return reinterpret_cast<const std::byte*>(task.widened);
  }
};

using Quad = float __attribute__((vector_size(16), aligned(4)));

// Element j of the four quads at `from`, `lanes` apart, becomes the quad at to + j * stride.
SIMD_INLINE void transpose_quads(const float* from, float* to, size_t stride) {
  Quad in[4];
  UNROLLED for (size_t i = 0; i < 4; ++i) in[i] = read<Quad>(from + i * lanes);
  const Quad low[] = {__builtin_shufflevector(in[0], in[1], 0, 4, 1, 5),
                      __builtin_shufflevector(in[2], in[3], 0, 4, 1, 5)};
  const Quad high[] = {__builtin_shufflevector(in[0], in[1], 2, 6, 3, 7),
                       __builtin_shufflevector(in[2], in[3], 2, 6, 3, 7)};
  const Quad out[] = {__builtin_shufflevector(low[0], low[1], 0, 1, 4, 5),
                      __builtin_shufflevector(low[0], low[1], 2, 3, 6, 7),
                      __builtin_shufflevector(high[0], high[1], 0, 1, 4, 5),
                      __builtin_shufflevector(high[0], high[1], 2, 3, 6, 7)};
  UNROLLED for (size_t j = 0; j < 4; ++j) __builtin_memcpy(to + j * stride, &out[j], sizeof(Quad));
}

// For a cache without values of their own: the keys' first `width` elements, position by position.
template <class Cache>
const std::byte* values_from_keys(const AttentionTask& task, size_t begin, size_t end,
                                  size_t width) {
  constexpr size_t element_bytes = key_tile * Cache::Item::bytes;
  const size_t origin = begin / key_tile * key_tile;
  const std::byte* tile = Cache::keys(task, origin, end);
  float* values = task.widened + attention_stretch * task.padded_head_size;
  for (size_t at = 0; origin + at < end; at += key_tile, tile += task.head_size * element_bytes) {
    for (size_t first = 0; first < width; first += 4) {
      alignas(64) float elements[4 * lanes];
      UNROLLED for (size_t i = 0; i < 4; ++i) {
        store(elements + i * lanes,
              Cache::Item::load(tile + smaller(first + i, task.head_size - 1) * element_bytes));
      }
      UNROLLED for (size_t lane = 0; lane < lanes; lane += 4) {
        transpose_quads(elements + lane, values + (at + lane) * width + first, width);
      }
    }
  }
  return reinterpret_cast<const std::byte*>(values + (begin - origin) * width);
}

template <class Cache>
class Attending {
 public:
  explicit Attending(const AttentionTask& task)
      : task_(task),
        head_(task.padded_head_size),
        value_size_(task.values_in_keys != 0 ? task.values_in_keys : task.head_size),
        queries_(task.scratch),
        sums_(queries_ + task.query_count * head_),
        span_sums_(sums_ + task.query_count * head_),
        scores_(span_sums_ + task.query_count * head_) {}

  void run() {
    const size_t count = task_.query_count;
    size_t begin = ~size_t{0};
    size_t end = 0;
    __builtin_memset(queries_, 0, 2 * count * head_ * sizeof(float));  // And the sums.
    for (size_t i = 0; i < count; ++i) {
      const AttentionTask::Query& query = task_.queries[i];
      __builtin_memcpy(queries_ + i * head_, query.in, task_.head_size * sizeof(float));
      wholes_[i] = query.start;
      begin = smaller(begin, query.begin);
      end = larger(end, query.end);
    }
    floor(queries_, count * head_, queries_);
    for (size_t at = begin / key_tile * key_tile, stop = 0; at < end; at = stop) {
      stop = smaller(end, (at / attention_span + 1) * attention_span);
      add_span(at, stop);
    }
    for (size_t i = 0; i < count; ++i) {
      float* out = task_.queries[i].out;
      Softmax* unfinished = task_.queries[i].unfinished;
      if (unfinished != nullptr) *unfinished = wholes_[i];
      const float total = unfinished != nullptr ? 1 : wholes_[i].total;
      for (size_t j = 0; j < value_size_; ++j) out[j] = sums_[i * head_ + j] / total;
    }
  }

 private:
  using Item = typename Cache::Item;

  float* scores(size_t query, size_t position) const {
    return scores_ + query * score_stride + position % attention_span;
  }

  // Positions within one span, from the start of a key tile.
  void add_span(size_t begin, size_t end) {
    const size_t count = task_.query_count;
    size_t shared_begin = begin;  // The positions that every query sees.
    size_t shared_end = end;
    for (size_t i = 0; i < count; ++i) {
      shared_begin = larger(shared_begin, task_.queries[i].begin);
      shared_end = smaller(shared_end, task_.queries[i].end);
    }
    shared_end = larger(shared_begin, shared_end);
    score(begin, end);

    Softmax spans[attention_queries];
    __builtin_memset(span_sums_, 0, count * head_ * sizeof(float));
    for (size_t i = 0; i < count; ++i) {
      const size_t first = larger(begin, task_.queries[i].begin);
      const size_t stop = smaller(end, task_.queries[i].end);
      if (first >= stop) continue;
      const size_t tile = first / key_tile * key_tile;
      for (size_t hidden = tile; hidden < first; ++hidden) *scores(i, hidden) = -__builtin_inff();
      spans[i] = softmax_numerators(scores(i, tile), stop - tile, task_.score_scale);
      add_values(i, 1, first, smaller(shared_begin, stop));
    }
    add_values(0, count, shared_begin, shared_end);
    for (size_t i = 0; i < count; ++i) {
      const size_t stop = smaller(end, task_.queries[i].end);
      if (larger(begin, task_.queries[i].begin) >= stop) continue;
      add_values(i, 1, shared_end, stop);
      merge_span(wholes_[i], sums_ + i * head_, head_, spans[i], span_sums_ + i * head_,
                 task_.score_scale);
    }
  }

  void score(size_t begin, size_t end) const {
    for (size_t at = begin; at < end; at = end_of_stretch(at)) {
      const size_t stop = smaller(end_of_stretch(at), end);
      multiply_floats<Item>({.x = queries_,
                             .x_stride = head_,
                             .rows = task_.query_count,
                             .items = Cache::keys(task_, at, stop),
                             .vector_stride = task_.head_size * key_tile * Item::bytes,
                             .step_stride = key_tile * Item::bytes,
                             .vectors = (stop - at + key_tile - 1) / key_tile,
                             .steps = task_.head_size,
                             .out = scores(0, at),
                             .out_stride = score_stride,
                             .ahead = 4 * task_.head_size * key_tile * Item::bytes});
    }
  }

  void add_values(size_t first_query, size_t queries, size_t begin, size_t end) const {
    for (size_t at = begin; at < end; at = end_of_stretch(at)) {
      const size_t stop = smaller(end_of_stretch(at), end);
      if (task_.values_in_keys == 0) {
        weigh<Item>(first_query, queries, at, stop, Cache::values(task_, at, stop), head_);
      } else {
        const size_t width = (value_size_ + lanes - 1) / lanes * lanes;
        weigh<F32>(first_query, queries, at, stop, values_from_keys<Cache>(task_, at, stop, width),
                   width);
      }
    }
  }

  template <class Value>
  void weigh(size_t first_query, size_t queries, size_t begin, size_t end, const std::byte* values,
             size_t width) const {
    multiply_floats<Value>({.x = scores(first_query, begin),
                            .x_stride = score_stride,
                            .rows = queries,
                            .items = values,
                            .vector_stride = lanes * Value::bytes,
                            .step_stride = width * Value::bytes,
                            .vectors = width / lanes,
                            .steps = end - begin,
                            .out = span_sums_ + first_query * head_,
                            .out_stride = head_,
                            .resume = true,
                            .ahead = attention_stretch / 2 * width * Value::bytes});
  }

  const AttentionTask& task_;
  size_t head_;
  size_t value_size_;
  float* queries_;
  float* sums_;
  float* span_sums_;
  float* scores_;
  Softmax wholes_[attention_queries] = {};
};

inline void attend(const AttentionTask& task) {
  switch (task.cache_type) {
    case TypeId::f16: Attending<FloatCache<F16>>(task).run(); break;
    case TypeId::q8_0: Attending<BlockCache>(task).run(); break;
    default: Attending<FloatCache<F32>>(task).run(); break;
  }
}

}  // namespace plumb::cpu::SIMD_NAMESPACE
