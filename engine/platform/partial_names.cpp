#include "platform/partial_names.h"

#include <fmt/core.h>

#include <atomic>

#include "base/strings.h"
#include "platform/file.h"

namespace plumb {
namespace {

constexpr std::string_view partial_start = ".plumb-";
constexpr std::string_view partial_end = ".partial";

std::optional<uint32_t> writer_of(std::string_view name) {
  if (!name.starts_with(partial_start) || !name.ends_with(partial_end)) return std::nullopt;
  name.remove_prefix(partial_start.size());
  name.remove_suffix(partial_end.size());
  const size_t dash = name.find('-');
  if (dash == name.npos || !parse_count(name.substr(dash + 1))) return std::nullopt;
  const std::optional<uint64_t> process = parse_count(name.substr(0, dash));
  if (!process || *process > UINT32_MAX) return std::nullopt;
  return static_cast<uint32_t>(*process);
}

}  // namespace

std::string partial_path(const std::string& folder, uint64_t process) {
  static std::atomic<uint64_t> serial;
  return join_path(folder, fmt::format("{}{}-{}{}", partial_start, process, serial++, partial_end));
}

void clear_abandoned_partials(const std::string& folder) {
  for (const std::string& name : list_directory(folder)) {
    if (const auto writer = writer_of(name)) remove_if_abandoned(join_path(folder, name), *writer);
  }
}

void clear_abandoned_partials_once(const std::string& folder) {
  static std::atomic<size_t> last_folder;
  const size_t hash = std::hash<std::string>()(folder);
  if (last_folder.exchange(hash) != hash) clear_abandoned_partials(folder);
}

}  // namespace plumb
