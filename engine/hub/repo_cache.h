#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "hub/hub_name.h"
#include "hub/listing.h"

namespace plumb {

// Where one repository's files lie in a cache that is laid out as huggingface_hub does it.
class RepoCache {
 public:
  RepoCache(const std::string& root, const HubName& name);

  const std::string& root() const { return root_; }
  bool writable() const;
  Status create() const;

  std::string blob(const std::string& id) const;
  std::string lock(const std::string& id) const;
  std::string snapshot(const std::string& commit, const std::string& path) const;
  std::vector<std::string> snapshot_paths(const std::string& commit) const;

  // Whether huggingface_hub has noted that the commit has no such file.
  bool noted_absent(const std::string& commit, const std::string& path) const;

  // For each commit that has a snapshot, its best name: main, another ref, or the commit itself.
  std::map<std::string, std::string> revisions() const;
  Result<std::optional<std::string>> commit_of(const std::string& revision) const;
  Status set_commit(const std::string& revision, const std::string& commit) const;

  Result<Listing> listing(const std::string& commit) const;
  Status save_listing(const std::string& commit, const Listing& listing) const;

 private:
  std::string listing_path(const std::string& commit) const;

  std::string root_;
  std::string folder_;
  std::string locks_;
};

}  // namespace plumb
