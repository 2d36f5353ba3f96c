#pragma once

#include <span>

#include "fuzz/virtual_files.h"

namespace plumb::fuzz {

struct Target {
  std::string_view name;
  // Any files must end in a result or a finding. Returns whether they were accepted. There is at
  // least one.
  bool (*run)(const Files& files);
  uint64_t structured_percent = 65;  // Of its mutations; libFuzzer makes the others.
};

std::span<const Target> targets();
const Target* find_target(std::string_view name);

}  // namespace plumb::fuzz
