#pragma once

#include <memory>
#include <string>

#include "base/result.h"

namespace plumb {

// An exclusive lock, of the kind that huggingface_hub takes. It ends with this object or with the
// process, so it is never stale.
class FileLock {
 public:
  virtual ~FileLock() = default;
};

// Null while another process or thread holds the lock. A file system without locks grants it.
Result<std::unique_ptr<FileLock>> try_lock_file(const std::string& path);

}  // namespace plumb
