#pragma once

#include "base/progress.h"
#include "runtime/encoders/audio/stage.h"

namespace plumb::audio_encoder {

// Rows of the projector's output width: piece_vectors() for every 30 s of `samples` that are begun.
Result<std::vector<float>> encode_audio(const Projector& projector, std::span<const float> samples,
                                        const Processor& processor, const Progress& progress);

// No less than hear() holds at once, with its samples and its result.
uint64_t encoding_memory(const Projector& projector, uint64_t samples, uint64_t threads);

}  // namespace plumb::audio_encoder
