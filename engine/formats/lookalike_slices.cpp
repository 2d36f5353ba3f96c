#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/strings.h"
#include "formats/lookalike.h"

namespace plumb {
namespace {

// Whether a slice's label, such as "002", "2of3" or "ab", counts beyond the first.
bool is_later_label(std::string_view label) {
  if (const auto number = parse_count(label.substr(0, label.find("of")))) return *number > 1;
  return label.size() <= 2 && label.find_first_not_of('a') != label.npos &&
         std::ranges::all_of(label, [](char c) { return c >= 'a' && c <= 'z'; });
}

// The magic, a version and a tensor count below 2^24: too much for weights to spell by chance.
bool starts_gguf_header(std::string_view bytes) {
  using namespace std::string_view_literals;
  return bytes.size() >= 16 && bytes.starts_with("GGUF") && (bytes[4] == 2 || bytes[4] == 3) &&
         bytes.substr(5, 3) == "\0\0\0"sv && bytes.substr(11, 5) == "\0\0\0\0\0"sv;
}

// Slices are of one size but for the last: an equal share, or a round number. So the first slice
// lies a few such sizes from one end of the file or the other.
std::set<uint64_t> likely_joins(uint64_t file_bytes) {
  std::set<uint64_t> joins;
  const auto add = [&](uint64_t slice, uint64_t most) {
    for (uint64_t n = 1; n <= most && n * slice < file_bytes; ++n) {
      joins.insert({n * slice, file_bytes - n * slice});
    }
  };
  for (uint64_t slices = 2; slices <= 8; ++slices) {
    add(file_bytes / slices, slices - 1);
    add(file_bytes / slices + 1, slices - 1);
  }
  for (const uint64_t gigabyte : {uint64_t{1} << 30, uint64_t{1000} << 20, uint64_t{1000000000}}) {
    add(gigabyte, 50);
    add(gigabyte / 10, 10);
    add(gigabyte / 8, 8);
  }
  add(UINT32_MAX, 8);  // The largest file on FAT32.
  return joins;
}

std::optional<uint64_t> find_gguf_header(const ByteSource& source) {
  constexpr uint64_t step = 1 << 20;
  constexpr uint64_t header_start = 16;
  // Each read of a file on a server is a request.
  const bool remote = source.is_remote();
  const uint64_t searched = std::min(source.size(), remote ? step : 64 * step);
  for (uint64_t offset = 0; offset < searched; offset += step) {
    const std::string bytes = sample_of(source, offset, step + header_start);
    if (bytes.empty()) return {};  // A failing disk is not asked again and again.
    for (size_t at = bytes.find("GGUF"); at != std::string::npos; at = bytes.find("GGUF", at + 1)) {
      if (starts_gguf_header(std::string_view(bytes).substr(at))) return offset + at;
    }
  }
  if (remote) return {};
  for (const uint64_t join : likely_joins(source.size())) {
    if (starts_gguf_header(sample_of(source, join, header_start))) return join;
  }
  return {};
}

}  // namespace

MaybeLookalike later_slice(std::string_view path) {
  const std::string name = lower_case(after_last_slash(path));
  for (const std::string_view marker : {"-split-", ".part-", ".part_", ".part", "-part-", ".gguf.",
                                        ".gguf_", ".gguf-", ".safetensors.", ".m.", ".0"}) {
    const size_t at = name.rfind(marker);
    if (at == std::string::npos || !is_later_label(name.substr(at + marker.size()))) continue;
    return Lookalike{"later-slice",
                     "has no header, and by its name seems to be a later slice of a larger file",
                     "join all the slices in order, with `cat` or `cmd /c copy /b`, and give "
                     "the result"};
  }
  return {};
}

MaybeLookalike displaced_header(const ByteSource& source) {
  const std::optional<uint64_t> offset = find_gguf_header(source);
  if (offset.value_or(0) == 0) return {};
  const Evidence facts = {{"header_offset", *offset}};
  constexpr uint64_t longest_prefix = 4096;
  if (*offset <= longest_prefix) {
    return Lookalike{"leading-data", "has other bytes before its GGUF header",
                     fmt::format("drop them with `tail -c +{} FILE > NEW`", *offset + 1), facts};
  }
  return Lookalike{"misordered-slices",
                   "has a GGUF header in its middle: probably slices joined in the wrong order",
                   "join the slices again, naming each in order; a wildcard puts 10 before 2",
                   facts};
}

}  // namespace plumb
