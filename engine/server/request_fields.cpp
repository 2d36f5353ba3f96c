#include "server/request_fields.h"

#include <fmt/core.h>

#include <cmath>

#include "base/json_text.h"
#include "base/strings.h"

namespace plumb::server {

Finding bad_field(std::string_view field, std::string_view problem) {
  const std::string name = shortened(field, 80);
  return failure(Code::bad_request, fmt::format("'{}' {}", name, problem), {{"param", name}});
}

Result<Json> parse_body(std::string_view body) {
  Result<Json> json = parse_json(body, "the body");
  if (!json.ok()) {
    const Json& evidence = json.finding().evidence;
    std::string message = "the body cannot be read: " + json.finding().message;
    if (const auto found = evidence["found"].text()) message += fmt::format(", at '{}'", *found);
    return failure(Code::bad_request, std::move(message), evidence.members());
  }
  if (!json->is_object()) return failure(Code::bad_request, "the body is not a JSON object");
  return json;
}

const Json& RequestFields::take(std::string_view name) {
  taken_.emplace(name);
  return body_[name];
}

Result<bool> RequestFields::flag(std::string_view name, bool otherwise) {
  const Json& value = take(name);
  if (!value.is_null() && !value.boolean()) return bad_field(name, "must be true or false");
  return value.boolean().value_or(otherwise);
}

Result<double> RequestFields::real(std::string_view name, double least, double most,
                                   double otherwise) {
  const Json& value = take(name);
  if (value.is_null()) return otherwise;
  if (const auto number = value.number(); number && *number >= least && *number <= most) {
    return *number;
  }
  return bad_field(name, fmt::format("must be a number from {} to {}", least, most));
}

Result<std::optional<uint64_t>> RequestFields::count(std::string_view name, uint64_t least,
                                                     uint64_t most) {
  const Json& value = take(name);
  std::optional<uint64_t> number = value.count();
  // Some languages write 16 as 16.0.
  if (const double real = value.number().value_or(-1);
      real >= 0 && real < 0x1p53 && real == std::floor(real)) {
    number = static_cast<uint64_t>(real);
  }
  if (value.is_null() || (number && *number >= least && *number <= most)) return number;
  if (most == UINT64_MAX)
    return bad_field(name, fmt::format("must be an integer of {} or more", least));
  return bad_field(name, fmt::format("must be an integer from {} to {}", least, most));
}

Status RequestFields::expect_neutral(std::string_view name, const Json& neutral) {
  const Json& value = take(name);
  const std::string spelled = to_json_text(neutral);
  if (value.is_null()) return {};
  if (neutral.number() ? value.number() == neutral.number() : to_json_text(value) == spelled) {
    return {};
  }
  return bad_field(name, fmt::format("is not supported; leave it out, or give {}", spelled));
}

Status RequestFields::expect_no_others() const {
  for (const auto& [name, value] : body_.members()) {
    if (!value.is_null() && !taken_.contains(name)) {
      return bad_field(name, "is not a field that this route supports");
    }
  }
  return {};
}

}  // namespace plumb::server
