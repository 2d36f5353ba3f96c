#pragma once

#include <cstddef>
#include <span>

// From floats to blocks, as Coding::encode describes.
namespace plumb::codings {

bool encode_q4_0(std::span<const float> x, std::byte* out);
bool encode_q4_1(std::span<const float> x, std::byte* out);
bool encode_q5_0(std::span<const float> x, std::byte* out);
bool encode_q5_1(std::span<const float> x, std::byte* out);
bool encode_q8_0(std::span<const float> x, std::byte* out);
bool encode_q4_k(std::span<const float> x, std::byte* out);
bool encode_q5_k(std::span<const float> x, std::byte* out);
bool encode_q6_k(std::span<const float> x, std::byte* out);

}  // namespace plumb::codings
