#pragma once

#include <string>

#include "base/result.h"

namespace plumb {

// Writes the embedded models, their goldens, those again as JSON, and the lists of cases. Returns
// the number of files. A file that is there with other content is never replaced.
Result<size_t> export_suite(const std::string& folder);

}  // namespace plumb
