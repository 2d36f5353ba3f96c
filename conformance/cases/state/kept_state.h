#pragma once

#include "load/model_files.h"

namespace plumb {

// What a model keeps of a sequence that an engine cannot just cut off at any token.
struct KeptState {
  uint64_t window = 0;  // The widest; 0 if no layer slides.
  bool recurs = false;
};

// For a model that we do not run, `model` is null, and the keys and tensors' names tell.
KeptState kept_state_of(const ModelFiles& files, const Model* model);

}  // namespace plumb
