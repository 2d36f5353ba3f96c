#pragma once

#include "diagnose/specimen.h"

// Projectors (mmproj files), which turn images or audio into vectors of the model's width.
namespace plumb {

Findings check_projector(const Specimen& projector);
Findings check_projector_pair(const Specimen& model, const Specimen& projector);

}  // namespace plumb
