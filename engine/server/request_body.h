#pragma once

#include "server/http.h"

namespace plumb::server {

constexpr uint64_t most_body_bytes = 16 << 20;  // As sent, and once decompressed.

inline Finding body_too_large() { return http_refusal(413, "the body is larger than 16 MiB"); }

// `coding` is the value of Content-Encoding.
Result<std::string> decompressed_body(std::string&& body, std::string_view coding);

}  // namespace plumb::server
