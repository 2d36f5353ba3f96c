#pragma once

#include <string>

#include "base/result.h"
#include "platform/linux/descriptor.h"

namespace plumb {

// A new file or folder with a name from partial_names.h. While `handle` is open it is locked, so
// that no other run takes it for abandoned.
struct PartialEntry {
  std::string path;
  Descriptor handle;
};

// Findings name `output`.
Result<PartialEntry> create_partial_file(const std::string& folder, const std::string& output);
Result<PartialEntry> create_partial_folder(const std::string& parent);  // For this user only.

}  // namespace plumb
