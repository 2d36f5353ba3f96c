#pragma once

#include "plumbline/plumbline.h"
#include "runtime/placement.h"

namespace plumb::api {

Result<PlacementRequest> request_for(const plumbline::Hardware& hardware);

// The range check that the command line does for a flag. NaN always fails.
Status check_range(std::string_view option, double value, double most);

}  // namespace plumb::api
