#define PEAK_NAMESPACE avx512

#include <immintrin.h>

#include "perf/limits/peak_loops.h"

namespace plumb::peak::avx512 {

constexpr size_t vector_bytes = 64;
constexpr size_t chains = 16;

using Codes [[gnu::vector_size(vector_bytes)]] = int8_t;
using CodeSums [[gnu::vector_size(vector_bytes)]] = int32_t;

inline CodeSums add_products(CodeSums sums, Codes a, Codes b) {
  return reinterpret_cast<CodeSums>(_mm512_dpbusd_epi32(
      reinterpret_cast<__m512i>(sums), reinterpret_cast<__m512i>(a), reinterpret_cast<__m512i>(b)));
}

}  // namespace plumb::peak::avx512

#include "perf/limits/loop_bodies.h"

const plumb::peak::Loops plumb::peak::avx512_loops = avx512::loops;
