#pragma once

#include "diagnose/inspected_model.h"

namespace plumb {

// Notes on which other engines will refuse these files, however sound, and why.
Findings notes_on_other_engines(const InspectedModel& inspected);

}  // namespace plumb
