#pragma once

#include <string>

#include "hub/hub.h"
#include "hub/hub_name.h"
#include "hub/settings.h"

namespace plumb {

// `sha256`, unless empty, is what the user says the named file must hash to.
Result<std::string> pull_from_hub(const Pull& pull, const HubName& name, Wanted wanted,
                                  const std::string& sha256);

}  // namespace plumb
