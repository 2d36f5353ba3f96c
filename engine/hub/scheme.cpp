// Needs no libcurl, so that a build without the network can tell what it cannot reach.

#include "base/strings.h"
#include "hub/hub.h"
#include "hub/url.h"

namespace plumb {

bool has_web_scheme(std::string_view text) {
  const std::string start = lower_case(text.substr(0, 8));
  return start.starts_with("http://") || start.starts_with("https://");
}

bool is_remote_model(std::string_view model) {
  return model.starts_with("hf:") || has_web_scheme(model);
}

std::vector<std::string_view> path_parts(std::string_view path) {
  std::vector<std::string_view> parts;
  while (true) {
    const size_t slash = path.find('/');
    parts.push_back(path.substr(0, slash));
    if (slash == std::string_view::npos) return parts;
    path.remove_prefix(slash + 1);
  }
}

}  // namespace plumb
