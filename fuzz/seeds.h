#pragma once

#include <map>

#include "fuzz/targets.h"

namespace plumb::fuzz {

using Seeds = std::multimap<std::string, Files>;  // By target.

// Sound starting inputs by target, from our own writers and fixtures. `scratch` is a folder to
// write in.
Seeds starting_inputs(const std::string& scratch);

}  // namespace plumb::fuzz
