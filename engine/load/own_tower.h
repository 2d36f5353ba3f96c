#pragma once

#include "load/model_files.h"

namespace plumb {

bool has_own_tower(const ModelFiles& model);  // A vision tower, as a multimodal folder has.

}  // namespace plumb
