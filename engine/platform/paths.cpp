// Paths as text. Nothing here looks at the disk.

#include <fmt/core.h>

#include <algorithm>

#include "base/strings.h"
#include "platform/file.h"

namespace plumb {
namespace {

#ifdef _WIN32
constexpr bool windows_paths = true;
#else
constexpr bool windows_paths = false;
#endif

constexpr std::string_view separators = windows_paths ? "/\\" : "/";

// The length of a leading "C:".
size_t drive_length(std::string_view path) {
  return windows_paths && path.size() >= 2 && path[1] == ':' ? 2 : 0;
}

size_t name_start(std::string_view path) {
  const size_t separator = path.find_last_of(separators);
  return separator == std::string_view::npos ? drive_length(path) : separator + 1;
}

}  // namespace

bool is_allowed_name(std::string_view name) {
  if (!windows_paths) return true;
  constexpr std::string_view devices[] = {"aux", "con", "com#", "lpt#", "nul", "prn"};
  std::string stem = lower_case(trimmed(name.substr(0, name.find('.'))));
  if (stem.size() == 4 && parse_count(stem.substr(3))) stem.back() = '#';
  return name.find_first_of(":*?\"<>|") == std::string_view::npos && !name.ends_with('.') &&
         !name.ends_with(' ') && std::ranges::count(devices, stem) == 0;
}

std::string join_path(std::string_view folder, std::string_view name) {
  return fmt::format("{}{}{}", folder, name_start(folder) == folder.size() ? "" : "/", name);
}

std::string parent_path(std::string_view path) {
  const std::string_view folder = path.substr(0, name_start(path));
  if (folder.empty()) return ".";
  const size_t end = folder.find_last_not_of(separators) + 1;  // 0 if there is nothing else.
  const bool is_root = end == drive_length(folder);
  return std::string(folder.substr(0, is_root ? end + 1 : end));
}

std::string file_name(std::string_view path) { return std::string(path.substr(name_start(path))); }

}  // namespace plumb
