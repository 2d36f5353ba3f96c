#pragma once

#include <string>
#include <string_view>

#include "base/byte_source.h"
#include "base/json.h"
#include "base/result.h"

namespace plumb {

// A list of tokens and merges may be larger than other JSON, which is copied more freely.
enum class JsonKind : uint8_t { usual, vocabulary };

// `origin` names the text in a finding.
Result<Json> parse_json(std::string_view text, std::string_view origin,
                        JsonKind kind = JsonKind::usual);

// A JSON file as people and Python save it: with a byte-order mark, in UTF-16, with NaN or
// Infinity.
Result<Json> read_json(const ByteSource& source, JsonKind kind = JsonKind::usual);

// One line of valid JSON. Invalid UTF-8 becomes U+FFFD, and a number that is not finite null.
std::string to_json_text(const Json& value);

}  // namespace plumb
