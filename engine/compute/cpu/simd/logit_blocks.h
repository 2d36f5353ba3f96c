#pragma once

#include "compute/cpu/definitions.h"
#include "compute/cpu/simd/elementwise.h"

// The SIMD versions of what definitions.h has for logits.
namespace plumb::cpu::SIMD_NAMESPACE {

// Masks have all bits of a lane set, or none.
SIMD_INLINE Ints finite_mask(Floats x) {
  return ((bits_of(x) & splat(magnitude_bits)) - splat(infinity_bits)) >> 31;
}

SIMD_INLINE Floats select(Ints mask, Floats if_set, Floats otherwise) {
  return from_bits(bits_of(otherwise) ^ ((bits_of(otherwise) ^ bits_of(if_set)) & mask));
}

inline void soft_cap(float* logits, size_t count, float cap) {
  for (size_t i = 0; i < count; i += lanes) {
    const Floats logit = load_floats(logits + i);
    const Floats x = floored(logit);
    const Ints magnitude = bits_of(x) & splat(magnitude_bits);
    const Floats z = from_bits(magnitude) / splat(cap);
    const Floats square = z * z;
    const Floats e = exp(splat(-2.F) * z);
    const Ints is_low = bits_of(z - splat(tanh_ratio_limit)) >> 31;
    const Floats above =
        select(is_low, fma(square + splat(105.F), square, splat(945.F)), splat(1.F) - e);
    const Floats below = select(
        is_low, fma(fma(square, splat(15.F), splat(420.F)), square, splat(945.F)), splat(1.F) + e);
    const Floats limit = from_bits(bits_of(splat(cap)) | (bits_of(x) ^ magnitude));
    store(logits + i,
          select(finite_mask(logit), select(is_low, x, limit) * (above / below), logit));
  }
}

SIMD_INLINE Ints splat_word(uint32_t word) { return splat(static_cast<int32_t>(word)); }

// `offset` is the index times hash_step.
SIMD_INLINE Ints hash_mix(Ints word, Ints offset) {
  const auto folded = [](Ints x, int bits) { return x ^ ((x >> bits) & splat_word(~0U >> bits)); };
  word = folded(word + offset, 16) * splat_word(hash_factors[0]);
  return folded(folded(word, 13) * splat_word(hash_factors[1]), 16);
}

constexpr int32_t lane_numbers[lanes] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

inline void hash_block(const float* logits, uint32_t (&hash)[2]) {
  Ints offset = load_ints(lane_numbers) * splat_word(hash_step);
  Ints first = splat(0);
  Ints second = splat(0);
  for (size_t i = 0; i < logit_block_size; i += lanes) {
    const Ints bits = load_ints(logits + i);
    const Ints is_not_zero = (splat(0) - (bits & splat(magnitude_bits))) >> 31;
    const Ints mixed = hash_mix(bits & is_not_zero, offset);
    first = first + mixed;
    second = second + hash_mix(mixed, offset);
    offset = offset + splat_word(uint32_t{lanes} * hash_step);
  }
  hash[0] = static_cast<uint32_t>(sum(first));
  hash[1] = static_cast<uint32_t>(sum(second));
}

inline uint32_t first_with(const float* values, float peak) {
  // Counted from the end, so that the first is the largest.
  constexpr auto size = static_cast<float>(logit_block_size);
  Floats from_end = splat(size) - to_floats(load_ints(lane_numbers));
  Floats found = splat(0.F);
  for (size_t i = 0; i < logit_block_size; i += lanes) {
    found = max(found, zero_where_less(load_floats(values + i), splat(peak), from_end));
    from_end = from_end - splat(float{lanes});
  }
  return static_cast<uint32_t>(size - largest(found));
}

inline BlockSummary summarize_block(const LogitBlockTask& task) {
  BlockSummary block{};
  float values[logit_block_size];  // The changed logits, and then their weights.
  Ints finite = splat(0);
  Floats peaks = splat(-__builtin_inff());
  for (size_t i = 0; i < logit_block_size; i += lanes) {
    const Floats raw = load_floats(task.logits + i);
    finite = finite - finite_mask(raw);
    Floats x = floored(raw);
    if (task.changes != nullptr) x = floored(x + load_floats(task.changes + i));
    store(values + i, x);
    peaks = max(peaks, x);
  }
  block.non_finite = static_cast<uint32_t>(logit_block_size - sum(finite));
  if (block.non_finite != 0) return block;
  block.largest = largest(peaks);
  if (task.fractions == nullptr) block.chosen = first_with(values, block.largest);
  if (task.weighs) {
    Floats sums = splat(0.F);
    for (size_t i = 0; i < logit_block_size; i += lanes) {
      const Floats weights = softmax_weight(splat(0.5F) * load_floats(values + i),
                                            0.5F * block.largest, 2 * task.scale);
      store(values + i, weights);
      sums = sums + weights;
    }
    block.total = tree_sum(sums);
    float by_lane[lanes];
    store(by_lane, sums);
    if (task.fractions != nullptr)
      block.chosen = definition::draw_in_block(values, by_lane, task.fractions);
  }
  block.chosen_logit = definition::floored(task.logits[block.chosen]);
  if (task.hashes) hash_block(task.logits, block.hash);
  return block;
}

}  // namespace plumb::cpu::SIMD_NAMESPACE
