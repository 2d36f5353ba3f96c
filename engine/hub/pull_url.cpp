#include "hub/pull_url.h"

#include <fmt/core.h>

#include "base/json_text.h"
#include "base/strings.h"
#include "hub/cache_folder.h"
#include "hub/checksum.h"
#include "hub/file_reply.h"
#include "hub/gguf_names.h"
#include "hub/hub_name.h"
#include "hub/percent_encoding.h"
#include "platform/cache_files.h"
#include "platform/file.h"
#include "platform/output_file.h"

namespace plumb {
namespace {

// Where one URL's file lies. Neighbours on the server share a folder, as a split model needs. The
// folder's name is a hash, so no secret from the URL reaches the disk.
struct Entry {
  Entry(const std::string& root, const Url& url) {
    const size_t slash = url.path.rfind('/') + 1;
    const std::string key =
        fmt::format("{}{}?{}", url.origin, url.path.substr(0, slash), url.query);
    folder = join_path(root, sha256_of(key).substr(0, 32));
    name = percent_decoded(url.path.substr(slash));
    const bool usable = is_contained_path(name) && name == file_name(name) && name.size() <= 200 &&
                        !name.starts_with('.');
    if (!usable) name = "model-" + sha256_of(name).substr(0, 16);
  }

  std::string path() const { return join_path(folder, name); }
  std::string state(std::string_view kind) const {
    return fmt::format("{}/.state/{}.{}", folder, name, kind);
  }

  std::string folder;
  std::string name;
};

Json version_to_json(const FileVersion& version) {
  return Json::Object{{"size", version.size ? Json(*version.size) : Json()},
                      {"sha256", version.checksum},
                      {"etag", version.etag},
                      {"last_modified", version.last_modified}};
}

Result<FileVersion> read_version(const std::string& path) {
  const Json record = TRY(read_record(path));
  const auto text = [&](const char* key) { return std::string(record[key].text().value_or("")); };
  return FileVersion{record["size"].count(), text("sha256"), text("etag"), text("last_modified")};
}

// Writes and syncs the record under a temporary name; commit() renames it.
Result<std::unique_ptr<OutputFile>> ready_record(const std::string& path,
                                                 const FileVersion& version) {
  auto file = TRY(create_output(path));
  TRY(file->write(bytes_of(to_json_text(version_to_json(version)))));
  TRY(file->sync());
  return file;
}

// Compares by the strongest validator that both sides have. With none, the file is fetched again.
bool is_same_version(const FileVersion& cached, const FileVersion& remote) {
  if (!remote.checksum.empty()) return remote.checksum == cached.checksum;
  if (remote.size && remote.size != cached.size) return false;
  if (!remote.etag.empty() && !cached.etag.empty()) return remote.etag == cached.etag;
  if (!remote.last_modified.empty() && !cached.last_modified.empty()) {
    return remote.last_modified == cached.last_modified;
  }
  return remote.size.has_value();
}

class UrlPull {
 public:
  UrlPull(const Pull& pull, const std::string& root, const Url& url, std::string sha256)
      : pull_(pull), url_(url), sha256_(std::move(sha256)), entry_(root, url) {}

  // With `may_download` false, anything but a usable cached copy is a failure.
  Result<std::string> run(bool may_download) {
    const std::optional<FileVersion> cached = TRY(cached_version());
    if (cached && (pull_.settings.offline || !sha256_.empty())) return entry_.path();
    const Finding absent =
        not_cached(url_.shown(), pull_.settings.url_cache, "the file is missing or damaged");
    if (pull_.settings.offline) return absent;

    const Result<bool> current = cached ? is_current(*cached) : false;
    Status outcome = current.status();
    if (current.ok() && !*current) outcome = may_download ? fetch(cached) : absent;
    if (outcome.ok()) return entry_.path();

    // A web page where a model used to be is most often a network's login page.
    const Finding& reason = outcome.finding();
    const bool outdated = current.ok() && !may_download;
    if (!cached || outdated || !(allows_cached_copy(reason) || reason.code == Code::not_a_model)) {
      return outcome;
    }
    pull_.warnings.push_back(cached_copy_used(entry_.path(), reason));
    return entry_.path();
  }

 private:
  Result<std::optional<FileVersion>> cached_version() const {
    FileVersion version = TRY(read_version(entry_.state("json")));
    const bool wanted = version.size && (sha256_.empty() || sha256_ == version.checksum);
    if (!wanted || !TRY(holds_version(pull_, entry_.path(), version))) return std::nullopt;
    return version;
  }

  Result<bool> is_current(const FileVersion& cached) const {
    HttpRequest request{.url = url_, .method = HttpRequest::Method::head, .hurried = true};
    HttpReply reply = pull_.client.send(request);
    // Many servers refuse HEAD, and a signed link is valid for one method only.
    if (reply.transfer.ok() && !reply.succeeded() && reply.code != 429) {
      request.method = HttpRequest::Method::get_without_body;
      reply = pull_.client.send(request);
    }
    if (!reply.succeeded()) return reply_failure(reply);
    return is_same_version(cached, version_of(reply));
  }

  Status fetch(const std::optional<FileVersion>& outdated) {
    const std::string record = entry_.state("json");
    const std::string partial_record = entry_.state("incomplete.json");
    const auto lock =
        TRY(wait_for_lock(pull_, entry_.state("lock"), entry_.state(""), entry_.name, 0));
    // Whoever held the lock may have done the work.
    const std::optional<FileVersion> now = TRY(cached_version());
    if (now && (!outdated || now->checksum != outdated->checksum)) return {};

    const FileVersion begun = TRY(read_version(partial_record));
    Download job{.url = url_,
                 .what = entry_.name,
                 .partial_path = entry_.state("incomplete"),
                 .path = entry_.path(),
                 .version = begun,
                 .refuse_web_page = true};
    if (!sha256_.empty()) job.version.checksum = sha256_;
    job.on_restart = [&](const HttpReply& reply) -> Result<FileVersion> {
      FileVersion version = version_of(reply);
      if (!sha256_.empty() && !version.checksum.empty() && version.checksum != sha256_) {
        return checksum_mismatch(url_.shown(), sha256_, version.checksum);
      }
      TRY(write_record(partial_record, version_to_json(version)));
      if (!sha256_.empty()) version.checksum = sha256_;
      return version;
    };
    // After a crash, the old record must not be found beside the new file. Both records are on
    // the disk by then, so that one that fills up cannot leave either file without its own.
    std::unique_ptr<OutputFile> older;
    std::unique_ptr<OutputFile> newer;
    job.before_commit = [&](const FileVersion& version) -> Status {
      newer = TRY(ready_record(record, version));
      if (now) older = TRY(ready_record(record, *now));
      remove_file(record);
      return {};
    };
    const Result<FileVersion> done = download(pull_.client, job, pull_.progress);
    if (!done.ok()) {
      if (older) static_cast<void>(older->commit());  // The first failure is the one to tell.
      return done.status();
    }
    remove_file(partial_record);
    return newer->commit();
  }

  const Pull& pull_;
  const Url& url_;
  std::string sha256_;
  Entry entry_;
};

Result<std::string> pull_parts(const Pull& pull, const std::string& root, const Url& url,
                               const std::string& sha256, bool may_download) {
  std::string path = TRY(UrlPull(pull, root, url, sha256).run(may_download));
  const std::string name = file_name(url.path);
  for (const std::string& part : split_gguf_parts(name)) {
    if (part == name) continue;
    const auto sibling = resolve_url(url, "./" + part + (url.query.empty() ? "" : "?" + url.query));
    const Result<std::string> got = UrlPull(pull, root, sibling.value(), "").run(may_download);
    if (!got.ok() && got.finding().code == Code::file_not_found) {
      return failure(Code::missing_shard, "the server lacks a part of the model",
                     {{"url", sibling->shown()}, {"file", part}},
                     "download the parts into one folder, and give the path of the first");
    }
    TRY(got.status());
  }
  return path;
}

}  // namespace

Result<std::string> pull_from_url(const Pull& pull, const Url& url, const std::string& sha256) {
  const std::string& usual = pull.settings.url_cache;
  if (!usual.empty()) {
    const bool writable = can_write_in(parent_path(Entry(usual, url).state("lock")));
    Result<std::string> path = pull_parts(pull, usual, url, sha256, writable);
    if (writable || path.ok()) return path;
  }
  const std::string temporary = TRY(temporary_cache("urls-v1"));
  pull.warnings.push_back(temporary_cache_note(usual, temporary));
  return pull_parts(pull, temporary, url, sha256, true);
}

}  // namespace plumb
