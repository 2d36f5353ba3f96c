#pragma once

#include "conformance/cases/harness.h"

namespace plumb {

// How far a reply is what the reference might have written too.
struct Followed {
  size_t tokens = 0;
  std::string fault;  // Empty if none was found.
};

Result<Followed> follow_greedy(Harness& harness, const Prompt& prompt, const Reply& reply);

// By how much a token may fall short of the best one after `ids`, and still be a sound choice.
Result<double> tie_margin(Harness& harness, std::span<const TokenId> ids);

// The few characters of which most of `text` is a repetition, if there are such.
std::optional<std::string> repeated_unit(std::string_view text);

}  // namespace plumb
