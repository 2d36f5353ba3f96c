#include "hub/repo_cache.h"

#include <fmt/core.h>

#include "base/strings.h"
#include "hub/cache_folder.h"
#include "hub/checksum.h"
#include "platform/cache_files.h"
#include "platform/file.h"
#include "platform/output_file.h"

namespace plumb {
namespace {

// The depth is bounded because links may form a loop.
void collect_paths(const std::string& top, const std::string& folder, int depth,
                   std::vector<std::string>& paths) {
  for (const std::string& name : list_directory(join_path(top, folder))) {
    const std::string path = join_path(folder, name);
    if (regular_file_size(join_path(top, path))) {
      paths.push_back(path);
    } else if (depth > 0) {
      collect_paths(top, path, depth - 1, paths);
    }
  }
}

}  // namespace

RepoCache::RepoCache(const std::string& root, const HubName& name) : root_(root) {
  const std::string folder =
      fmt::format("models--{}{}{}", name.owner, name.owner.empty() ? "" : "--", name.repo);
  folder_ = join_path(root, folder);
  locks_ = join_path(root, ".locks/" + folder);
}

bool RepoCache::writable() const {
  return can_write_in(locks_) && can_write_in(folder_) && can_write_in(folder_ + "/blobs") &&
         can_write_in(folder_ + "/snapshots");
}

Status RepoCache::create() const {
  // huggingface_hub calls a repository without snapshots/ corrupt.
  TRY(make_folders(folder_ + "/snapshots"));
  return make_folders(folder_ + "/blobs");
}

std::string RepoCache::blob(const std::string& id) const { return folder_ + "/blobs/" + id; }

std::string RepoCache::lock(const std::string& id) const { return locks_ + "/" + id + ".lock"; }

std::string RepoCache::snapshot(const std::string& commit, const std::string& path) const {
  std::string place = fmt::format("{}/snapshots/{}/{}", folder_, commit, path);
  if (place.ends_with('/')) place.pop_back();
  return place;
}

std::vector<std::string> RepoCache::snapshot_paths(const std::string& commit) const {
  std::vector<std::string> paths;
  collect_paths(snapshot(commit, ""), "", 4, paths);
  return paths;
}

bool RepoCache::noted_absent(const std::string& commit, const std::string& path) const {
  return regular_file_size(fmt::format("{}/.no_exist/{}/{}", folder_, commit, path)).has_value();
}

std::map<std::string, std::string> RepoCache::revisions() const {
  std::map<std::string, std::string> names;
  for (const std::string& commit : list_directory(folder_ + "/snapshots")) names[commit] = commit;
  std::vector<std::string> refs;
  collect_paths(folder_ + "/refs", "", 4, refs);
  for (const std::string& ref : refs) {
    const auto commit = commit_of(ref);
    const auto named = names.find(commit.ok() ? commit->value_or("") : "");
    if (named != names.end() && named->second != "main") named->second = ref;
  }
  return names;
}

Result<std::optional<std::string>> RepoCache::commit_of(const std::string& revision) const {
  if (is_hex(revision, git_id_digits)) return revision;
  const std::string text = TRY(read_cache_file(folder_ + "/refs/" + revision));
  if (!is_hex(trimmed(text), git_id_digits)) return std::nullopt;
  return std::string(trimmed(text));
}

Status RepoCache::set_commit(const std::string& revision, const std::string& commit) const {
  if (const auto known = commit_of(revision); known.ok() && *known == commit) return {};
  const std::string path = folder_ + "/refs/" + revision;
  TRY(make_folders(parent_path(path)));
  return write_file(path, commit);
}

Result<Listing> RepoCache::listing(const std::string& commit) const {
  const Json own = TRY(read_record(listing_path(commit)));
  if (own.is_object()) return listing_from_json(own);
  return listing_from_tree_cache(
      TRY(read_record(fmt::format("{}/trees/{}.json", folder_, commit))));
}

Status RepoCache::save_listing(const std::string& commit, const Listing& listing) const {
  return write_record(listing_path(commit), listing_to_json(listing));
}

std::string RepoCache::listing_path(const std::string& commit) const {
  return fmt::format("{}/.plumbline/listings-v1/{}.json", folder_, commit);
}

}  // namespace plumb
