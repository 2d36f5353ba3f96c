#pragma once

#include "compute/cpu/simd/elementwise.h"
#include "compute/cpu/simd/float_product.h"

namespace plumb::cpu::SIMD_NAMESPACE {

template <class Item>
void attend_on(const AttentionTask& task) {
  const size_t count = task.query_count;
  const size_t head = task.padded_head_size;
  float* queries = task.scratch;
  float* sums = queries + count * head;
  float* scores = sums + count * head;

  size_t shared = task.queries[0].positions;  // Positions that every query sees.
  size_t seen = shared;                       // Positions that any does.
  for (size_t i = 0; i < count; ++i) {
    __builtin_memcpy(queries + i * head, task.queries[i].in, task.head_size * sizeof(float));
    shared = smaller(shared, task.queries[i].positions);
    seen = larger(seen, task.queries[i].positions);
  }

  multiply_floats<Item>({.x = queries,
                         .x_stride = head,
                         .rows = count,
                         .items = task.keys,
                         .vector_stride = task.head_size * key_tile * Item::bytes,
                         .step_stride = key_tile * Item::bytes,
                         .vectors = (seen + key_tile - 1) / key_tile,
                         .steps = task.head_size,
                         .out = scores,
                         .out_stride = task.score_stride});

  float totals[attention_queries];
  for (size_t i = 0; i < count; ++i) {
    totals[i] = soften(scores + i * task.score_stride, task.queries[i].positions, task.score_scale);
  }

  const auto add_values = [&](size_t query, size_t queries_at_once, size_t begin, size_t end) {
    multiply_floats<Item>({.x = scores + query * task.score_stride + begin,
                           .x_stride = task.score_stride,
                           .rows = queries_at_once,
                           .items = task.values + begin * head * Item::bytes,
                           .vector_stride = lanes * Item::bytes,
                           .step_stride = head * Item::bytes,
                           .vectors = head / lanes,
                           .steps = end - begin,
                           .out = sums + query * head,
                           .out_stride = head,
                           .resume = begin != 0});
  };
  constexpr size_t stretch = 128;  // Values that stay in the first cache while all tiles pass.
  for (size_t at = 0; at < shared; at += stretch) {
    add_values(0, count, at, smaller(at + stretch, shared));
  }
  for (size_t i = 0; i < count; ++i) {
    const AttentionTask::Query& query = task.queries[i];
    if (query.positions > shared) add_values(i, 1, shared, query.positions);
    for (size_t j = 0; j < task.head_size; ++j) query.out[j] = sums[i * head + j] / totals[i];
  }
}

inline void attend(const AttentionTask& task) {
  task.f16_cache ? attend_on<F16>(task) : attend_on<F32>(task);
}

}  // namespace plumb::cpu::SIMD_NAMESPACE
