#pragma once

#include "fuzz/seeds.h"

namespace plumb::fuzz {

// Adds what our writers never make: older forms, companions and lookalikes, mostly derived from the
// seeds that are there. The name of a file that is meant to be refused starts with "unsound".
void add_odd_seeds(Seeds& seeds);

}  // namespace plumb::fuzz
