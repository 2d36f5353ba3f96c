#include "hub/pull_hub.h"

#include "hub/cache_folder.h"
#include "hub/checksum.h"
#include "hub/snapshot.h"
#include "platform/file.h"

namespace plumb {
namespace {

struct CachedCopy {
  std::string path;
  std::set<std::string> doubts;
  bool on_trust = false;
};

class HubPull {
 public:
  HubPull(const Pull& pull, const HubName& name, Wanted wanted)
      : pull_(pull), name_(name), wanted_(wanted), hub_(pull, name) {
    if (!pull.settings.hub_cache.empty()) caches_.emplace_back(pull.settings.hub_cache, name);
    if (!caches_.empty() && caches_[0].writable()) return;
    // Having nowhere to write matters only if there turns out to be something to download.
    const Result<std::string> temporary = temporary_cache("hub");
    can_download_ = temporary.status();
    if (temporary.ok()) caches_.emplace_back(*temporary, name);
  }

  Result<std::string> run() {
    if (pull_.settings.offline) {
      const Result<CachedCopy> copy = find_copy(pull_);
      if (copy.ok()) return use(*copy);
      const Code why = copy.finding().code;
      if (why == Code::interrupted || why == Code::read_failed) return copy.status();
      Finding absent = not_cached(name_.text(), pull_.settings.hub_cache, copy.finding().message);
      for (const char* key : {"choices", "tags"}) {
        const Json& list = copy.finding().evidence[key];
        if (!list.is_null()) absent.add_evidence(key, list);
      }
      return absent;
    }

    Pull by_size = pull_;
    by_size.recheck = false;
    const bool has_copy = find_copy(by_size).ok();
    Result<std::string> current = update(has_copy);
    if (current.ok() || !has_copy || !allows_cached_copy(current.finding())) return current;
    const Result<CachedCopy> copy = find_copy(pull_);
    if (!copy.ok()) return current;
    pull_.warnings.push_back(cached_copy_used(copy->path, current.finding()));
    return use(*copy);
  }

  // A blob was checked against its name when it came.
  bool is_blob(const std::string& path, const std::string& checksum) const {
    for (const RepoCache& cache : caches_) {
      if (same_file(path, cache.blob(checksum))) return true;
    }
    return false;
  }

 private:
  Result<std::string> update(bool has_copy) {
    const std::string commit = TRY(hub_.current_commit(has_copy));
    for (const RepoCache& cache : caches_) {
      const Result<CachedCopy> copy = copy_in(pull_, cache, commit);
      if (!copy.ok() || !copy->doubts.empty()) continue;
      // Files that another tool cached are checked against the listing once, if we can store it.
      if (copy->on_trust && (cache.writable() || pull_.recheck)) continue;
      if (cache.writable()) TRY(cache.set_commit(name_.revision, commit));
      return copy->path;
    }

    TRY(can_download_);
    const RepoCache& cache = caches_.back();
    if (cache.root() != pull_.settings.hub_cache) {
      pull_.warnings.push_back(temporary_cache_note(pull_.settings.hub_cache, cache.root()));
    }
    Snapshot snapshot(pull_, cache, commit, &hub_, caches_.size() > 1 ? &caches_[0] : nullptr);
    std::string path = TRY(snapshot.complete(name_, wanted_));
    // Last, so that an update that stops halfway leaves the older copy in use.
    TRY(cache.set_commit(name_.revision, commit));
    return path;
  }

  // The temporary cache comes first: it is written to only when the usual one is out of date.
  Result<CachedCopy> find_copy(const Pull& pull) const {
    Result<CachedCopy> copy = failure(Code::file_not_found, "this revision was never downloaded");
    for (size_t i = caches_.size(); i-- > 0 && !copy.ok();) {
      const auto commit = caches_[i].commit_of(name_.revision);
      if (!commit.ok()) {
        copy = commit.status();
      } else if (const std::optional<std::string>& id = *commit) {
        copy = copy_in(pull, caches_[i], *id);
      }
    }
    return copy;
  }

  Result<CachedCopy> copy_in(const Pull& pull, const RepoCache& cache,
                             const std::string& commit) const {
    Snapshot snapshot(pull, cache, commit);
    std::string path = TRY(snapshot.complete(name_, wanted_));
    return CachedCopy{std::move(path), snapshot.doubts(), snapshot.unverified()};
  }

  std::string use(const CachedCopy& copy) const {
    if (!copy.doubts.empty()) {
      pull_.warnings.push_back(
          warning(Code::download_failed,
                  "the cached copy lacks optional files, and only the hub knows if they exist",
                  {{"cached_copy", copy.path}, {"files", Json::list(copy.doubts)}},
                  "run the command once with the network"));
    }
    return copy.path;
  }

  const Pull& pull_;
  const HubName& name_;
  Wanted wanted_;
  HubApi hub_;
  std::vector<RepoCache> caches_;  // Downloads go to the last.
  Status can_download_;
};

}  // namespace

Result<std::string> pull_from_hub(const Pull& pull, const HubName& name, Wanted wanted,
                                  const std::string& sha256) {
  HubPull job(pull, name, wanted);
  std::string path = TRY(job.run());
  if (sha256.empty() || job.is_blob(path, sha256)) return path;
  if (is_directory(path)) {
    return failure(Code::bad_usage, "a checksum was given, but the address leads to a folder",
                   {{"model", name.text()}}, "pin a folder with a commit: hf:OWNER/REPO@COMMIT");
  }
  const std::string actual = TRY(file_checksum(path, sha256, name.path, pull.progress));
  if (actual != sha256) return checksum_mismatch(name.text(), sha256, actual);
  return path;
}

}  // namespace plumb
