#include "server/response_format.h"

#include <fmt/core.h>

#include "server/request_fields.h"

namespace plumb::server {

Finding refused_format(std::string_view field, Finding finding) {
  // A build without grammars is no fault that a second try could mend.
  if (finding.code == Code::unsupported_feature) finding.code = Code::bad_request;
  finding.message = fmt::format("in '{}', {}", field, finding.message);
  finding.add_evidence("param", field);
  return finding;
}

Result<Json> answer_format(const Json& given, std::string_view field) {
  const std::optional<std::string_view> type = given["type"].text();
  if (given.is_null() || type == "text") return Json();
  if (type != "json_object" && type != "json_schema")
    return bad_field(field, "must be an object whose type is text, json_object or json_schema");
  const Json& schema =
      given["json_schema"].is_null() ? given["schema"] : given["json_schema"]["schema"];
  if (schema.is_null() && type == "json_schema")
    return bad_field(field, "needs a schema, in json_schema.schema");
  const bool is_any_object = type == "json_object" &&
                             (schema.is_null() || (schema.is_object() && schema.members().empty()));
  Result<Json> format = schema_format(is_any_object ? Json::Object{{"type", "object"}} : schema);
  if (!format.ok()) return refused_format(field, format.finding());
  return format;
}

}  // namespace plumb::server
