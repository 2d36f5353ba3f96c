#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace plumb {

struct FolderEntry {
  enum class Kind : uint8_t { file, link, folder };

  Kind kind = Kind::file;
  std::string content;  // A link's is its target.

  bool operator==(const FolderEntry&) const = default;
};

// Everything under a folder, hidden files too, by path.
using FolderState = std::map<std::string, FolderEntry>;

FolderState state_of(const std::string& folder);

// Turns a folder that is as in `now` into `wanted`.
void restore(const FolderState& now, const FolderState& wanted);

}  // namespace plumb
