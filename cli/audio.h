#pragma once

#include <vector>

#include "cli/console.h"
#include "cli/options.h"
#include "load/model_files.h"

namespace plumb {

// The embeddings for --audio, which replace token embeddings: rows of d_model floats.
Result<std::vector<float>> audio_vectors(const ModelFiles& projector, const Options& options,
                                         Console& console);

}  // namespace plumb
