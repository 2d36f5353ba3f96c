#pragma once

#include "server/http.h"

namespace plumb::server {

constexpr uint64_t most_body_bytes = 16 << 20;  // As sent, and once decompressed.
constexpr uint64_t large_body_bytes = 2 << 20;  // More than half a million tokens of usual text.

inline Finding body_too_large() { return http_refusal(413, "the body is larger than 16 MiB"); }

// `coding` is the value of Content-Encoding. Nothing if the result has more than `most_bytes`.
Result<std::optional<std::string>> decompressed_body(std::string_view body, std::string_view coding,
                                                     uint64_t most_bytes);

}  // namespace plumb::server
