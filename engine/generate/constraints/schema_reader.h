#pragma once

#include <map>
#include <optional>
#include <span>

#include "generate/constraints/number_grammar.h"
#include "generate/constraints/text_automaton.h"

namespace plumb {

// docs/schemas.md states these.
constexpr uint64_t most_schema_bytes = 1 << 20;
constexpr uint64_t most_schema_depth = 128;
constexpr uint64_t most_schema_members = 2000;  // Of an enum, a union, a tuple or `properties`.
constexpr uint64_t most_schema_minimum = 4096;  // Of minLength and minItems.
constexpr int64_t most_schema_steps = 20'000'000;

// A schema within the document.
struct Subschema {
  const Json* json = nullptr;
  const Subschema* outer = nullptr;  // Whose `$ref`, allOf or union applies it to the same value.
  std::string path;
};

// A keyword of one.
struct Keyword {
  const Subschema* owner = nullptr;
  std::string_view name;
  const Json* value = nullptr;

  Finding refusal(std::string_view problem) const;
};

// All that applies to one value, with `$ref` and allOf resolved.
struct Conjunction {
  std::vector<const Subschema*> parts;
  std::vector<Keyword> unions;  // Each anyOf and oneOf whose branch is still to be chosen.
  std::optional<Keyword> impossible;
};

enum JsonType : uint8_t {
  null_type = 1,
  boolean_type = 2,
  integer_type = 4,
  fraction_type = 8,
  string_type = 16,
  array_type = 32,
  object_type = 64,
  every_type = 127
};

// Answers questions about a JSON Schema, and refuses the keywords that no grammar can enforce.
class SchemaReader {
 public:
  explicit SchemaReader(const Json& document) : root_{&document, nullptr, "#"} {}

  Result<Conjunction> root();
  Result<std::vector<Conjunction>> branches(Conjunction all);  // Of its last union.
  Result<Conjunction> property(const Conjunction& all, std::string_view name);
  Result<Conjunction> other_properties(const Conjunction& all);  // Or those of patternProperties.
  Result<Conjunction> property_names(const Conjunction& all);
  Result<Conjunction> item(const Conjunction& all, size_t index);

  std::vector<Keyword> keywords(const Conjunction& all, std::string_view name);
  unsigned types(const Conjunction& all);
  unsigned likely_types(const Conjunction& all);  // Without `type`, those that keywords are about.
  NumberRange number_range(const Conjunction& all);
  TextLength counts(const Conjunction& all, std::string_view least, std::string_view most);
  size_t tuple_size(const Conjunction& all);
  std::vector<std::string_view> required(const Conjunction& all);
  std::vector<std::string_view> property_list(const Conjunction& all);  // Declared, then required.
  bool is_closed(const Conjunction& all);  // A reply has no properties but those.

  // The values of an enum or const that the other keywords admit. Nothing if there is neither.
  Result<std::optional<std::vector<const Json*>>> literals(const Conjunction& all);
  Result<bool> admits(const Conjunction& all, const Json& value, const Json* listed_in = nullptr);

  // Whether it is certain that no reply to `own` fits `other`.
  Result<bool> excludes(const Conjunction& own, const Conjunction& other, int depth = 0);

  int64_t& steps() { return steps_; }  // The work that may still be done.

 private:
  const Json* member(const Json& object, std::string_view name);
  const Subschema* child(const Keyword& keyword, const Json& json, std::string_view step,
                         bool is_same_value);
  Status add(const Subschema* schema, Conjunction& all, uint64_t depth = 0);
  Status add_keyword(const Keyword& keyword, Conjunction& all, uint64_t depth);
  Result<const Subschema*> target(const Keyword& reference);
  bool is_listed(const Conjunction& all, const Json& value, const Json* listed_in);
  Result<bool> excludes_objects(const Conjunction& own, const Conjunction& other, int depth);

  Subschema root_;
  std::map<std::pair<const Subschema*, const Json*>, Subschema> children_;
  int64_t steps_ = most_schema_steps;
};

}  // namespace plumb
