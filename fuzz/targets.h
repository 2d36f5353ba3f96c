#pragma once

#include <span>

#include "fuzz/virtual_files.h"

namespace plumb::fuzz {

using Files = std::vector<VirtualFile>;

struct Target {
  std::string_view name;
  // Any files must end in a result or a finding. A broken promise is thrown as a logic_error.
  // Returns whether the files were accepted. There is at least one.
  bool (*run)(const Files& files);
};

std::span<const Target> targets();
const Target* find_target(std::string_view name);

}  // namespace plumb::fuzz
