#pragma once

#include <optional>
#include <string>

#include "base/json.h"

// An offered tool, and what its schema says about how values are written.
namespace plumb {

struct Tool {
  std::string name;
  Json parameters;           // A JSON schema.
  bool is_enforced = false;  // By a grammar.
};

// A parameter's value that was written without quotes, as JSON of a type that the schema allows.
std::string typed_value(const Tool& tool, std::string_view key, std::string_view text);

bool names_parameter(const Tool& tool, std::string_view key);

// A parameter for which typed_value() could take a valid string for an invalid value of another
// type, or the reverse.
std::optional<std::string> ambiguous_parameter(const Tool& tool);

}  // namespace plumb
