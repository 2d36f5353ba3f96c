#pragma once

#include "fuzz/seeds.h"

namespace plumb::fuzz {

// The first file's name says who receives. For "worker" and "root" the other files are a script, as
// in script.h, and a root's own bytes choose its job. "zmtp" is the bytes of a connection. Any
// other name means a cluster key and an address.
bool fuzz_messages(const Files& files);

// Recorded from real jobs.
void add_message_seeds(Seeds& seeds);

}  // namespace plumb::fuzz
