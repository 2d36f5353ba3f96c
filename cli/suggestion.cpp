#include <algorithm>

#include "base/spelling.h"
#include "base/strings.h"
#include "cli/usage.h"

namespace plumb {
namespace {

// What other programs call the same things, where command_words.cpp does not take their word.
constexpr std::pair<std::string_view, std::string_view> foreign_words[] = {
    {"--max-tokens", "--steps"},
    {"--context", "--ctx"},
    {"--max-model-len", "--ctx"},
    {"-ctk", "--cache-type"},
    {"-ctv", "--cache-type"},
    {"--ngl", "--n-gpu-layers"},
    {"-ncmoe", "--cpu-moe"},
    {"--n-cpu-moe", "--cpu-moe"},
    {"--gpu", "--devices"},
    {"--rpc", "--workers"},
    {"ls", "list"},
    {"generate", "run"},
    {"quantize", "convert"},
    {"download", "pull"},
    {"show", "inspect"},
    {"info", "inspect"},
    {"verify", "check"},
    {"validate", "check"},
    {"test", "conform"},
    {"version", "--version"}};

std::vector<std::string> words_known_to(std::string_view command, Usage usage) {
  std::vector<std::string> known = {"--help"};
  if (command.empty()) known.emplace_back("--version");
  for (const CommandUsage& each : usage) {
    if (command.empty()) known.push_back(each.name);
    if (each.name != command) continue;
    for (const FlagUsage& flag : each.flags)
      known.insert(known.end(), flag.names.begin(), flag.names.end());
  }
  return known;
}

std::string_view without_dashes(std::string_view word) {
  return word.substr(std::min(word.size(), word.find_first_not_of('-')));
}

}  // namespace

std::optional<std::string> suggestion_for(std::string_view word, std::string_view command,
                                          Usage usage) {
  const std::string typed = lower_case(word.substr(0, std::min<size_t>(word.find('='), 64)));
  const std::vector<std::string> known = words_known_to(command, usage);
  for (const auto& [theirs, ours] : foreign_words) {
    if (typed == theirs && std::ranges::count(known, ours) != 0) return std::string(ours);
  }
  const std::string_view given = without_dashes(typed);
  if (given.size() < 3 || (!command.empty() && !typed.starts_with('-'))) return std::nullopt;
  // Ranked: one typo, then a word that was cut short or made longer, then two typos.
  const size_t most_slips = std::clamp<size_t>(given.size() / 3, 1, 2);
  constexpr size_t unlike = SIZE_MAX;
  const auto distance = [&](std::string_view name) {
    name = without_dashes(name);
    const bool shares_start =
        name.size() >= 3 && (name.starts_with(given) || given.starts_with(name));
    const size_t slips = edit_distance(given, name);
    return std::min(slips <= most_slips ? 2 * slips : unlike, shares_start ? 3 : unlike);
  };
  const auto nearest = std::ranges::min_element(known, {}, distance);
  if (distance(*nearest) == unlike || *nearest == word) return std::nullopt;
  return *nearest;
}

}  // namespace plumb
