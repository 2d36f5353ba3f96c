#pragma once

#include <string>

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

// A value that was written without quotes, as JSON of a type that `schema` allows.
std::string typed_value(const Tool& tool, const Json& schema, std::string_view text);

}  // namespace plumb
