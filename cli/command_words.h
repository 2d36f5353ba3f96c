#pragma once

#include <CLI/CLI.hpp>
#include <span>

// From the words that a user typed to those that CLI11 parses.
namespace plumb {

// In reverse, as CLI11 takes them, and with llama.cpp's flags in our spelling.
std::vector<std::string> words_to_parse(const CLI::App& app,
                                        std::span<const char* const> arguments);

// Those of llama.cpp's flags that `command` takes.
std::vector<std::string_view> llama_flags_of(const CLI::App& command);

}  // namespace plumb
