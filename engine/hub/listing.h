#pragma once

#include <map>
#include <set>
#include <string>

#include "base/json.h"
#include "hub/download.h"

namespace plumb {

// What is known of the files of one commit. A commit never changes, so this never goes stale.
struct Listing {
  std::map<std::string, FileVersion> files;  // Size and checksum, by path.
  std::set<std::string> absent;              // Asked for one by one, and not there.
  bool whole = false;                        // There are no files but these.
  Status gap = {};  // Why the hub has just given no whole listing. Not stored.
};

// Adds one page of the hub's tree, less any path that could leave the cache.
void add_tree_entries(const Json& entries, Listing& listing);

// From the file that recent versions of huggingface_hub keep under trees/.
Listing listing_from_tree_cache(const Json& record);

Json listing_to_json(const Listing& listing);
Listing listing_from_json(const Json& record);

}  // namespace plumb
