#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/byte_source.h"

namespace plumb {

// Files and folders by path: those on disk, or those of a server. Paths are fit for findings.
class FileTree {
 public:
  virtual ~FileTree() = default;

  // Also true if the lookup fails, so that `open` reports that error and not a missing file.
  virtual bool has(const std::string& path) const = 0;
  virtual Result<SourcePtr> open(const std::string& path) const = 0;

  virtual bool is_folder(const std::string& path) const = 0;
  virtual std::vector<std::string> list(const std::string& folder) const = 0;  // Sorted names.
  virtual std::optional<std::string> link_target(const std::string& /*path*/) const { return {}; }
};

std::shared_ptr<const FileTree> disk_tree();

// A path and the tree that it is in. A bare path is one on disk.
struct Location {
  Location(std::string where, std::shared_ptr<const FileTree> within = disk_tree())
      : path(std::move(where)), tree(std::move(within)) {}

  bool exists() const { return tree->has(path); }
  bool is_folder() const { return tree->is_folder(path); }
  Result<SourcePtr> open() const { return tree->open(path); }
  std::unique_ptr<Folder> as_folder() const;

  Location parent() const;
  Location child(std::string_view name) const;

  std::string path;
  std::shared_ptr<const FileTree> tree;
};

}  // namespace plumb
