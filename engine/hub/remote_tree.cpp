#include "hub/remote_tree.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <set>

#include "base/json_text.h"
#include "hub/cache_folder.h"
#include "hub/file_choice.h"
#include "hub/hub_api.h"
#include "hub/hub_name.h"
#include "hub/percent_encoding.h"
#include "hub/range_reader.h"
#include "platform/file.h"

namespace plumb {
namespace {

// A name may claim 99999 parts. Once this many files were asked for in vain, no more are.
constexpr size_t most_misses = 128;

// The files under one address. Each is opened once, and named by its path below `root`.
class ServerFiles {
 public:
  ServerFiles(const HttpSettings& settings, std::string root)
      : root_(std::move(root)), reader_(std::make_shared<RangeReader>(settings)) {}

  std::string path_of(std::string_view file) const {
    return file.empty() ? root_ : join_path(root_, file);
  }

  std::string below_root(std::string_view path) const {
    const size_t start = path.find_first_not_of('/', root_.size());
    return start == std::string_view::npos ? "" : std::string(path.substr(start));
  }

  Finding absent(const std::string& file) const {
    return failure(Code::file_not_found, "the server has no such file", {{"file", path_of(file)}},
                   "check the address");
  }

  Result<RangeReader::Opened> open(const std::string& file, RemoteFile remote,
                                   bool hurried = false) {
    const std::lock_guard lock(mutex_);
    if (const auto known = opened_.find(file); known != opened_.end()) return known->second;
    if (misses_ >= most_misses) return absent(file);
    remote.name = path_of(file);
    Result<RangeReader::Opened> opened = reader_->open(std::move(remote), hurried);
    if (!opened.ok() && opened.finding().code == Code::file_not_found) ++misses_;
    return opened_.emplace(file, std::move(opened)).first->second;
  }

 private:
  std::string root_;
  std::shared_ptr<RangeReader> reader_;
  std::mutex mutex_;
  std::map<std::string, Result<RangeReader::Opened>> opened_;
  size_t misses_ = 0;
};

// One commit of a repository.
class HubCommit final : public RepoFiles {
 public:
  HubCommit(HubSettings settings, HubName name)
      : settings_(std::move(settings)),
        name_(std::move(name)),
        files_(settings_.http, HubName{name_.owner, name_.repo, name_.revision}.text()) {}

  Status connect(bool hurried) {
    commit_ = TRY(hub_.current_commit(hurried));
    listing_ = TRY(hub_.list(commit_));
    return {};
  }

  const ServerFiles& files() const { return files_; }

  // Without a listing, opening a file is the way to learn of it.
  Result<bool> has(const std::string& path) override {
    if (listing_.files.contains(path) || listing_.whole) return listing_.files.contains(path);
    const Status opened = open(path).status();
    if (opened.ok() || opened.finding().code == Code::file_not_found) return opened.ok();
    return opened;
  }

  std::vector<std::string> known_paths() const override {
    std::vector<std::string> paths;
    paths.reserve(listing_.files.size());
    for (const auto& [path, file] : listing_.files) paths.push_back(path);
    return paths;
  }

  Status check_listed() const override { return listing_.gap; }

  Result<Json> read_index(const std::string& path) override {
    const SourcePtr source = TRY(open(path));
    return read_json(*source);
  }

  FileVersion listed(const std::string& path) const {
    const auto found = listing_.files.find(path);
    return found == listing_.files.end() ? FileVersion() : found->second;
  }

  Result<SourcePtr> open(const std::string& path) {
    if (!is_contained_path(path)) return files_.absent(path);
    const auto opened = files_.open(
        path, {.url = hub_.file_url(commit_, path), .version = listed(path), .immutable = true});
    if (opened.ok()) return opened->source;
    if (opened.finding().code != Code::access_denied) return opened.status();
    const int64_t status = opened.finding().evidence["http_status"].integer().value_or(0);
    return hub_.denied(static_cast<int>(status), false);
  }

 private:
  HubSettings settings_;
  HubName name_;
  HttpClient client_{settings_.http};
  Progress progress_ = ignore_progress;
  Findings warnings_;
  Pull pull_{settings_, client_, false, progress_, warnings_};
  HubApi hub_{pull_, name_};
  std::string commit_;
  Listing listing_;
  ServerFiles files_;
};

class HubTree final : public FileTree {
 public:
  HubTree(std::unique_ptr<HubCommit> commit, std::string model_folder)
      : commit_(std::move(commit)), model_folder_(std::move(model_folder)) {}

  bool has(const std::string& path) const override {
    const Result<bool> there = commit_->has(commit_->files().below_root(path));
    return !there.ok() || *there;
  }

  Result<SourcePtr> open(const std::string& path) const override {
    return commit_->open(commit_->files().below_root(path));
  }

  bool is_folder(const std::string& path) const override {
    return path == model_folder_ || !list(path).empty();
  }

  std::vector<std::string> list(const std::string& folder) const override {
    const std::string start = join_path(commit_->files().below_root(folder), "");
    std::set<std::string> names;
    for (const std::string& path : commit_->known_paths()) {
      if (path.starts_with(start)) names.emplace(path_parts(path.substr(start.size()))[0]);
    }
    return {names.begin(), names.end()};
  }

 private:
  std::unique_ptr<HubCommit> commit_;
  std::string model_folder_;  // Empty if the model is a file.
};

// The folder of one URL. Its neighbours are asked for with the same credentials and query.
class UrlTree final : public FileTree {
 public:
  UrlTree(const HttpSettings& settings, const Url& url)
      : url_(url), files_(settings, folder_of(url)) {}

  Result<RemoteModel> find(const std::shared_ptr<UrlTree>& self, bool hurried) {
    const std::string name = file_name(url_.path);
    const auto named = files_.open(name, {.url = url_}, hurried);
    if (named.ok()) return RemoteModel{{files_.path_of(name), self}, named->checksum};
    if (!name.empty()) return named.status();
    if (const Status config = open(files_.path_of("config.json")).status(); !config.ok()) {
      return config.finding().code == Code::download_failed ? config : named.status();
    }
    is_folder_ = true;
    return RemoteModel{{files_.path_of(""), self}};
  }

  // Many servers answer for an absent file with a refusal or a web page. A part of the model that
  // is refused is not called missing for that.
  bool has(const std::string& path) const override {
    const Status opened = open(path).status();
    if (opened.ok()) return true;
    const Code code = opened.finding().code;
    if (code == Code::access_denied) return file_name(path).find("-of-") != std::string::npos;
    return code != Code::file_not_found && code != Code::not_a_model;
  }

  Result<SourcePtr> open(const std::string& path) const override {
    const std::string file = files_.below_root(path);
    const bool is_named = file == file_name(url_.path);
    const auto url = resolve_url(url_, "./" + percent_encoded(file, "%/:@!$&'()*+,;=") +
                                           (url_.query.empty() ? "" : "?" + url_.query));
    if (!url || (!is_named && !is_contained_path(percent_decoded(file))))
      return files_.absent(file);
    return TRY(files_.open(file, {.url = *url})).source;
  }

  bool is_folder(const std::string& path) const override {
    return is_folder_ && files_.below_root(path).empty();
  }

  std::vector<std::string> list(const std::string& /*folder*/) const override { return {}; }

 private:
  static std::string folder_of(const Url& url) {
    std::string folder = url.origin + url.path.substr(0, url.path.rfind('/'));
    while (folder.ends_with('/')) folder.pop_back();
    return folder;
  }

  Url url_;
  mutable ServerFiles files_;
  bool is_folder_ = false;
};

}  // namespace

Result<RemoteModel> find_on_hub(const HubSettings& settings, const HubName& name, Wanted wanted,
                                bool hurried) {
  auto commit = std::make_unique<HubCommit>(settings, name);
  TRY(commit->connect(hurried));
  const FileChoice choice = TRY(choose_files(*commit, name, wanted));
  const bool is_file = !choice.result.empty() && TRY(commit->has(choice.result));
  // A refusal should come now, while a cached copy can still step in.
  if (is_file || !choice.files.empty())
    TRY(commit->open(is_file ? choice.result : choice.files.front()));

  const std::string path = commit->files().path_of(choice.result);
  std::string checksum = commit->listed(choice.result).checksum;
  const auto tree = std::make_shared<HubTree>(std::move(commit), is_file ? "" : path);
  return RemoteModel{{path, tree}, std::move(checksum)};
}

Result<RemoteModel> find_at_url(const HubSettings& settings, const Url& url, bool hurried) {
  const auto tree = std::make_shared<UrlTree>(settings.http, url);
  return tree->find(tree, hurried);
}

}  // namespace plumb
