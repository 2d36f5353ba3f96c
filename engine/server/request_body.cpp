#include "server/request_body.h"

#define ZLIB_CONST
#include <zlib.h>

#include "base/strings.h"

namespace plumb::server {

Result<std::optional<std::string>> decompressed_body(std::string_view body, std::string_view coding,
                                                     uint64_t most_bytes) {
  const std::string name = lower_case(coding);
  if (name.empty() || name == "identity") {
    if (body.size() > most_bytes) return std::nullopt;
    return std::string(body);
  }
  if (name != "gzip" && name != "deflate")
    return http_refusal(415, "Content-Encoding must be gzip or deflate, or be left out");
  std::string plain(most_bytes + 1, '\0');
  z_stream stream{.next_in = reinterpret_cast<const Bytef*>(body.data()),
                  .avail_in = static_cast<uInt>(body.size()),
                  .next_out = reinterpret_cast<Bytef*>(plain.data()),
                  .avail_out = static_cast<uInt>(plain.size())};
  constexpr int either_header = 32;
  const bool is_whole = inflateInit2(&stream, MAX_WBITS + either_header) == Z_OK &&
                        inflate(&stream, Z_FINISH) == Z_STREAM_END && stream.avail_in == 0;
  plain.resize(stream.total_out);
  inflateEnd(&stream);
  if (plain.size() > most_bytes) return std::nullopt;
  if (!is_whole) return http_refusal(400, "the body is not valid " + name);
  return plain;
}

}  // namespace plumb::server
