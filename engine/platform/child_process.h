#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/result.h"

namespace plumb {

struct ProcessEnd {
  std::string problem;  // Such as "exit status 1", "signal 11" or "timed out"; empty if none.
  std::string output;   // The last megabytes of each.
  std::string errors;
  uint64_t peak_memory_bytes = 0;  // As last seen while it ran.
};

// The child is killed when this object is destroyed, or this process ends; on Linux, also when
// the thread that started it does.
class ChildProcess {
 public:
  virtual ~ChildProcess() = default;

  // The next line of its standard output. Fails if it ends first, or takes longer than `seconds`.
  virtual Result<std::string> read_line(double seconds) = 0;

  // Waits for its end. Fails only if this process is interrupted.
  virtual Result<ProcessEnd> finish(double seconds) = 0;
};

// It shares this process's standard error.
Result<std::unique_ptr<ChildProcess>> start_this_program(const std::vector<std::string>& arguments);

// The first word is a path, or a name on the PATH. No shell is involved, and there is no input.
Result<std::unique_ptr<ChildProcess>> start_program(const std::vector<std::string>& words);

}  // namespace plumb
