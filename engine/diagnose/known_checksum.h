#pragma once

#include <optional>
#include <string>

namespace plumb {

struct KnownChecksum {
  std::string value;  // As in hub/checksum.h.
  std::string from;   // The blob that has it as its name, or the file that lists it.
  std::string fix;    // For a file that does not match.
};

// What the file's name or its surroundings say that its checksum is. Links are followed.
std::optional<KnownChecksum> known_checksum(const std::string& path);

}  // namespace plumb
