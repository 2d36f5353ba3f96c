#pragma once

#include "fuzz/seeds.h"

namespace plumb::fuzz {

// The first file is a JSON Schema, to which a reply is drawn at random.
bool follow_schema(const Files& files);

void add_schema_seeds(Seeds& seeds);

}  // namespace plumb::fuzz
