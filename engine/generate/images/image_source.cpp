#include "generate/images/image_source.h"

#include "base/base64.h"
#include "base/strings.h"
#include "media/image.h"
#include "platform/file.h"

namespace plumb {

std::optional<std::string> from_wrapped_base64(std::string_view text) {
  std::string digits(text);
  std::erase_if(digits, [](char each) { return each == '\n' || each == '\r'; });
  digits.resize((digits.size() + 3) / 4 * 4, '=');
  return from_base64(digits);
}

std::optional<std::string> data_in_url(std::string_view url) {
  const size_t comma = url.find(',');
  const std::string_view header = url.substr(0, comma);
  if (comma == url.npos || !header.starts_with("data:") || !header.ends_with(";base64"))
    return std::nullopt;
  return from_wrapped_base64(url.substr(comma + 1));
}

Result<SourcePtr> open_data_url(std::string_view url) {
  if (auto bytes = data_in_url(url)) return memory_source("a data: URL", std::move(*bytes));
  return failure(Code::bad_image, "the image is not a data: URL in base64",
                 {{"url", shortened(url, 60)}}, "write it as data:image/png;base64,iVBOR...");
}

Result<SourcePtr> open_image_source(std::string_view source) {
  if (source.starts_with("data:")) return open_data_url(source);
  if (source.starts_with("http://") || source.starts_with("https://")) {
    return failure(Code::bad_usage, "images are not fetched", {{"url", shortened(source, 200)}},
                   "download the image, and give its path or a data: URL");
  }
  if (constexpr std::string_view scheme = "file://"; source.starts_with(scheme))
    source.remove_prefix(scheme.size());
  const std::string path(source);
  if (path != "-") {
    if (auto file = open_file(path); file.ok()) return file;
  }
  std::string bytes = TRY(read_stream(path, most_image_bytes));
  return memory_source(path == "-" ? "standard input" : path, std::move(bytes));
}

}  // namespace plumb
