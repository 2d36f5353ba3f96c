#pragma once

#include <xgrammar/matcher.h>

// What XGrammar's own interface lacks for bounding the work of one token.
namespace xgrammar {

// The ways in which the text so far can be read.
size_t CountStates(const GrammarMatcher& matcher);

// Does the part of FillNextTokenBitmask() that is cached for each state. Returns how many tokens
// remain to be tried one by one, or nothing if it took over `seconds`.
std::optional<size_t> PrepareMasks(const GrammarMatcher& matcher, CompiledGrammar grammar,
                                   double seconds);

}  // namespace xgrammar
