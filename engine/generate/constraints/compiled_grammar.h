#pragma once

#include <xgrammar/compiler.h>

#include <array>
#include <map>

#include "generate/constraints/grammar.h"

namespace plumb {

// A model's tokens, as all its grammars need them.
struct GrammarVocabulary {
  GrammarVocabulary(std::vector<std::string> pieces, std::vector<TokenId> stops);

  std::vector<TokenId> stop_tokens;
  xgrammar::TokenizerInfo info;
  std::map<std::string, TokenId, std::less<>> control_tokens;  // By name.
  // For each state of a UTF-8 decoder, a bit for each token that may follow. XGrammar's free text
  // takes any bytes.
  std::array<std::vector<uint32_t>, 8> well_formed;
};

class CompiledGrammar final : public Grammar {
 public:
  // Throws what XGrammar does.
  CompiledGrammar(std::shared_ptr<const GrammarVocabulary> vocabulary, const std::string& tag);

  std::unique_ptr<GrammarMatcher> start() const override;
  uint64_t bytes() const { return compiled_.MemorySizeBytes(); }  // They grow as it is used.

 private:
  std::shared_ptr<const GrammarVocabulary> vocabulary_;
  xgrammar::CompiledGrammar compiled_;
};

}  // namespace plumb
