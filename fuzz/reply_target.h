#pragma once

#include "fuzz/seeds.h"

namespace plumb::fuzz {

// The first file's name is the kind of engine, and its bytes are the prompt. The others are what
// the engine answers, in turn; a name that is a number is the HTTP status. For "dllama" they are
// its tokenizer and its output.
bool fuzz_replies(const Files& files);

void add_reply_seeds(Seeds& seeds);

}  // namespace plumb::fuzz
