#pragma once

#include "diagnose/inspected_model.h"

namespace plumb {

// The model of `inspected`, whose weights are scanned for damage as they are read, and whose
// check_weights gives the verdict.
Model scanned_model(InspectedModel inspected);

// Call it once `model` will not be loaded again. It frees the disk space of files deleted
// meanwhile, and spares the process a wait at exit while Linux removes its file watches.
void close_files(Model& model);

}  // namespace plumb
