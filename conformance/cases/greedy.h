#pragma once

#include "conformance/cases/harness.h"

namespace plumb {

// How many tokens of a reply the reference might also have chosen by greedy decoding.
struct Followed {
  size_t tokens = 0;
  std::string fault;  // Empty if none was found.
};

Result<Followed> follow_greedy(Harness& harness, const Prompt& prompt, const Reply& reply);

// By how much a token may fall short of the best one after `ids`, and still be a sound choice.
Result<double> tie_margin(Harness& harness, std::span<const TokenId> ids);

// The short string that most of `text` repeats, if there is one.
std::optional<std::string> repeated_unit(std::string_view text);

}  // namespace plumb
