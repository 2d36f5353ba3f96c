#pragma once

#include <vector>

#include "base/byte_source.h"
#include "base/sizes.h"

namespace plumb::audio {

constexpr uint64_t sample_rate = 16000;  // Of what the mel front end takes.
constexpr uint64_t most_seconds = 3600;
constexpr uint64_t most_file_bytes = (uint64_t{1} << 31) - 1;

// A WAV or FLAC file that is whole and sound.
struct Recording {
  SourcePtr source;
  uint64_t rate = 0;
  uint64_t channels = 0;
  uint64_t frames = 0;

  double seconds() const { return static_cast<double>(frames) / static_cast<double>(rate); }
  uint64_t sample_count() const { return divide_up(frames * sample_rate, rate); }
};

// Looks at every sample but keeps none, so that a fault is found before anything slow is done.
// `most_samples` counts all channels, and bounds that work.
Result<Recording> examine_recording(const SourcePtr& source, uint64_t most_samples = UINT64_MAX);

// The mean of the channels, at sample_rate.
Result<std::vector<float>> read_samples(const Recording& recording);

}  // namespace plumb::audio
