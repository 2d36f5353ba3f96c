#pragma once

#include "base/result.h"
#include "generate/constraints/ebnf.h"

namespace plumb {

struct Regex {
  enum class Kind : uint8_t { characters, sequence, choice, repeat, start, end };

  Kind kind = Kind::sequence;
  CharacterSet characters = {};
  std::vector<Regex> parts = {};
  uint64_t least = 0;
  uint64_t most = 0;
};

// What a schema's `pattern` asks of a text.
struct SchemaPattern {
  std::vector<Regex> found;   // Each matches somewhere in it.
  std::vector<Regex> absent;  // None does.
  CharacterSet disputed;      // Characters on which validators' dialects may disagree.
};

// ECMAScript's syntax, without references, word boundaries and Unicode properties. Lookaheads may
// only follow a leading ^. The finding's message says what is wrong.
Result<SchemaPattern> parse_schema_pattern(std::string_view pattern);

}  // namespace plumb
