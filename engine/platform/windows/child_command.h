#pragma once

#include <string>
#include <vector>

#include "platform/spawn.h"

namespace plumb::win32 {

// What CreateProcessW takes.
struct ChildCommand {
  static Result<ChildCommand> of(const std::vector<std::string>& words, Spawned::Kind kind);

  std::wstring program;
  std::wstring line;
  std::wstring environment;
};

}  // namespace plumb::win32
