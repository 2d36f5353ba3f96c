#pragma once

#include "plumbline/plumbline.h"
#include "runtime/placement.h"

namespace plumb::api {

Result<PlacementRequest> request_for(const plumbline::Hardware& hardware);

// What the command line's parser does for a flag. NaN is in no range.
Status check_range(std::string_view option, double value, double most);

}  // namespace plumb::api
