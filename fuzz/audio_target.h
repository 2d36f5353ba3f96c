#pragma once

#include "fuzz/seeds.h"

namespace plumb::fuzz {

// The first file is what --audio or --mmproj is given. A projector is run only if it is thorough.
bool fuzz_audio(const Files& files);

void add_audio_seeds(Seeds& seeds, const std::string& folder);

}  // namespace plumb::fuzz
