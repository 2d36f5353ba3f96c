#pragma once

#include "diagnose/inspected_model.h"

// Projectors (mmproj files), which turn images or audio into vectors of the model's width.
namespace plumb {

Findings check_projector(const InspectedModel& projector);
Findings check_projector_pair(const InspectedModel& model, const InspectedModel& projector);

}  // namespace plumb
