#pragma once

#include <memory>

#include "base/result.h"
#include "platform/file_tree.h"

namespace plumb {

// Checks that only sharpen a diagnosis take bytes that they cannot read for bytes that show
// nothing. So after a failed read no verdict on the content can be trusted, good or bad. This keeps
// the first such failure, and fails every later read with it, so that no work builds on it.
class ReadWatch {
 public:
  // The same place. The files that are opened through it, or beside it, are watched. Each is
  // opened once, and stays open while any of them is in use.
  Location watch(const Location& where);

  Status status() const;

  class FirstFailure;
  class OpenFiles;

 private:
  std::shared_ptr<FirstFailure> first_failure_;  // Null until something is watched.
  std::weak_ptr<OpenFiles> open_files_;
};

// Fails if any file that is watched together with `source` has changed since it was opened. Each
// read checks its own file, but one model's settings must not meet another's weights.
Status check_watched_files(const ByteSource& source);

}  // namespace plumb
