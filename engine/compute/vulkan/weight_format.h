#pragma once

#include <array>
#include <vector>

#include "model/tensor.h"

// How weights lie on a GPU: the file's own codes and scales, rearranged so that one shader reads
// every type with aligned, coalesced loads. weights.glsl is the other half.
//
// A matrix is cut into panels of 8 rows, and a row into runs of 32 weights. A panel holds
//   for each run    its codes, in units of 16 bytes and then of 4, each unit for all 8 rows; and
//                   for most types 2 bytes of scale for each row
//   for each block  its scale and its minimum in f16 for each row, if the type has them
//   a Tensor's own scales for each row, if it has any, the last columns' first
//   the 8 biases
// Codes lie in planes of 8, 4, 2 and 1 bits, such that one shift and mask gives four of them.
//
// A type with a code book has the low bytes of a run's indices in place of codes, and then a word
// of signs. Its 2 bytes have the indices' high bits and two steps, and its minimum is
// CodeBook::unit. IQ1 has only that word: a nibble for each index's sign and 3 high bits, and then
// the steps. The code book follows the last panel.
namespace plumb::vulkan {

constexpr uint64_t panel_rows = 8;
constexpr uint64_t run_columns = 32;

// The numbers are those of weights.glsl.
enum class Scaling : uint8_t {
  unscaled,
  brain_floats,
  half_by_run,
  power_by_run,
  byte_by_half,  // Bits 7 to 14 of an f16 that is 2^-7 of the scale.
  by_block,
  two_steps,  // From here on there are 2 bytes by run, beside the block's.
  indexed_fours,
  indexed_eights,
  indexed_trits,
  step_and_min,
  two_steps_and_mins,
};

struct WeightFormat {
  uint32_t bits = 0;
  Scaling scaling = Scaling::unscaled;
  uint32_t zero_code = 0;
  const int8_t* table = nullptr;  // What the 16 codes stand for, if they are looked up.
  const TensorType* type = nullptr;
  uint32_t runs_in_scale = 0;  // Of a Tensor's own scales; 0 without them.

  static WeightFormat of(const TensorType& type);  // A runnable one.
  static WeightFormat of(const Tensor& weights);
  bool operator==(const WeightFormat& other) const = default;

  std::vector<uint32_t> shader_constants() const;  // Those with the ids 0 to 7.
  uint64_t panel_words(uint64_t columns) const;
  std::vector<uint32_t> code_book() const;  // Empty if the type has none.

  // Up to 8 rows, one after another as in a file, and likewise their scales. `panel` starts as
  // zeros.
  void pack_panel(const std::byte* rows, const float* scales, std::span<const float> biases,
                  uint64_t columns, std::span<uint32_t> panel) const;
};

}  // namespace plumb::vulkan
