#include "platform/linux/system_files.h"

#include <fmt/core.h>

#include <fstream>
#include <sstream>

#include "base/strings.h"

namespace plumb {
namespace {

std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view head = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), head.size() + 1));
  return head;
}

}  // namespace

std::string read_system_file(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

std::optional<std::string_view> find_field(std::string_view text, std::string_view key) {
  while (!text.empty()) {
    std::string_view line = take_until(text, '\n');
    if (!line.starts_with(key)) continue;
    line.remove_prefix(key.size());
    const size_t value = line.find_first_not_of(" \t:");
    if (value != 0 && value != std::string_view::npos) return line.substr(value);
  }
  return std::nullopt;
}

std::optional<uint64_t> leading_count(std::string_view text) {
  return parse_count(text.substr(0, text.find_first_of(" \t\n")));
}

std::vector<std::string> cgroup_folders(const std::string& root, std::string_view controller) {
  const std::string groups = read_system_file(root + "/proc/self/cgroup");
  std::vector<std::string> folders;
  for (std::string_view rest = groups; !rest.empty();) {
    std::string_view path = take_until(rest, '\n');  // ID:CONTROLLERS:PATH
    take_until(path, ':');
    const std::string controllers = fmt::format(",{},", take_until(path, ':'));
    const bool unified = controllers == ",,";
    if (!unified && controllers.find(fmt::format(",{},", controller)) == std::string::npos)
      continue;
    const std::string mount =
        fmt::format("{}/sys/fs/cgroup{}{}", root, unified ? "" : "/", unified ? "" : controller);
    for (; path.size() > 1 && path.starts_with('/'); path = path.substr(0, path.rfind('/'))) {
      folders.push_back(mount + std::string(path));
    }
    folders.push_back(mount);
  }
  return folders;
}

}  // namespace plumb
