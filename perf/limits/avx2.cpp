#define PEAK_NAMESPACE avx2

#include <immintrin.h>

#include "perf/limits/peak_loops.h"

namespace plumb::peak::avx2 {

constexpr size_t vector_bytes = 32;
constexpr size_t chains = 12;

using Codes [[gnu::vector_size(vector_bytes)]] = int8_t;
using CodeSums [[gnu::vector_size(vector_bytes)]] = int16_t;

// A kernel also has to widen its sums now and then; the narrower its codes, the more rarely.
inline CodeSums add_products(CodeSums sums, Codes a, Codes b) {
  return sums + reinterpret_cast<CodeSums>(_mm256_maddubs_epi16(reinterpret_cast<__m256i>(a),
                                                                reinterpret_cast<__m256i>(b)));
}

}  // namespace plumb::peak::avx2

#include "perf/limits/loop_bodies.h"

const plumb::peak::Loops plumb::peak::avx2_loops = avx2::loops;
