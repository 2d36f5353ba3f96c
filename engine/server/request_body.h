#pragma once

#include "server/http.h"

namespace plumb::server {

constexpr uint64_t most_body_bytes = 16 << 20;        // As sent, and once decompressed.
constexpr uint64_t most_media_body_bytes = 64 << 20;  // For a model that takes images or audio.
constexpr uint64_t large_body_bytes = 2 << 20;  // More than half a million tokens of usual text.

inline Finding body_too_large(uint64_t limit) {
  return http_refusal(413, "the body is larger than " + std::to_string(limit >> 20) + " MiB");
}

// `coding` is the value of Content-Encoding. Nothing if the result has more than `most_bytes`.
Result<std::optional<std::string>> decompressed_body(std::string_view body, std::string_view coding,
                                                     uint64_t most_bytes);

}  // namespace plumb::server
