#include "formats/key_patterns.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/strings.h"

namespace plumb {
namespace {

bool matches_key_pattern(std::string_view pattern, std::string_view key) {
  size_t star = pattern.find('*');
  if (star == std::string_view::npos) return key == pattern;
  if (!key.starts_with(pattern.substr(0, star))) return false;
  key.remove_prefix(star);
  pattern.remove_prefix(star + 1);
  while ((star = pattern.find('*')) != std::string_view::npos) {
    const size_t at = key.find(pattern.substr(0, star));
    if (at == std::string_view::npos) return false;
    key.remove_prefix(at + star);
    pattern.remove_prefix(star + 1);
  }
  return key.ends_with(pattern);
}

}  // namespace

bool matches_any(std::string_view patterns, std::string_view key) {
  while (!patterns.empty()) {
    const std::string_view pattern = patterns.substr(0, patterns.find(' '));
    if (matches_key_pattern(pattern, key)) return true;
    patterns.remove_prefix(std::min(patterns.size(), pattern.size() + 1));
  }
  return false;
}

Finding unknown_keys(std::string_view file, std::span<const std::string> keys) {
  constexpr size_t most_listed = 32;
  constexpr size_t longest_name = 200;
  Json::Array listed;
  for (const std::string& key : keys.first(std::min(keys.size(), most_listed)))
    listed.emplace_back(shortened(key, longest_name));
  const std::string first = shortened(keys.front(), longest_name);
  Finding finding =
      warning(Code::unknown_setting,
              fmt::format("Plumbline does not know the setting {}{}, and does not apply it", first,
                          keys.size() > 1 ? fmt::format(" (and {} more)", keys.size() - 1) : ""),
              {{"file", file}, {"key", first}, {"count", keys.size()}});
  if (keys.size() > 1) finding.add_evidence("keys", std::move(listed));
  return finding;
}

}  // namespace plumb
