#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "model/row_order.h"

namespace plumb {

// A rotation that a file has folded into a matrix, so that it quantizes better: it stores W D H for
// W, where D has the signs and H is a normalized Walsh-Hadamard matrix for each block of columns.
// Both are their own inverses, so W x is the stored matrix times H D x.
//
// This defines the bits for every device: neighbours become their sum and difference, then values
// 2 apart, 4 apart and so on; then each is multiplied by norm().
struct Hadamard {
  static constexpr uint64_t largest_block = 4096;  // Fits Vulkan's least shared memory.

  uint64_t block = 1;
  std::vector<int8_t> signs;  // 1 or -1, for each column.
  Transposition order = {};   // Column i takes the input's element order.place(i).

  bool is_sound() const;
  float norm() const;

  // out = H D x
  void apply(std::span<const float> x, std::span<float> out) const;
  // Turns a stored row into W's, but leaves its columns in their order.
  void unfold(std::span<float> row) const;
};

void fields(auto& io, Hadamard& h) {
  io(h.block, h.signs, h.order.outer, h.order.inner, h.order.piece);
}

}  // namespace plumb
