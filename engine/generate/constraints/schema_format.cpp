#include "generate/constraints/grammar.h"
#include "generate/constraints/schema_grammar.h"

namespace plumb {

Result<Json> schema_format(const Json& schema, std::string_view style) {
  TRY(schema_grammar(schema, style));
  return Json::Object{{"type", "json_schema"}, {"json_schema", schema}, {"style", style}};
}

}  // namespace plumb
