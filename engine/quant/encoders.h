#pragma once

#include <cstddef>
#include <span>

// From floats to blocks, as Coding::encode describes.
namespace plumb::codings {

bool encode_q4_0(std::span<const float> values, std::byte* out);
bool encode_q8_0(std::span<const float> values, std::byte* out);

}  // namespace plumb::codings
