#define PEAK_NAMESPACE neon

#include <arm_neon.h>

#include "perf/limits/peak_loops.h"

namespace plumb::peak::neon {

constexpr size_t vector_bytes = 16;
constexpr size_t chains = 16;

using Codes [[gnu::vector_size(vector_bytes)]] = int8_t;
using CodeSums [[gnu::vector_size(vector_bytes)]] = int32_t;

inline CodeSums add_products(CodeSums sums, Codes a, Codes b) {
  return reinterpret_cast<CodeSums>(vdotq_s32(reinterpret_cast<int32x4_t>(sums),
                                              reinterpret_cast<int8x16_t>(a),
                                              reinterpret_cast<int8x16_t>(b)));
}

}  // namespace plumb::peak::neon

#include "perf/limits/loop_bodies.h"

const plumb::peak::Loops plumb::peak::neon_loops = neon::loops;
