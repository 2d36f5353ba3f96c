#pragma once

#include <string>

#include "base/result.h"

namespace plumb {

// Can veto any file that the process reads by name, and any OutputFile. The newest one
// alive is asked, from any thread.
class FileGuard {
 public:
  FileGuard();
  FileGuard(const FileGuard&) = delete;
  FileGuard& operator=(const FileGuard&) = delete;
  virtual ~FileGuard();

  virtual Status allow_reading(const std::string& path) = 0;  // "-" is standard input.
  virtual Status allow_writing(const std::string& path) = 0;

 private:
  FileGuard* outer_;
};

// Without a guard, everything is allowed.
Status guard_reading(const std::string& path);
Status guard_writing(const std::string& path);

}  // namespace plumb
