#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

// The wire format for activations that the next matrix will quantize to 8 bits anyway. A block is
// its largest magnitude and its codes, little more than a quarter of the bytes. It dequantizes to
// floats that quantize to the very same block.
namespace plumb {

constexpr uint64_t rounded_bytes(uint64_t values, uint64_t block) {
  return values / block * (sizeof(float) + block);
}

// `block` is a multiple of 32, and `values` are whole blocks.
void round_blocks(std::span<const float> values, size_t block, std::byte* out);
void widen_blocks(const std::byte* rounded, size_t block, std::span<float> values);

}  // namespace plumb
