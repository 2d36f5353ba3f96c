#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"
#include "hub/url.h"

namespace plumb {

// hf:OWNER/REPO[@REVISION][/PATH][:TAG]. Every part is safe to use in a path on disk.
struct HubName {
  std::string owner;
  std::string repo;
  std::string revision = "main";
  std::string path;      // A file, a folder, or empty.
  std::string tag = {};  // The quantization of a GGUF model, or empty.

  std::string id() const { return owner + "/" + repo; }
  std::string text() const;
};

// True for a relative path that stays inside the folder that it is joined to. Every name from a
// server or a user passes this before it touches the disk.
bool is_contained_path(std::string_view path);

Result<HubName> parse_hub_name(std::string_view model);

// The name behind a link to a model's page, folder or file, on the public hub or at `endpoint`.
std::optional<HubName> hub_name_of(const Url& url, const Url& endpoint);

}  // namespace plumb
