#pragma once

#include <set>
#include <string>

#include "base/result.h"

namespace plumb::server {

// A `bad-request` that names the field.
Finding bad_field(std::string_view field, std::string_view problem);

Result<Json> parse_body(std::string_view body);  // It must be a JSON object.

// The fields of a request's body. It notes which were read, so that none can be ignored by mistake.
// A null counts as absent.
class RequestFields {
 public:
  explicit RequestFields(const Json& body) : body_(body) {}

  const Json& body() const { return body_; }
  const Json& take(std::string_view name);
  Result<bool> flag(std::string_view name, bool otherwise = false);
  Result<double> real(std::string_view name, double least, double most, double otherwise);
  Result<std::optional<uint64_t>> count(std::string_view name, uint64_t least, uint64_t most);

  // For unsupported features: the field must be absent, or have its no-op value.
  Status expect_neutral(std::string_view name, const Json& neutral);

  Status expect_no_others() const;

 private:
  const Json& body_;
  std::set<std::string, std::less<>> taken_;
};

}  // namespace plumb::server
