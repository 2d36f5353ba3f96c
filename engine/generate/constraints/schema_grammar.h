#pragma once

#include "generate/constraints/value_syntax.h"

namespace plumb {

constexpr uint64_t most_grammar_bytes = 1 << 20;  // Of all schemas in a format together.

struct SchemaGrammar {
  std::string ebnf;
  uint64_t size = 0;  // With repeats written out.
};

// A grammar whose every text is valid by `schema`, or a finding with the `keyword` and its `path`.
//
// XGrammar's own converter is not used. It drops a length beside a pattern, an allOf of several and
// the siblings of `$ref`, lets control characters into strings of bounded length, matches patterns
// against escaped text, and cannot spell a delimiter that is a control token.
Result<SchemaGrammar> schema_grammar(const Json& schema, std::string_view style,
                                     const ControlTokens& control_tokens = {});

}  // namespace plumb
