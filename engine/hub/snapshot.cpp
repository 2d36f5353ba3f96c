#include "hub/snapshot.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/json_text.h"
#include "base/sizes.h"
#include "hub/cache_folder.h"
#include "hub/checksum.h"
#include "platform/cache_files.h"
#include "platform/file.h"
#include "platform/output_file.h"

namespace plumb {
namespace {

Finding missing_from_cache(const std::string& path) {
  return failure(Code::file_not_found, fmt::format("{} is missing or damaged", path),
                 {{"file", path}});
}

Status link_into_place(const std::string& target, const std::string& link) {
  TRY(make_folders(parent_path(link)));
  return link_file(target, link);
}

}  // namespace

Snapshot::Snapshot(const Pull& pull, const RepoCache& cache, std::string commit, const HubApi* hub,
                   const RepoCache* lender)
    : pull_(pull), cache_(cache), commit_(std::move(commit)), hub_(hub), lender_(lender) {}

Result<std::string> Snapshot::complete(const HubName& name, Wanted wanted) {
  Result<Listing> saved = cache_.listing(commit_);
  if (saved.ok()) listing_ = saved.take();
  if (hub_ == nullptr) TRY(saved.status());  // A hub can be asked again.
  if (hub_ != nullptr && !listing_.whole) {
    Listing listed = TRY(hub_->list(commit_));
    listing_.files.merge(listed.files);
    listing_.whole = listed.whole;
    listing_.gap = listed.gap;
  }
  const bool listed_in_part = !listing_.files.empty();
  const FileChoice choice = TRY(choose_files(*this, name, wanted));
  if (hub_ != nullptr) {
    // Saved before the files come, so that a later run can tell what is missing.
    TRY(cache_.create());
    TRY(cache_.save_listing(commit_, listing_));
    TRY(check_room(choice.files));
  } else if (!listing_.whole) {
    TRY(weigh_unlisted(choice, listed_in_part));
  }
  for (const std::string& path : choice.files) TRY(bring(path));
  // The path turned out to be a folder, so it is not a missing file.
  doubts_.erase(name.path);
  return cache_.snapshot(commit_, choice.result);
}

// Without a hub or a whole listing, the choice was made among the files that happen to be known.
Status Snapshot::weigh_unlisted(const FileChoice& choice, bool listed_in_part) {
  for (const std::string& path : doubts_) {
    if (choice.lacks_tokenizer && file_name(path) == "tokenizer.json") {
      return missing_from_cache(path);
    }
  }
  took_on_trust_ |= choice.searched;
  if (!choice.by_elimination) return {};
  // If another tool cached just one file, the user asked for that one. That does not hold for the
  // only candidate in a partial listing.
  if (listed_in_part) {
    return failure(Code::file_not_found,
                   fmt::format("the cache knows only some of the repository's files, so {} may "
                               "not be the model, and must be named",
                               choice.result));
  }
  doubts_.insert("*.gguf");
  return {};
}

Result<bool> Snapshot::has(const std::string& path) {
  const auto known = listing_.files.find(path);
  const bool listed = known != listing_.files.end();
  // The listing of a gated model hides its checksums.
  if (listed && (hub_ == nullptr || !known->second.checksum.empty())) return true;
  if (!listed && (listing_.whole || listing_.absent.contains(path))) return false;

  if (hub_ != nullptr) {
    const std::optional<FileVersion> file = TRY(hub_->describe(commit_, path));
    if (file) listing_.files[path] = *file;
    if (!file && !listed) listing_.absent.insert(path);
    return listed || file.has_value();
  }
  if (regular_file_size(cache_.snapshot(commit_, path))) {  // Put there by huggingface_hub.
    listing_.files[path] = {};
    took_on_trust_ = true;
    return true;
  }
  if (!cache_.noted_absent(commit_, path)) doubts_.insert(path);
  return false;
}

std::vector<std::string> Snapshot::known_paths() const {
  std::vector<std::string> paths;
  if (!listing_.whole && hub_ == nullptr) paths = cache_.snapshot_paths(commit_);
  for (const auto& [path, file] : listing_.files) paths.push_back(path);
  return paths;
}

Result<Json> Snapshot::read_index(const std::string& path) {
  TRY(bring(path));
  const SourcePtr file = TRY(open_file(cache_.snapshot(commit_, path)));
  return read_json(*file);
}

// Better to learn now than at the last shard.
Status Snapshot::check_room(const std::vector<std::string>& paths) const {
  uint64_t needed = 0;
  for (const std::string& path : paths) {
    const uint64_t size = listing_.files.at(path).size.value_or(0);
    const auto is_whole = [&](const std::string& file) { return regular_file_size(file) == size; };
    if (is_whole(cache_.snapshot(commit_, path)) ||
        std::ranges::any_of(places_of(path), is_whole)) {
      continue;
    }
    const uint64_t kept = regular_file_size(cache_.blob(blob_id(path)) + ".incomplete").value_or(0);
    needed = checked_add(needed, size - std::min(size, kept)).value_or(UINT64_MAX);
  }
  return check_free_space(cache_.blob(""), needed);
}

Status Snapshot::bring(const std::string& path) {
  const FileVersion& version = listing_.files.at(path);
  const std::string link = cache_.snapshot(commit_, path);
  if (TRY(holds_version(pull_, link, version))) return {};
  const bool damaged = path_exists(link);

  // A file that did not change between commits is there already, under its checksum.
  for (const std::string& place : places_of(path)) {
    if (same_file(place, link) || !TRY(holds_version(pull_, place, version))) continue;
    return link_into_place(place, link);
  }
  if (hub_ == nullptr) return missing_from_cache(path);

  TRY(cache_.create());
  const std::string id = blob_id(path);
  const auto lock =
      TRY(wait_for_lock(pull_, cache_.lock(id), cache_.blob(id), path, version.size.value_or(0)));
  // Whoever held the lock may have done the work.
  if (!TRY(holds_version(pull_, cache_.blob(id), version))) {
    if (!damaged && TRY(holds_version(pull_, link, version))) return {};
    remove_file(cache_.blob(id));  // If it is there it is bad, and its size must not vouch for it.
    TRY(download_blob(path, id));
  }
  if (damaged) {
    pull_.warnings.push_back(note(Code::checksum_mismatch,
                                  "the cached file was damaged, and has been downloaded again",
                                  {{"file", link}}, "if this happens again, check the disk"));
  }
  return link_into_place(cache_.blob(id), link);
}

Status Snapshot::download_blob(const std::string& path, const std::string& id) {
  const Download job{.url = hub_->file_url(commit_, path),
                     .what = path,
                     .partial_path = cache_.blob(id) + ".incomplete",
                     .path = cache_.blob(id),
                     .version = listing_.files.at(path)};
  const Result<FileVersion> done = download(pull_.client, job, pull_.progress);
  if (!done.ok() && done.finding().code == Code::access_denied) {
    const int64_t status = done.finding().evidence["http_status"].integer().value_or(0);
    return hub_->denied(static_cast<int>(status), false);
  }
  if (done.ok() && job.version.checksum.empty()) {
    pull_.warnings.push_back(warning(
        Code::download_failed, "the hub names no checksum, so the file's content is unchecked",
        {{"url", job.url.shown()}}, "use a mirror that passes on the hub's ETag headers"));
  }
  return done.status();
}

// Never the raw ETag: one that is no checksum may be neither safe as a file name nor unique.
std::string Snapshot::blob_id(const std::string& path) const {
  const std::string& checksum = listing_.files.at(path).checksum;
  return checksum.empty() ? "unchecked-" + sha256_of(commit_ + path) : checksum;
}

std::vector<std::string> Snapshot::places_of(const std::string& path) const {
  const std::string id = blob_id(path);
  if (lender_ == nullptr) return {cache_.blob(id)};
  return {cache_.blob(id), lender_->blob(id), lender_->snapshot(commit_, path)};
}

}  // namespace plumb
