#pragma once

#include <span>
#include <string>

#include "base/random.h"

namespace plumb::fuzz {

// The choices of one mutation, all of which follow from its seed.
class Dice {
 public:
  // `words` are the names and magic numbers that the engine looks for.
  Dice(uint64_t seed, std::span<const std::string> words) : seed_(seed), words_(words) {}

  uint64_t below(uint64_t count) { return random_bits(seed_, draws_++) % count; }
  bool one_in(uint64_t count) { return below(count) == 0; }

  template <class Items>
  auto& pick(Items& items) {
    return *(std::begin(items) + static_cast<ptrdiff_t>(below(std::size(items))));
  }

  std::string word() { return words_.empty() ? "word" : pick(words_); }

  uint64_t boundary() {
    constexpr int powers[] = {31, 32, 32, 33, 62, 63};
    return uint64_t{1} << pick(powers);
  }

  // Adding a boundary such as 2^32 keeps the low bits valid, so code that truncates sees no change.
  uint64_t moved(uint64_t value) {
    const uint64_t edge = boundary();
    const uint64_t choices[] = {value + edge,
                                value + edge,
                                edge,
                                edge - 1,
                                edge - value,
                                ~uint64_t{0},
                                0,
                                1,
                                value + 1,
                                value - 1,
                                value * 2,
                                value / 2,
                                value + 32,
                                below(64),
                                32 * below(9)};
    return pick(choices);
  }

  double real() {
    constexpr double choices[] = {0,     -1,   0.5,   1,    2.5,    1e-5,  1e4,
                                  1e-45, 3e38, 1e300, -0.0, 0x1p63, 0x1p64};
    return pick(choices);
  }

 private:
  uint64_t seed_;
  std::span<const std::string> words_;
  uint64_t draws_ = 0;
};

}  // namespace plumb::fuzz
