#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

// Activations on their way to a matrix that will round them to 8 bits. A block travels as its
// largest magnitude and its codes, in little more than a quarter of the bytes, and comes back as
// floats that round to the very same block.
namespace plumb {

constexpr uint64_t rounded_bytes(uint64_t values, uint64_t block) {
  return values / block * (sizeof(float) + block);
}

// `block` is a multiple of 32, and `values` are whole blocks.
void round_blocks(std::span<const float> values, size_t block, std::byte* out);
void widen_blocks(const std::byte* rounded, size_t block, std::span<float> values);

}  // namespace plumb
