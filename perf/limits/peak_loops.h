#pragma once

#include <cstddef>
#include <cstdint>

// Loops that do nothing but read or multiply. Like the kernels, they are compiled for instructions
// that the host may lack, and so share no inline function with other files.
namespace plumb::peak {

constexpr size_t line_bytes = 64;
constexpr size_t most_streams = 8;

// Which way is fastest differs between processors.
struct Reading {
  size_t streams;  // A power of two, up to most_streams.
  bool prefetch;
};

struct Loops {
  // The sum of the 64-bit words. `data` starts a line; `bytes` is a multiple of most_streams lines.
  uint64_t (*read)(const std::byte* data, size_t bytes, Reading how);

  // These work for some microseconds. They multiply ones and return the sum, so a loop counts its
  // own products.
  uint64_t (*int8_products)();
  uint64_t (*float_products)();
};

extern const Loops scalar_loops;
extern const Loops avx2_loops;
extern const Loops avx_vnni_loops;
extern const Loops avx512_loops;
extern const Loops neon_loops;

}  // namespace plumb::peak
