#pragma once

#include <vector>

#include "cli/console.h"
#include "cli/options.h"
#include "load/model_files.h"

namespace plumb {

// What stands in for token embeddings for --audio: row after row, each as wide as the model.
Result<std::vector<float>> audio_vectors(const ModelFiles& projector, const Options& options,
                                         Console& console);

}  // namespace plumb
