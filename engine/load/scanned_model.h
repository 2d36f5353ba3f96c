#pragma once

#include "diagnose/inspected_model.h"

namespace plumb {

// The model of `inspected`, whose weights are scanned for damage as they are read, and whose
// check_weights gives the verdict.
Model scanned_model(InspectedModel inspected);

// Once `model` will not be loaded again. That frees the room of files that were deleted meanwhile,
// and spares the process a wait at its end, while Linux takes its watches off them.
void close_files(Model& model);

}  // namespace plumb
