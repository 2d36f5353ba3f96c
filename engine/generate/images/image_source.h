#pragma once

#include <optional>

#include "base/byte_source.h"

namespace plumb {

// Nothing unless it is base64, though it may have line ends and lack its padding.
std::optional<std::string> from_wrapped_base64(std::string_view text);

// Nothing unless it is a data: URL in base64.
std::optional<std::string> data_in_url(std::string_view url);
Result<SourcePtr> open_data_url(std::string_view url);

// That too, and a file, a pipe, or "-" for standard input. Nothing is fetched.
Result<SourcePtr> open_image_source(std::string_view source);

}  // namespace plumb
