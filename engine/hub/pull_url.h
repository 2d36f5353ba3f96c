#pragma once

#include <string>

#include "hub/settings.h"

namespace plumb {

// A file from any web server, with its other parts if it is a split GGUF. `sha256`, unless empty,
// is what the user says the named file must hash to.
Result<std::string> pull_from_url(const Pull& pull, const Url& url, const std::string& sha256);

}  // namespace plumb
