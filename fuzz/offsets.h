#pragma once

#include "diagnose/inspected_model.h"
#include "fuzz/virtual_files.h"

namespace plumb::fuzz {

// An offset that loses its high bits crashes nothing: it just reads the wrong weights. So what was
// made of `files`, which have no fault as containers, is worked out a second time.
void check_offsets(const InspectedModel& inspected, const Files& files);

}  // namespace plumb::fuzz
