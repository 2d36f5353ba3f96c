#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/result.h"

namespace plumb {

// Another run of this program. It ends with this object, or with the thread that started it.
class ChildProcess {
 public:
  virtual ~ChildProcess() = default;

  // The next line of its standard output. Fails if it ends first, or takes longer than `seconds`.
  virtual Result<std::string> read_line(double seconds) = 0;
};

Result<std::unique_ptr<ChildProcess>> start_this_program(const std::vector<std::string>& arguments);

}  // namespace plumb
