#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/byte_source.h"

// The recognisers behind sniff.h. Each sees the start of a file that has already failed to load.
namespace plumb {

inline std::string_view after_last_slash(std::string_view path) {
  const size_t slash = path.rfind('/');
  return slash == std::string_view::npos ? path : path.substr(slash + 1);
}

struct Lookalike {
  std::string_view kind;  // Part of the interface, like a code.
  std::string what;       // Completes "the file ...".
  std::string fix;
  Evidence facts;
};

using MaybeLookalike = std::optional<Lookalike>;

// Pointers, pages and replies that are saved in place of a download.
MaybeLookalike text_lookalike(std::string_view head, uint64_t file_bytes);

// Other formats, by their magic numbers.
MaybeLookalike binary_lookalike(std::string_view head);

// By its name, one of the pieces that a large file was cut into, and not the first.
MaybeLookalike later_slice(std::string_view path);

// A GGUF header that lies further in. It is looked for near the start and where slices would meet.
MaybeLookalike displaced_header(const ByteSource& source);

bool is_plain_text(std::string_view bytes);

// Up to `most` bytes from `offset` on. Empty if the read fails, so the original fault is reported.
std::string sample_of(const ByteSource& source, uint64_t offset, uint64_t most);

}  // namespace plumb
