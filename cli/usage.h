#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

// The command line as plain data, and what is made from it for people and their shells.
namespace plumb {

struct FlagUsage {
  std::vector<std::string> names;  // With their dashes; none for a positional argument.
  std::string value;               // Such as FILE; empty for a switch.
  std::string help;
};

struct CommandUsage {
  std::string name;
  std::string help;
  std::string example;  // The whole line.
  std::vector<FlagUsage> flags;
};

using Usage = std::span<const CommandUsage>;

std::string manual_page(Usage usage);  // In roff.

// For bash, zsh or fish.
std::optional<std::string> completion_script(std::string_view shell, Usage usage);

// What was probably meant by a word that `command` does not know; a command, if `command` is empty.
std::optional<std::string> suggestion_for(std::string_view word, std::string_view command,
                                          Usage usage);

}  // namespace plumb
