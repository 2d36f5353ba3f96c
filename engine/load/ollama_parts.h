#pragma once

#include "base/result.h"
#include "platform/file_tree.h"

namespace plumb {

// `weights`, a blob of the ollama model `name`, in a tree where the parts of a split model have the
// names by which they find each other. The manifest lists each part as a layer.
Result<Location> with_ollama_parts(Location weights, const std::string& name, Findings& warnings);

}  // namespace plumb
