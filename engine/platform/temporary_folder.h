#pragma once

#include <memory>
#include <string>

#include "base/result.h"

namespace plumb {

// A new private folder, removed with all that is in it. Links in it are not followed.
class TemporaryFolder {
 public:
  // Under TMPDIR; without that, where large files do not take memory.
  static Result<std::unique_ptr<TemporaryFolder>> create();

  explicit TemporaryFolder(std::string path) : path_(std::move(path)) {}
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::string& path() const { return path_; }
  Status link(const std::string& name, const std::string& target) const;

 private:
  std::string path_;
};

}  // namespace plumb
