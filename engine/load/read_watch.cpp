#include "load/read_watch.h"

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

namespace {

using SharedFailure = std::shared_ptr<ReadWatch::FirstFailure>;

class WatchedSource final : public ByteSource {
 public:
  WatchedSource(SourcePtr source, SharedFailure failure)
      : source_(std::move(source)), failure_(std::move(failure)) {}

  std::string name() const override { return source_->name(); }
  uint64_t size() const override { return source_->size(); }
  bool is_remote() const override { return source_->is_remote(); }

  Status read_at(uint64_t offset, std::span<std::byte> out) const override {
    TRY(failure_->get());
    Status status = source_->read_at(offset, out);
    // Asking for bytes that the file never had is a fault of its content.
    const bool were_there = offset <= size() && out.size() <= size() - offset;
    if (!status.ok() && were_there) failure_->note(status);
    return status;
  }

 private:
  SourcePtr source_;
  SharedFailure failure_;
};

class WatchedTree final : public FileTree {
 public:
  WatchedTree(std::shared_ptr<const FileTree> tree, SharedFailure failure)
      : tree_(std::move(tree)), failure_(std::move(failure)) {}

  bool has(const std::string& path) const override { return tree_->has(path); }
  bool is_folder(const std::string& path) const override { return tree_->is_folder(path); }

  Result<SourcePtr> open(const std::string& path) const override {
    SourcePtr source = TRY(tree_->open(path));
    return std::make_shared<WatchedSource>(std::move(source), failure_);
  }

  std::vector<std::string> list(const std::string& folder) const override {
    return tree_->list(folder);
  }

  std::optional<std::string> link_target(const std::string& path) const override {
    return tree_->link_target(path);
  }

 private:
  std::shared_ptr<const FileTree> tree_;
  SharedFailure failure_;
};

}  // namespace

Location ReadWatch::watch(const Location& where) {
  if (!first_failure_) first_failure_ = std::make_shared<FirstFailure>();
  return {where.path, std::make_shared<WatchedTree>(where.tree, first_failure_)};
}

Status ReadWatch::status() const { return first_failure_ ? first_failure_->get() : Status(); }

}  // namespace plumb
