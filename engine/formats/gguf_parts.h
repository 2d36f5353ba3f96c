#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "formats/gguf_reader.h"

// A model split over several GGUF files. Each says which part it is, and only their names say which
// belong together.
namespace plumb {

// A name such as PREFIX-00002-of-00003.gguf.
struct PartName {
  std::string before;
  uint64_t number = 0;  // From 1.
  uint64_t count = 0;
  std::string after;

  std::string of_part(uint64_t other_number) const;
};

std::optional<PartName> parse_part_name(std::string_view file_name);

bool is_split_key(std::string_view key);

// 1 for a file that is a whole model.
Result<uint64_t> part_count(const GgufFile& file);

// The name that `file` should have by its own keys, starting with `before`.
Result<PartName> name_as_part(const GgufFile& file, std::string before);

struct JoinedGguf {
  GgufFile file;  // The first part, with the tensors and faults of all that could be read.
  std::vector<std::string> parts;
};

// The whole model, from `given`, which is any one part and has the name `file_name` in `folder`.
Result<JoinedGguf> join_parts(const GgufFile& given, const Folder& folder,
                              std::string_view file_name);

}  // namespace plumb
