#pragma once

#include <span>
#include <vector>

#include "media/recording.h"

namespace plumb::audio {

// Whisper encodes 30 s at a time, as a frame for every 10 ms.
constexpr size_t piece_samples = 30 * sample_rate;
constexpr size_t piece_frames = 3000;

// Whisper's features: piece_frames rows of `bins`. Silence fills `samples` up to piece_samples.
std::vector<float> log_mel(std::span<const float> samples, size_t bins);

}  // namespace plumb::audio
