#pragma once

#include <memory>
#include <string>

#include "generate/sampling.h"

namespace plumb {

// Begins the piece of a control token, before its name. It is in no UTF-8, so no text can match it.
constexpr char control_piece_mark = '\xFF';

// Follows one reply through a grammar. It allows only valid UTF-8 and whole control tokens, and a
// stop token only where the grammar may end.
class GrammarMatcher : public TokenFilter {
 public:
  // Goes to the end of `reply`, from where that parts from the last one.
  virtual Status follow(std::span<const TokenId> reply) = 0;

  // After a stop token; or for a model without any, where nothing can follow a whole text.
  virtual Result<bool> has_ended() = 0;
};

// Any threads may share one.
class Grammar {
 public:
  virtual ~Grammar() = default;
  virtual std::unique_ptr<GrammarMatcher> start() const = 0;
};

// The node of a format for the values of a JSON Schema, or a finding with the `keyword` that cannot
// be enforced, and its `path`. Styles are json, and for the arguments of a tool call qwen_xml,
// glm_xml, deepseek_xml and gemma. A style's delimiters are control tokens if the model has such.
Result<Json> schema_format(const Json& schema, std::string_view style = "json");

// Thread-safe. It does no work before its first grammar.
class GrammarCompiler {
 public:
  // `pieces` has what each id adds to a reply's text. An empty one is never allowed.
  GrammarCompiler(std::vector<std::string> pieces, std::vector<TokenId> stop_tokens);
  ~GrammarCompiler();

  static bool is_built();  // Otherwise every format is refused.

  // `format` is that of an XGrammar structural tag. Recent grammars are kept, each only for its
  // `client`, since a quick answer would tell another what was asked for.
  Result<std::shared_ptr<const Grammar>> compile(const Json& format,
                                                 std::string_view client = {}) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace plumb
