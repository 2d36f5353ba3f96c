#pragma once

#include <map>

#include "fuzz/targets.h"

namespace plumb::fuzz {

// Sound starting inputs by target, from our own writers and fixtures. `scratch` is a folder to
// write in.
std::multimap<std::string, Files> starting_inputs(const std::string& scratch);

}  // namespace plumb::fuzz
