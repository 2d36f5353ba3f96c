#pragma once

#include <cstdint>
#include <optional>

namespace plumb {

// Sizes that come from a file are uint64_t and go through these; nullopt means overflow.
constexpr std::optional<uint64_t> checked_add(uint64_t a, uint64_t b) {
  uint64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) return std::nullopt;
  return sum;
}

constexpr std::optional<uint64_t> checked_multiply(uint64_t a, uint64_t b) {
  uint64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) return std::nullopt;
  return product;
}

// For sizes that are already bounded.
constexpr uint64_t divide_up(uint64_t value, uint64_t step) { return (value + step - 1) / step; }
constexpr uint64_t round_up(uint64_t value, uint64_t step) { return divide_up(value, step) * step; }

// The half-open interval [begin, end) of rows, columns, heads or bytes.
struct Range {
  uint64_t begin = 0;
  uint64_t end = 0;

  constexpr uint64_t size() const { return end - begin; }
  constexpr bool empty() const { return begin == end; }
  constexpr bool contains(uint64_t index) const { return index >= begin && index < end; }
  constexpr Range scaled(uint64_t factor) const { return {begin * factor, end * factor}; }
  bool operator==(const Range& other) const = default;
};

}  // namespace plumb
