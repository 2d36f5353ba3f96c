#pragma once

#include <set>
#include <string>
#include <vector>

#include "hub/file_choice.h"
#include "hub/hub_api.h"
#include "hub/repo_cache.h"

namespace plumb {

// One commit's folder in a cache, and the work of making it whole.
class Snapshot final : public RepoFiles {
 public:
  // Without `hub` nothing is downloaded, and a file that is not cached is a failure. `lender` is a
  // read-only cache whose files may be linked to.
  Snapshot(const Pull& pull, const RepoCache& cache, std::string commit,
           const HubApi* hub = nullptr, const RepoCache* lender = nullptr);

  // Returns the file or folder to load, once every file that it needs is in place.
  Result<std::string> complete(const HubName& name, Wanted wanted);

  // Files that were looked for without a hub, and that the cache knows nothing about.
  const std::set<std::string>& doubts() const { return doubts_; }

  // Whether a file was chosen or accepted without a complete listing to check it against.
  bool unverified() const { return took_on_trust_; }

  Result<bool> has(const std::string& path) override;
  std::vector<std::string> known_paths() const override;
  Result<Json> read_index(const std::string& path) override;
  Status check_listed() const override { return listing_.gap; }

 private:
  Status weigh_unlisted(const FileChoice& choice, bool listed_in_part);
  Status check_room(const std::vector<std::string>& paths) const;
  Status bring(const std::string& path);
  Status download_blob(const std::string& path, const std::string& id);
  std::string blob_id(const std::string& path) const;
  std::vector<std::string> places_of(const std::string& path) const;

  const Pull& pull_;
  const RepoCache& cache_;
  std::string commit_;
  const HubApi* hub_;
  const RepoCache* lender_;
  Listing listing_;
  std::set<std::string> doubts_;
  bool took_on_trust_ = false;
};

}  // namespace plumb
