#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/json.h"

// An offered tool, and what its schema says about how values are written.
namespace plumb {

struct Tool {
  std::string name;
  Json parameters;           // A JSON schema.
  bool is_enforced = false;  // By a grammar.

  const Json& resolved(const Json& schema) const;  // Follows $ref into $defs.
  const Json& schema_of(std::string_view key) const;
};

bool is_annotation(std::string_view keyword);

// A value that was written without quotes, as JSON of a type that `schema` allows.
std::string typed_value(const Tool& tool, const Json& schema, std::string_view text);

struct UnquotedValues {
  bool is_any_text = false;
  std::vector<std::string> choices;
};

// What a grammar lets the model write without quotes, up to `closer`. If that cannot express the
// schema, there is nothing, and the value has to be JSON.
std::optional<UnquotedValues> unquoted_values(const Tool& tool, const Json& schema,
                                              std::string_view closer);

}  // namespace plumb
