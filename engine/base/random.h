#pragma once

#include <cstdint>

namespace plumb {

// 64 random bits as a pure function of a seed and an index, so that neither order nor threads
// matter. The mixer is SplitMix64's (Steele, Lea and Flood, 2014).
constexpr uint64_t random_bits(uint64_t seed, uint64_t index) {
  const auto mix = [](uint64_t z) {
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
    z = (z ^ z >> 27) * 0x94D049BB133111EB;
    return z ^ z >> 31;
  };
  constexpr uint64_t golden_ratio = 0x9E3779B97F4A7C15;
  return mix(mix(seed + golden_ratio) + (index + 1) * golden_ratio);
}

// Uniform in [0, 1).
constexpr double random_fraction(uint64_t seed, uint64_t index) {
  return static_cast<double>(random_bits(seed, index) >> 11) * 0x1p-53;
}

}  // namespace plumb
