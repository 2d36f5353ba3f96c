#pragma once

#include <memory>

#include "base/result.h"
#include "platform/file_tree.h"

namespace plumb {

// Some checks treat unreadable bytes as showing nothing, so after a failed read no verdict on the
// content can be trusted. This records the first failed read, and fails every later read with it.
class ReadWatch {
 public:
  // `where`, with every file watched that is opened through it or beside it. Each is opened once,
  // and stays open while any of them is in use.
  Location watch(const Location& where);

  Status status() const;

  class FirstFailure;
  class OpenFiles;

 private:
  std::shared_ptr<FirstFailure> first_failure_;  // Null until something is watched.
  std::weak_ptr<OpenFiles> open_files_;
};

// Fails if any file that is watched together with `source` has changed since it was opened. A read
// checks only its own file, which would let one model's config pair with another's weights.
Status check_watched_files(const ByteSource& source);

}  // namespace plumb
