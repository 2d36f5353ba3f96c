#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "hub/download.h"

// What a reply says about the file that it brings, whether all of it is wanted or a range.
namespace plumb {

constexpr size_t sniffed_bytes = 512;

struct ContentRange {
  std::optional<uint64_t> first;
  std::optional<uint64_t> last;
  std::optional<uint64_t> total;
};

// "bytes FIRST-LAST/TOTAL", where either side of the slash may be "*".
ContentRange parse_content_range(std::string_view text);

FileVersion version_of(const HttpReply& reply);

Status check_not_compressed(const HttpReply& reply);

bool looks_like_web_page(std::string_view start);
Finding web_page_in_place_of(const Url& model);

}  // namespace plumb
