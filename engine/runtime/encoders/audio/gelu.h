#pragma once

#include <span>

namespace plumb::audio_encoder {

// x becomes x Phi(x): the GELU with erf, not the one with tanh. Phi is good to 1e-10.
void apply_gelu(std::span<float> values);

}  // namespace plumb::audio_encoder
