#pragma once

#include "perf/limits/peak_loops.h"

// The loops, written once. An instruction set defines `vector_bytes`, `chains`, `Codes`, `CodeSums`
// and `add_products` in the namespace PEAK_NAMESPACE, and then includes this.
namespace plumb::peak::PEAK_NAMESPACE {

using Floats [[gnu::vector_size(vector_bytes)]] = float;
using Words [[gnu::vector_size(vector_bytes), gnu::may_alias]] = uint64_t;

constexpr size_t rounds = 8192;  // Two products a round still fit a 16-bit sum.
constexpr size_t prefetch_distance = 4096;

// The compiler forgets what it knew of `x`, so it can neither hoist a product nor skip a round.
template <class Vector>
void hide(Vector& x) {
#if defined(__SSE2__)
  asm volatile("" : "+v"(x));
#elif defined(__aarch64__)
  asm volatile("" : "+w"(x));
#else
  asm volatile("" : "+m"(x));
#endif
}

// Inlined, it would drive the sums of the loop before it out of their registers.
template <class Vector>
[[gnu::noinline]] uint64_t total_of(const Vector* vectors, size_t count) {
  uint64_t total = 0;
  for (size_t i = 0; i < count; ++i) {
    for (size_t lane = 0; lane < vector_bytes / sizeof(vectors[i][0]); ++lane) {
      total += static_cast<uint64_t>(vectors[i][lane]);
    }
  }
  return total;
}

inline Floats add_products(Floats sums, Floats a, Floats b) { return a * b + sums; }

// Independent chains of sums hide the latency of each.
template <class Factors, class Sums>
uint64_t products() {
  Factors a = Factors{} + 1;
  Factors b = a;
  hide(b);
  Sums sums[chains] = {};
  for (size_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 16
    for (Sums& chain : sums) {
      hide(a);
      Sums sum = add_products(chain, a, b);
      hide(sum);
      chain = sum;
    }
  }
  Sums finished[chains];
#pragma GCC unroll 16
  for (size_t i = 0; i < chains; ++i) finished[i] = sums[i];
  return total_of(finished, chains);
}

template <size_t Streams, bool Prefetch>
uint64_t read_streams(const std::byte* data, size_t bytes) {
  const size_t stream_bytes = bytes / Streams;
  Words sums[Streams] = {};
  for (size_t at = 0; at < stream_bytes; at += line_bytes) {
#pragma GCC unroll 8
    for (size_t stream = 0; stream < Streams; ++stream) {
      const std::byte* line = data + stream * stream_bytes + at;
      if constexpr (Prefetch) __builtin_prefetch(line + prefetch_distance, 0, 2);
      Words sum = {};
#pragma GCC unroll 4
      for (size_t i = 0; i < line_bytes; i += vector_bytes) {
        sum += *reinterpret_cast<const Words*>(line + i);
      }
      sums[stream] += sum;
    }
  }
  Words total = {};
#pragma GCC unroll 8
  for (const Words sum : sums) total += sum;
  return total_of(&total, 1);
}

template <size_t Streams = most_streams>
uint64_t read(const std::byte* data, size_t bytes, Reading how) {
  if constexpr (Streams > 1) {
    if (how.streams < Streams) return read<Streams / 2>(data, bytes, how);
  }
  return how.prefetch ? read_streams<Streams, true>(data, bytes)
                      : read_streams<Streams, false>(data, bytes);
}

constexpr Loops loops{read<>, products<Codes, CodeSums>, products<Floats, Floats>};

}  // namespace plumb::peak::PEAK_NAMESPACE
