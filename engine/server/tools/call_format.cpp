#include "server/tools/call_format.h"

#include <algorithm>

#include "base/strings.h"
#include "chat/tools/values.h"
#include "generate/constraints/grammar.h"
#include "server/tools/formats.h"

namespace plumb::server {
namespace {

using namespace formats;
using Kind = PatternPart::Kind;

}  // namespace

Result<Json> arguments_format(const Tool& tool, const CallSyntax& syntax) {
  Json::Object schema = tool.is_enforced ? tool.parameters.members() : Json::Object();
  const Json& type = tool.parameters["type"];
  if (!tool.is_enforced || type.is_null()) {
    schema.emplace_back("type", "object");
  } else if (type.text() != "object") {
    return failure(Code::bad_request, "'type' must be \"object\"", {{"keyword", "type"}});
  }
  Json format = TRY(schema_format(schema, syntax.family));
  const bool is_typed_by_schema = !syntax.text_pair.empty() && syntax.json_pair.empty();
  const auto key =
      tool.is_enforced && is_typed_by_schema ? ambiguous_parameter(tool) : std::nullopt;
  if (!key) return format;
  return failure(Code::bad_request,
                 "the 'type' of '" + shortened(*key, 80) +
                     "' cannot be enforced, since this model's calls do not tell its strings from "
                     "its other values",
                 {{"keyword", "type"}});
}

Json pattern_format(std::span<const PatternPart> pattern, const CallSyntax& syntax,
                    std::string_view name, const Json& arguments) {
  const Json space = maybe(text(" "));
  const auto format_of = [&](const PatternPart& part) {
    switch (part.kind) {
      case Kind::gap: return gap();
      case Kind::name: return text(name);
      case Kind::id: return regex("[A-Za-z0-9]{9}");
      case Kind::index: return regex("[0-9]{1,4}");
      case Kind::json:
      case Kind::pairs: return arguments;
      case Kind::object:
        return sequence({text("{\"name\":"), space, text(json_string(name) + ","), space,
                         text(json_string(syntax.arguments_key) + ":"), space, arguments,
                         text("}")});
      default: return text(part.text);
    }
  };
  Json::Array parts(pattern.size());
  std::ranges::transform(pattern, parts.begin(), format_of);
  return sequence(std::move(parts));
}

}  // namespace plumb::server
