#pragma once

#include <sys/stat.h>

#include <cstdint>

namespace plumb {

// Whether the size or the time of the last write differs.
bool has_other_content(const struct stat& before, const struct stat& now);

// Tells whether an open file has been written to. The ctime moves with every write, and cannot be
// put back as the mtime can; but it also moves with chmod, link, unlink and rename. So when only
// the ctime has moved, inotify decides.
class ChangeWatch {
 public:
  ChangeWatch(int file, const struct stat& opened);
  ChangeWatch(const ChangeWatch&) = delete;
  ChangeWatch& operator=(const ChangeWatch&) = delete;
  ~ChangeWatch();

  bool was_written(const struct stat& now) const;

 private:
  struct stat opened_;
  int watch_ = -1;  // Negative if the system has none left.
  uint64_t earlier_writes_ = 0;
};

}  // namespace plumb
