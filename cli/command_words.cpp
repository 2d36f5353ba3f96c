#include "cli/command_words.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <random>

#include "base/strings.h"

namespace plumb {
namespace {

struct LlamaFlag {
  std::string_view theirs;
  const char* ours;         // It holds for the commands that have this flag.
  bool is_dropped = false;  // It asks for what we always do, or for a choice that we do not have.
  std::string_view only_for = {};  // A command.
};

// Of several rows for one flag, the first that holds counts.
constexpr LlamaFlag llama_flags[] = {{"-m", "--model"},
                                     {"-hf", "--model"},
                                     {"--hf-repo", "--model"},
                                     {"-p", "--prompt"},
                                     {"-p", "--prompt-tokens"},
                                     {"-f", "--prompt-file"},
                                     {"-sys", "--system"},
                                     {"--system-prompt", "--system"},
                                     {"-n", "--steps"},
                                     {"--n-predict", "--steps"},
                                     {"-c", "--ctx"},
                                     {"--ctx-size", "--ctx"},
                                     {"-b", "--batch"},
                                     {"--batch-size", "--batch"},
                                     {"-t", "--threads"},
                                     {"-s", "--seed"},
                                     {"--temp", "--temperature"},
                                     {"-ngl", "--n-gpu-layers"},
                                     {"-cmoe", "--cpu-moe"},
                                     {"-ts", "--tensor-split"},
                                     {"-md", "--draft"},
                                     {"--model-draft", "--draft"},
                                     {"--draft-max", "--draft-tokens"},
                                     {"-np", "--parallel"},
                                     {"-a", "--alias"},
                                     {"-d", "--depth"},
                                     {"-r", "--repeats"},
                                     {"--repeat-last-n", "--repeat-last-n"},
                                     {"--jinja", "--chat-template", true},
                                     {"-cnv", "--system", true, "chat"},
                                     {"--conversation", "--system", true, "chat"},
                                     {"-no-cnv", "--tokens", true},
                                     {"--no-mmap", "--ctx", true},
                                     {"-fa", "--ctx", true},
                                     {"--flash-attn", "--ctx", true}};

bool has_flag(const CLI::App& command, const char* name) {
  return command.get_option_no_throw(name) != nullptr;
}

bool holds_for(const CLI::App& command, const LlamaFlag& flag) {
  return has_flag(command, flag.ours) &&
         (flag.only_for.empty() || flag.only_for == command.get_name());
}

// None if llama.cpp's value asks for our default.
std::optional<std::string> our_value(const CLI::App& command, const LlamaFlag& flag,
                                     std::string value) {
  const std::string_view ours = flag.ours;
  const bool samples = has_flag(command, "--temperature");
  if (ours == "--threads" && (value == "-1" || value == "0")) return std::nullopt;
  if (ours == "--parallel" && value == "-1") return std::nullopt;
  if (ours == "--seed" && value == "-1" && samples) {
    if (has_flag(command, "--parallel")) return std::nullopt;  // Each request gets its own.
    return std::to_string(std::random_device()());
  }
  if (ours == "--steps" && (value == "-1" || value == "-2") && samples)
    return std::to_string(UINT64_MAX);
  if (ours == "--repeat-last-n" && value == "-1") return std::to_string(UINT64_MAX);
  if (ours != "--model" || flag.theirs == "-m" || value.empty()) return value;
  if (value.starts_with("hf:")) value.erase(0, 3);
  return fmt::format("hf:{}{}", value, value.find(':') == std::string::npos ? ":latest" : "");
}

class WordReader {
 public:
  WordReader(const CLI::App& app, std::span<const char* const> arguments)
      : app_(app), rest_(arguments) {}

  std::vector<std::string> read() {
    while (!rest_.empty()) {
      std::string word = take();
      if (word == "--") {
        words_.push_back(std::move(word));
        while (!rest_.empty()) words_.push_back(take());
      } else if (command_ != nullptr && word.starts_with('-')) {
        read_flag(word);
      } else {
        if (command_ == nullptr) find_command(word);
        words_.push_back(std::move(word));
      }
    }
    return std::move(words_);
  }

 private:
  std::string take() {
    const char* word = rest_.front();
    rest_ = rest_.subspan(1);
    return word;
  }

  void find_command(const std::string& word) {
    if (std::ranges::count(llama_flags, word, &LlamaFlag::theirs) != 0)
      throw CLI::ValidationError(fmt::format("name a command first, as in plumb run {}", word));
    for (const CLI::App* each : app_.get_subcommands({})) {
      if (each->check_name(word)) command_ = each;
    }
  }

  void read_flag(const std::string& word) {
    const size_t equals = word.find('=');
    const std::string name = word.substr(0, equals);
    const auto* const foreign = std::ranges::find_if(llama_flags, [&](const LlamaFlag& flag) {
      return flag.theirs == name && holds_for(*command_, flag);
    });
    const bool is_foreign = foreign != std::end(llama_flags);
    if (is_foreign && foreign->is_dropped) {
      if (equals == std::string::npos && (name == "-fa" || name == "--flash-attn")) drop_setting();
      return;
    }
    // CLI11 would take it for -h with more flags.
    if (!is_foreign && name.starts_with("-h") && name != "-h" && name != "-help")
      throw CLI::ValidationError(fmt::format("unexpected argument \"{}\"", word));

    const std::string ours = is_foreign ? foreign->ours : name;
    const CLI::Option* option = command_->get_option_no_throw(ours);
    const bool has_value = option != nullptr && option->get_items_expected_min() > 0 &&
                           (equals != std::string::npos || !rest_.empty());
    if (!has_value) {
      words_.push_back(ours + word.substr(name.size()));
      return;
    }
    // As two words, or CLI11 would take the word after "--flag=" for its value.
    std::optional<std::string> value =
        equals != std::string::npos ? word.substr(equals + 1) : take();
    if (is_foreign) value = our_value(*command_, *foreign, *value);
    if (value) words_.insert(words_.end(), {ours, *value});
  }

  void drop_setting() {
    constexpr std::string_view settings[] = {"on", "off", "auto", "true", "false", "0", "1"};
    if (!rest_.empty() && std::ranges::count(settings, rest_.front()) != 0) take();
  }

  const CLI::App& app_;
  std::span<const char* const> rest_;
  const CLI::App* command_ = nullptr;
  std::vector<std::string> words_;
};

}  // namespace

std::vector<std::string> words_to_parse(const CLI::App& app,
                                        std::span<const char* const> arguments) {
  std::vector<std::string> words =
      WordReader(app, arguments.subspan(std::min<size_t>(1, arguments.size()))).read();
  std::ranges::reverse(words);
  return words;
}

std::vector<std::string_view> llama_flags_of(const CLI::App& command) {
  std::vector<std::string_view> names;
  for (const LlamaFlag& flag : llama_flags) {
    if (holds_for(command, flag)) names.push_back(flag.theirs);
  }
  return names;
}

}  // namespace plumb
