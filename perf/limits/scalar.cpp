// The compiler vectorizes the scalar kernels, so their roof is that of the baseline's vectors: SSE2
// or NEON, which make eight products at a time of codes widened to 16 bits.

#define PEAK_NAMESPACE scalar

#include "perf/limits/peak_loops.h"

namespace plumb::peak::scalar {

constexpr size_t vector_bytes = 16;
#if defined(__aarch64__)
constexpr size_t chains = 16;
#else
constexpr size_t chains = 12;
#endif

using Codes [[gnu::vector_size(vector_bytes)]] = int16_t;
using CodeSums = Codes;

inline CodeSums add_products(CodeSums sums, Codes a, Codes b) { return a * b + sums; }

}  // namespace plumb::peak::scalar

#include "perf/limits/loop_bodies.h"

const plumb::peak::Loops plumb::peak::scalar_loops = scalar::loops;
