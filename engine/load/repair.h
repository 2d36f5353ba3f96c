#pragma once

#include "base/progress.h"
#include "load/model_files.h"

namespace plumb {

struct Repair {
  uint64_t bytes = 0;
  std::vector<std::string> changes;  // Empty if the file was standard already.
};

// Writes one standard GGUF file with exactly the same weights. Fails on a fault that it cannot fix,
// which goes to `findings`. An unknown architecture is only a warning, since a fork may run it.
Result<Repair> repair_gguf(const ModelFiles& files, const std::string& path,
                           const Progress& progress, Findings& findings);

}  // namespace plumb
