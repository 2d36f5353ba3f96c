#pragma once

#include <span>

#include "generate/constraints/regex_syntax.h"

namespace plumb {

struct TextState {
  bool may_end = false;
  std::map<size_t, CharacterSet> next;  // By the state that the characters lead to.
};

// Deterministic, so that no pattern is slow to match. It starts in state 0, and can end from every
// state. Empty if it accepts no text.
using TextAutomaton = std::vector<TextState>;

constexpr size_t most_text_states = 4096;

struct TextLength {
  uint64_t least = 0;
  uint64_t most = Ebnf::unbounded;
};

// For the texts of `alphabet` that fit all `patterns` and the length, whose upper bound is lowered
// if it would take too many states. It takes its work from `steps`. Nothing if it is too large.
std::optional<TextAutomaton> text_automaton(std::span<const SchemaPattern> patterns,
                                            CharacterSet alphabet, TextLength length,
                                            int64_t& steps);

}  // namespace plumb
