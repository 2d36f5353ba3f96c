#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/byte_source.h"
#include "base/result.h"

namespace plumb {

// Written under a temporary name. Only commit() gives it its final name; without that it is
// removed, and an older file of that name stays as it was. Pipes and devices are written directly.
class OutputFile : public ByteSink {
 public:
  // Syncs the bytes to disk, after which commit() is unlikely to fail.
  virtual Status sync() = 0;
  virtual Status commit() = 0;

  // From now on long runs of zeros become holes, if the file system has sparse files.
  virtual void leave_holes() {}

  // From now on an interrupt stops no write, so that a last report can be saved after one.
  void ignore_interrupts() { interruptible_ = false; }

 protected:
  Status stop_if_interrupted() const;

 private:
  bool interruptible_ = true;
};

// Fails at once if the disk has no room for `expected_bytes`. The FileGuard is asked now, and again
// when all is written. What killed runs have left in the same folder is removed.
Result<std::unique_ptr<OutputFile>> create_output(const std::string& path,
                                                  uint64_t expected_bytes = 0);

Status write_file(const std::string& path, std::string_view bytes);

// The finding for a failed write, from its errno, or on Windows from GetLastError().
Finding write_failure(const std::string& path, int error);

// Fails if the disk that holds `folder` has fewer than `bytes` free.
Status check_free_space(const std::string& folder, uint64_t bytes);

}  // namespace plumb
