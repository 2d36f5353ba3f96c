#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Linux's /proc and /sys. `root` is "" except in tests, which pass a mock tree.
namespace plumb {

std::string read_system_file(const std::string& path);  // Empty if it cannot be read.

// The rest of the line that starts with `key` and then a colon or blank.
std::optional<std::string_view> find_field(std::string_view text, std::string_view key);

// The first word of `text` as a number; nothing for "max" or "-1".
std::optional<uint64_t> leading_count(std::string_view text);

// The folders of this process's control groups and all their ancestors: those of version 2, and
// those of version 1 for `controller`.
std::vector<std::string> cgroup_folders(const std::string& root, std::string_view controller);

}  // namespace plumb
