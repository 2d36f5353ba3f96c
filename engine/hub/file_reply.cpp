#include "hub/file_reply.h"

#include "base/strings.h"
#include "hub/checksum.h"

namespace plumb {

ContentRange parse_content_range(std::string_view text) {
  const size_t slash = text.find('/');
  if (!text.starts_with("bytes ") || slash == std::string_view::npos) return {};
  const std::optional<uint64_t> total = parse_count(text.substr(slash + 1));
  const size_t dash = text.find('-');
  if (dash > slash) return {.total = total};
  return {parse_count(text.substr(6, dash - 6)),
          parse_count(text.substr(dash + 1, slash - dash - 1)), total};
}

FileVersion version_of(const HttpReply& reply) {
  const std::string linked = checksum_in_etag(reply.earliest_header("x-linked-etag"));
  auto size = parse_count(reply.earliest_header("x-linked-size"));
  if (!size && reply.code != 206) size = parse_count(reply.header("content-length"));
  return {size, linked.size() == sha256_digits ? linked : "", std::string(reply.header("etag")),
          std::string(reply.header("last-modified"))};
}

Status check_not_compressed(const HttpReply& reply) {
  const std::string encoding = lower_case(reply.header("content-encoding"));
  if (!encoding.empty() && encoding != "identity") {
    return failure(Code::download_failed, "the server compresses the file, though asked not to",
                   {{"url", reply.url}, {"encoding", shortened(encoding, 40)}},
                   "download and unpack the file with another tool, and give its path");
  }
  return {};
}

// Safetensors may start with '<' too, as the low byte of a length, but zeros follow that.
bool looks_like_web_page(std::string_view start) {
  if (start.starts_with("\xEF\xBB\xBF")) start.remove_prefix(3);
  start = trimmed(start.substr(0, sniffed_bytes));
  return start.size() >= 8 && start.starts_with('<') && start.find('\0') == std::string_view::npos;
}

Finding web_page_in_place_of(const Url& model) {
  return failure(Code::not_a_model, "the address leads to a web page, not to a model",
                 {{"url", model.shown()}},
                 "use the link behind the page's download button, or sign in to the network");
}

}  // namespace plumb
