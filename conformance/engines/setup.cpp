#include "conformance/engines/setup.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/strings.h"
#include "platform/file.h"
#include "platform/file_guard.h"

namespace plumb {
namespace {

constexpr EngineKind engine_kinds[] = {
    {"llama-server", "http://127.0.0.1:8080", open_llama_server},
    {"ollama", "http://127.0.0.1:11434", open_ollama, true, false},
    {"openai", "http://127.0.0.1:8000", open_openai},
    {"dllama", "", open_dllama, false, false},
    {"command", "", open_command},
};

const EngineKind* kind_of(std::string_view engine) {
  const auto* found =
      std::ranges::find(engine_kinds, engine.substr(0, engine.find('=')), &EngineKind::name);
  return found == std::end(engine_kinds) ? nullptr : found;
}

Result<std::vector<std::string>> command_words(const std::string& command) {
  if (path_exists(command)) {
    TRY(guard_reading(command));
    return std::vector{command};
  }
  auto words = split_words(command);
  if (!words)
    return failure(Code::bad_usage, "the engine's command is empty, or has an open quote");
  for (const std::string& word : *words) {
    // The program and the files that it is given are inputs, which no report may replace.
    if (word != "-") TRY(guard_reading(word));
    if (word == "|" || word == "&&" || word == "&" || word == ";" || word.starts_with('>') ||
        word.starts_with("2>")) {
      return failure(Code::bad_usage, "the engine's command is run without a shell",
                     {{"word", word}}, "leave that out, or write the command as sh -c '...'");
    }
  }
  if (words->front().find('=') != std::string::npos) words->insert(words->begin(), "env");
  return *words;
}

// In one pass, so that a path cannot bring a placeholder of its own. A word with a blank in it is
// a shell's script, in which a path has to stay one word.
std::string filled_in(std::string_view word, Shell shell,
                      std::span<const std::pair<std::string_view, std::string>> values) {
  const bool is_script = word.find(' ') != std::string_view::npos;
  std::string text;
  while (!word.empty()) {
    const auto found = std::ranges::find_if(
        values, [&](const auto& each) { return word.starts_with(each.first); });
    if (found == values.end()) {
      text += word.front();
      word.remove_prefix(1);
    } else {
      word.remove_prefix(found->first.size());
      const bool is_quoted =
          (word.starts_with('"') || word.starts_with('\'')) && text.ends_with(word.front());
      if (is_script && is_quoted) {
        text.pop_back();
        word.remove_prefix(1);
      }
      text += is_script ? shell_word(found->second, shell) : found->second;
    }
  }
  return text;
}

std::string replaced(std::string text, std::string_view part, std::string_view by) {
  for (size_t at = 0; (at = text.find(part, at)) != std::string::npos; at += by.size())
    text.replace(at, part.size(), by);
  return text;
}

}  // namespace

Result<Setup> Setup::parse(const std::string& engine, const std::optional<std::string>& launch) {
  Setup setup{kind_of(engine)};
  if (setup.kind == nullptr) {
    return failure(
        Code::bad_usage,
        fmt::format("there is no adapter for \"{}\"", engine.substr(0, engine.find('='))),
        {{"kinds", comma_list(engine_kinds, [](const EngineKind& each) { return each.name; })}},
        "write it as --engine llama-server=http://127.0.0.1:8080");
  }
  const std::string value = engine.substr(std::min(setup.kind->name.size() + 1, engine.size()));
  if (setup.kind->usual_url.empty()) {
    if (launch.has_value() != value.empty()) {
      return failure(
          Code::bad_usage, "this engine is a program, and takes one command", {},
          fmt::format("write it as --engine {}='PATH FLAGS', without --launch", setup.kind->name));
    }
    setup.command = TRY(command_words(launch.value_or(value)));
    return setup;
  }
  setup.url = value.empty() || value.find("://") != std::string::npos ? value : "http://" + value;
  if (launch) setup.command = TRY(command_words(*launch));
  if (!launch && value.empty()) setup.url = setup.kind->usual_url;
  return setup;
}

Result<Setup> Setup::other(const std::string& given) const {
  const bool is_address =
      given.find(':') != std::string::npos && given.find(' ') == std::string::npos;
  const std::string own_kind(kind->name);
  Setup parsed = TRY(
      kind_of(given) != nullptr && given.find('=') != std::string::npos ? parse(given, std::nullopt)
      : is_address ? parse(own_kind + "=" + given, std::nullopt)
                   : parse(is_launched() && !url.empty() ? own_kind + "=" + url : own_kind, given));
  parsed.model_name = parsed.kind == kind ? model_name : "";
  // The key stays with its server: the same address, or one that we start in the same way.
  if (parsed.url == url) parsed.api_key = api_key;
  parsed.timeout = timeout;
  return parsed;
}

std::string Setup::without_key(std::string text) const {
  constexpr size_t shortest_secret = 4;  // Less is a placeholder, and a part of many words.
  if (api_key.size() < shortest_secret) return text;
  return replaced(std::move(text), api_key, "***");
}

std::string Setup::without_credentials(std::string text) const {
  if (api_key.empty()) return text;
  return replaced(std::move(text), "Bearer " + api_key, "Bearer ***");
}

bool Setup::mentions(std::string_view placeholder) const {
  return std::ranges::any_of(command, [&](const std::string& word) {
    return word.find(placeholder) != std::string::npos;
  });
}

bool Setup::takes_projector() const {
  return kind->open == open_llama_server || mentions("{mmproj}");
}

double Setup::seconds_for(const Served& served) const {
  return timeout.value_or(120 + 60 * static_cast<double>(served.facts.tensor_bytes) / 500e6);
}

double Setup::patience_for(uint64_t tokens) const {
  const double length = static_cast<double>(tokens) / 2048;
  // Attention takes as long as the matrices at about 16,000 tokens.
  return timeout || length <= 1 ? 1 : length * (1 + length / 8);
}

std::vector<std::string> Setup::words_for(const Served& served, uint16_t port) const {
  const std::pair<std::string_view, std::string> values[] = {{"{model}", served.path},
                                                             {"{tokenizer}", served.tokenizer},
                                                             {"{mmproj}", served.projector},
                                                             {"{port}", std::to_string(port)}};
  const auto is_sh = [](const std::string& word) { return word == "sh" || word == "bash"; };
  const Shell shell = std::ranges::any_of(command, is_sh) ? Shell::posix : own_shell;
  std::vector<std::string> words;
  for (const std::string& word : command) {
    if (served.projector.empty() && word.ends_with("{mmproj}") &&
        word.find(' ') == std::string::npos) {
      if (word == "{mmproj}" && words.size() > 1 && words.back().starts_with('-')) words.pop_back();
    } else {
      words.push_back(filled_in(word, shell, values));
    }
  }
  return words;
}

}  // namespace plumb
