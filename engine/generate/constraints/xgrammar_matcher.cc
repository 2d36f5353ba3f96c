// The part of XGrammar that matches tokens, and two functions that need to see its insides.
#include "xgrammar_matcher.h"

#include <chrono>

#include "compiled_grammar.cc"
#include "earley_parser.cc"
#include "grammar_compiler.cc"
#include "grammar_matcher.cc"
#include "testing.cc"
#include "tokenizer_info.cc"

namespace xgrammar {

size_t CountStates(const GrammarMatcher& matcher) {
  return matcher->GetLatestScanableStates().size();
}

std::optional<size_t> PrepareMasks(const GrammarMatcher& matcher, CompiledGrammar grammar,
                                   double seconds) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::duration<double>(seconds);
  size_t uncertain = 0;
  for (const ParserState& state : matcher->GetLatestScanableStates()) {
    if (std::chrono::steady_clock::now() > deadline) return std::nullopt;
    uncertain += grammar->GetAdaptiveTokenMask(state).uncertain_indices.size();
  }
  return uncertain;
}

}  // namespace xgrammar
