#define PEAK_NAMESPACE avx_vnni

#include "perf/limits/peak_loops.h"

namespace plumb::peak::avx_vnni {

constexpr size_t vector_bytes = 32;
constexpr size_t chains = 12;

using Codes [[gnu::vector_size(vector_bytes)]] = int8_t;
using CodeSums [[gnu::vector_size(vector_bytes)]] = int32_t;

inline CodeSums add_products(CodeSums sums, Codes a, Codes b) {
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(a), "x"(b));
  return sums;
}

}  // namespace plumb::peak::avx_vnni

#include "perf/limits/loop_bodies.h"

const plumb::peak::Loops plumb::peak::avx_vnni_loops = avx_vnni::loops;
