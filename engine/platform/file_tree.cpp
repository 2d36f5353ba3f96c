#include "platform/file_tree.h"

#include "platform/file.h"

namespace plumb {
namespace {

class DiskTree final : public FileTree {
 public:
  bool has(const std::string& path) const override { return path_exists(path); }
  Result<SourcePtr> open(const std::string& path) const override { return open_file(path); }
  bool is_folder(const std::string& path) const override { return is_directory(path); }

  std::vector<std::string> list(const std::string& folder) const override {
    return list_directory(folder);
  }

  std::optional<std::string> link_target(const std::string& path) const override {
    return follow_link(path);
  }
};

class TreeFolder final : public Folder {
 public:
  explicit TreeFolder(Location where) : where_(std::move(where)) {}

  std::string name() const override { return where_.path; }
  bool has(std::string_view file) const override { return where_.child(file).exists(); }
  Result<SourcePtr> open(std::string_view file) const override { return where_.child(file).open(); }

 private:
  Location where_;
};

}  // namespace

std::string nearest_existing(std::string path) {
  while (!path_exists(path) && path != parent_path(path)) path = parent_path(path);
  return path;
}

std::shared_ptr<const FileTree> disk_tree() { return std::make_shared<DiskTree>(); }

std::unique_ptr<Folder> disk_folder(std::string path) {
  return Location(std::move(path)).as_folder();
}

std::unique_ptr<Folder> Location::as_folder() const { return std::make_unique<TreeFolder>(*this); }
Location Location::parent() const { return {parent_path(path), tree}; }
Location Location::child(std::string_view name) const { return {join_path(path, name), tree}; }

}  // namespace plumb
