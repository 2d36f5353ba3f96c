#include "load/read_watch.h"

#include <map>
#include <mutex>

namespace plumb {

class ReadWatch::FirstFailure {
 public:
  Status get() const {
    const std::lock_guard lock(mutex_);
    return status_;
  }

  void note(const Status& failed) {
    const std::lock_guard lock(mutex_);
    if (status_.ok()) status_ = failed;
  }

 private:
  mutable std::mutex mutex_;
  Status status_;
};

class ReadWatch::OpenFiles {
 public:
  explicit OpenFiles(std::shared_ptr<FirstFailure> failure) : failure_(std::move(failure)) {}

  Result<SourcePtr> open(const FileTree& tree, const std::string& path) {
    const std::lock_guard lock(mutex_);
    if (const auto known = by_path_.find(path); known != by_path_.end()) return known->second;
    const SourcePtr source = TRY(tree.open(path));
    return by_path_[path] = source;
  }

  Status read(const ByteSource& source, uint64_t offset, std::span<std::byte> out) const {
    TRY(failure_->get());
    Status status = source.read_at(offset, out);
    // Asking for bytes that the file never had is a fault of its content.
    const bool were_there = offset <= source.size() && out.size() <= source.size() - offset;
    if (!status.ok() && were_there) failure_->note(status);
    return status;
  }

  Status check_unchanged() {
    const std::lock_guard lock(mutex_);
    for (const auto& [path, source] : by_path_) TRY(read(*source, 0, {}));
    return {};
  }

 private:
  std::shared_ptr<FirstFailure> failure_;
  std::mutex mutex_;
  std::map<std::string, SourcePtr> by_path_;
};

namespace {

using SharedFiles = std::shared_ptr<ReadWatch::OpenFiles>;

class WatchedSource final : public ByteSource {
 public:
  WatchedSource(SourcePtr source, SharedFiles files)
      : source_(std::move(source)), files_(std::move(files)) {}

  std::string name() const override { return source_->name(); }
  uint64_t size() const override { return source_->size(); }
  bool is_remote() const override { return source_->is_remote(); }

  Status read_at(uint64_t offset, std::span<std::byte> out) const override {
    return files_->read(*source_, offset, out);
  }

  Status check_all() const { return files_->check_unchanged(); }

 private:
  SourcePtr source_;
  SharedFiles files_;
};

class WatchedTree final : public FileTree {
 public:
  WatchedTree(std::shared_ptr<const FileTree> tree, SharedFiles files)
      : tree_(std::move(tree)), files_(std::move(files)) {}

  bool has(const std::string& path) const override { return tree_->has(path); }
  bool is_folder(const std::string& path) const override { return tree_->is_folder(path); }

  Result<SourcePtr> open(const std::string& path) const override {
    SourcePtr source = TRY(files_->open(*tree_, path));
    return std::make_shared<WatchedSource>(std::move(source), files_);
  }

  std::vector<std::string> list(const std::string& folder) const override {
    return tree_->list(folder);
  }

  std::optional<std::string> link_target(const std::string& path) const override {
    return tree_->link_target(path);
  }

 private:
  std::shared_ptr<const FileTree> tree_;
  SharedFiles files_;
};

}  // namespace

Location ReadWatch::watch(const Location& where) {
  if (!first_failure_) first_failure_ = std::make_shared<FirstFailure>();
  SharedFiles files = open_files_.lock();
  if (!files) open_files_ = files = std::make_shared<OpenFiles>(first_failure_);
  return {where.path, std::make_shared<WatchedTree>(where.tree, std::move(files))};
}

Status ReadWatch::status() const { return first_failure_ ? first_failure_->get() : Status(); }

Status check_watched_files(const ByteSource& source) {
  const auto* watched = dynamic_cast<const WatchedSource*>(&source);
  return watched != nullptr ? watched->check_all() : source.read_at(0, {});
}

}  // namespace plumb
