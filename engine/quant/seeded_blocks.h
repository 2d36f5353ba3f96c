#pragma once

#include "quant/tensor_type.h"

namespace plumb {

// Blocks of a quantized or 8-bit type with random codes and scales of either sign, which needs no
// encoder. Each block is a function of the seed and its index alone.
class SeededBlocks {
 public:
  // The weights' RMS is about `size`.
  SeededBlocks(const TensorType& type, uint64_t seed, double size);

  void fill(uint64_t first_block, std::span<std::byte> blocks) const;

 private:
  void fill_codes(uint64_t index, std::span<std::byte> block) const;
  bool scales_by_powers() const { return &type_ == &tensor_type(TypeId::mxfp4); }
  template <class Scale>
  void set_scales(std::span<std::byte> block, const Scale& scale_at) const;
  double size_of_codes() const;

  const TensorType& type_;
  uint64_t seed_;
  double scale_;
};

}  // namespace plumb
