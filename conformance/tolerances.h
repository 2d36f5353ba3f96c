#pragma once

// How far sound arithmetic may be from a golden, in relative RMS.
namespace plumb {

// Two f32 programs differ by their order of summation, about 1e-6 for each matrix on the way.
constexpr double exact_tolerance = 1e-4;

// Rounding to f16 moves a cached value by 2e-4 of itself, and rounding to 8 bits moves a block of
// normal values by 5e-3 of its RMS, and one with an outlier by up to 1.3e-2. Each layer adds such
// errors several times, and sharp attention multiplies them. A wrong rope or a swapped matrix is
// off by 0.3 and more.
constexpr double f16_cache_tolerance = 0.01;
constexpr double eight_bit_tolerance = 0.1;

}  // namespace plumb
