#pragma once

#include "fuzz/seeds.h"

namespace plumb::fuzz {

// The first file is the body of a request to the server. Its name says to which route.
bool answer_request(const Files& files);

void add_request_seeds(Seeds& seeds);

}  // namespace plumb::fuzz
