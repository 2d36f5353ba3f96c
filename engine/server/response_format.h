#pragma once

#include "generate/constraints/grammar.h"

namespace plumb::server {

// The format that a request's `response_format` asks of the answer, or null for any text. `field`
// is its name in a finding. The schema may also lie beside the type, as in /v1/responses.
Result<Json> answer_format(const Json& given, std::string_view field = "response_format");

// The refusal of a schema or a format, as a fault of the request's `field`.
Finding refused_format(std::string_view field, Finding finding);

}  // namespace plumb::server
