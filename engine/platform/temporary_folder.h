#pragma once

#include <memory>
#include <string>

#include "base/result.h"

namespace plumb {

// A new private folder, removed with all that is in it. Links in it are not followed. If this
// process is killed, the next one that makes such a folder removes it.
class TemporaryFolder {
 public:
  // Under TMPDIR; without that, where large files do not take memory.
  static Result<std::unique_ptr<TemporaryFolder>> create();

  explicit TemporaryFolder(std::string path, std::shared_ptr<void> lock = nullptr)
      : path_(std::move(path)), lock_(std::move(lock)) {}
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::string& path() const { return path_; }
  Status link(const std::string& name, const std::string& target) const;

 private:
  std::string path_;
  std::shared_ptr<void> lock_;  // Tells other runs that the folder is in use.
};

}  // namespace plumb
