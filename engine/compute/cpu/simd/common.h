#pragma once

#include <cstddef>
#include <cstdint>

#include "compute/cpu/constants.h"
#include "compute/cpu/kernels.h"

// The SIMD kernels are written once, on vectors of 16 lanes. Each instruction set has a file that
// defines `Floats`, `Ints`, `BlockDot`, `GroupDot` and its tile sizes in the namespace
// SIMD_NAMESPACE, and then includes kernel_set.h. The namespace keeps the linker from mixing up
// their inline functions.

// Loops over registers must be unrolled, or their arrays end up in memory. Sanitizer builds do
// without, since instrumenting the unrolled code takes minutes.
#if defined(PLUMB_SANITIZED)
#define UNROLLED
#define SIMD_INLINE inline
#else
#define SIMD_INLINE inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 64")
#endif
#define NOT_UNROLLED _Pragma("GCC unroll 1")

namespace plumb::cpu::SIMD_NAMESPACE {

constexpr size_t lanes = 16;
constexpr size_t prefetch_distance = 4096;

// Into the second-level cache, which can wait for more lines at once than the first. On Zen 4 that
// streams 1.3 to 1.6 times as fast.
SIMD_INLINE void prefetch(const void* at) { __builtin_prefetch(at, 0, 2); }

SIMD_INLINE size_t smaller(size_t a, size_t b) { return a < b ? a : b; }
SIMD_INLINE size_t larger(size_t a, size_t b) { return a > b ? a : b; }

template <class T>
SIMD_INLINE T read(const void* at) {
  T value;
  __builtin_memcpy(&value, at, sizeof(value));
  return value;
}

}  // namespace plumb::cpu::SIMD_NAMESPACE
