#pragma once

#include <string>

#include "hub/hub.h"
#include "hub/hub_name.h"
#include "hub/settings.h"
#include "platform/file_tree.h"

// Models that stay on their server, as files whose bytes are fetched when they are read.
namespace plumb {

struct RemoteModel {
  Location location;
  std::string checksum;  // Of the file, if the server names one.
};

// Paths are hf: names. All files come from one commit.
Result<RemoteModel> find_on_hub(const HubSettings& settings, const HubName& name, Wanted wanted,
                                bool hurried);

// Paths are URLs without their secrets. One that ends in a slash may be a folder.
Result<RemoteModel> find_at_url(const HubSettings& settings, const Url& url, bool hurried);

}  // namespace plumb
