// Stands for hub.cpp and all that it uses when PLUMB_NETWORK is off.

#include "hub/hub.h"
#include "hub/stored_models.h"
#include "hub/url.h"

namespace plumb {
namespace {

// The address is not quoted, since it may hold a password.
Finding built_without_network() {
  return failure(Code::download_failed, "this build of Plumbline cannot download",
                 {{"build_option", "PLUMB_NETWORK=OFF"}},
                 "download the model with another program and give its path, or use a build that "
                 "has libcurl");
}

}  // namespace

Result<std::string> pull_model(std::string_view /*model*/, Wanted /*wanted*/,
                               const Progress& /*progress*/, Findings& /*warnings*/,
                               const PullOptions& /*options*/) {
  return built_without_network();
}

Result<Location> reach_model(std::string_view /*model*/, Wanted /*wanted*/, Findings& /*warnings*/,
                             const PullOptions& /*options*/) {
  return built_without_network();
}

std::optional<Url> parse_url(const std::string& /*text*/) { return std::nullopt; }

std::vector<StoredModel> cached_hub_models() { return {}; }

}  // namespace plumb
