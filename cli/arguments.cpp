#include "cli/arguments.h"

#include <fmt/core.h>

#include "base/strings.h"
#include "base/version.h"
#include "cli/command_table.h"
#include "cli/command_words.h"
#include "cli/inputs.h"
#include "cli/usage.h"
#include "platform/cache_files.h"

namespace plumb {
namespace {

constexpr const char* first_steps = R"(Examples:
  plumb check model.gguf                why does it not load?
  plumb compare original/ model.gguf    was it converted rightly?
  plumb chat hf:HuggingFaceTB/SmolLM2-135M-Instruct
  plumb plan model.gguf                 will it fit?
  plumb conform model.gguf --engine llama-server=http://127.0.0.1:8080
plumb help COMMAND lists a command's flags.)";

class HelpFormatter final : public CLI::Formatter {
 public:
  HelpFormatter() {
    label("SUBCOMMAND", "COMMAND");
    label("OPTIONS", "FLAGS");
    label("Positionals", "Arguments");
  }

  // Without CLI11's lists of what a flag needs and excludes.
  std::string make_option_opts(const CLI::Option* option) const override {
    if (option->get_type_size() == 0 || option->get_positional()) return "";
    return fmt::format(" {}{}", option->get_type_name(),
                       option->get_required() ? " (required)" : "");
  }

  std::string make_footer(const CLI::App* command) const override {
    const std::vector<std::string_view> names = llama_flags_of(*command);
    if (names.empty()) return Formatter::make_footer(command);
    return fmt::format("As in llama.cpp: {}\n\n{}", comma_list(names, std::identity()),
                       Formatter::make_footer(command));
  }
};

void add_flags_of(const CLI::App& command, std::vector<FlagUsage>& flags) {
  for (const CLI::Option* option : command.get_options()) {
    if (option->get_group().empty() || option == command.get_help_ptr()) continue;
    FlagUsage& flag = flags.emplace_back(FlagUsage{.help = option->get_description()});
    for (const std::string& name : option->get_lnames()) flag.names.push_back("--" + name);
    for (const std::string& name : option->get_snames()) flag.names.push_back("-" + name);
    if (option->get_type_size_max() != 0 && option->get_expected_max() != 0) {
      flag.value = option->get_positional() ? option->get_name(true) : option->get_type_name();
    }
  }
}

std::vector<CommandUsage> usage_of(const CLI::App& app) {
  std::vector<CommandUsage> usage;
  for (const CLI::App* command : app.get_subcommands({})) {
    const std::string example(trimmed(command->get_footer().substr(example_words.size())));
    usage.push_back({command->get_name(), command->get_description(), example});
    add_flags_of(*command, usage.back().flags);
  }
  return usage;
}

std::string help_for(const CLI::App& app, std::span<const std::string> names) {
  if (names.empty()) return app.get_formatter()->make_help(&app, "plumb", {});
  for (const CLI::App* command : app.get_subcommands({})) {
    if (command->check_name(names.front())) return command->help("plumb");
  }
  throw CLI::ValidationError(fmt::format("there is no command \"{}\"", names.front()));
}

std::string about_the_commands(const CLI::App& app, const Options& options) {
  if (app.got_subcommand("help")) return help_for(app, options.topic);
  if (app.got_subcommand("manual")) return manual_page(usage_of(app));
  std::optional<std::string> script = completion_script(options.shell, usage_of(app));
  if (!script) throw CLI::ValidationError("SHELL is one of bash, zsh, fish");
  return std::move(*script);
}

// Not in the caller's braces: g++ 12 destroys the other members twice if an initializer throws.
Invocation showing(std::string message) { return {.message = std::move(message)}; }

void check_inputs(const CLI::App& command) {
  std::vector<std::string> offered;
  std::vector<std::string> given;
  bool is_required = false;
  for (const CLI::Option* option : command.get_options()) {
    if (option->get_group() != required_input && option->get_group() != optional_input) continue;
    is_required = option->get_group() == required_input;
    offered.push_back(option->get_name());
    if (option->count() == 0) continue;
    given.push_back(offered.back());
    if (!option->get_positional()) continue;
    // Usually an unset shell variable, a prompt without its quotes, or a forgotten flag.
    const std::string& text = option->results().front();
    if (text.empty()) throw CLI::ValidationError("an argument is empty");
    if (given.size() > 1)
      throw CLI::ValidationError(fmt::format("unexpected argument \"{}\"", text));
    if (regular_file_size(text))
      throw CLI::ValidationError("TEXT names a file: put --prompt-file or --prompt before it");
  }
  if (given.size() > 1)
    throw CLI::ValidationError("give only one of " + comma_list(given, std::identity()));
  if (given.empty() && is_required)
    throw CLI::ValidationError("give one of " + comma_list(offered, std::identity()));
}

// Reports a misspelt flag, rather than the required flag that is missing because of it.
Finding usage_finding(const CLI::App& app, const Options& options, std::string problem) {
  const auto chosen = app.get_subcommands();
  const std::string command =
      chosen.empty() || app.got_subcommand("help") ? "" : chosen[0]->get_name();
  std::string fix = fmt::format("see plumb {}{}--help", command, command.empty() ? "" : " ");
  if (!options.workers.empty() && options.model.empty()) {
    fix = "put MODEL before --workers, which takes a list";
  } else if (options.workers.size() > 1 && problem.ends_with("TEXT")) {
    fix = "put TEXT before --workers, which takes a list";
  }
  std::vector<std::string> unknown = app.remaining(true);
  std::erase(unknown, "--");
  if (!unknown.empty()) {
    const bool is_command = command.empty() && !unknown[0].starts_with('-');
    problem = fmt::format("{} \"{}\"", is_command ? "there is no command" : "unexpected argument",
                          unknown[0]);
    if (const auto meant = suggestion_for(unknown[0], command, usage_of(app))) {
      fix = fmt::format("did you mean {}? If not, {}", *meant, fix);
    }
  }
  return failure(Code::bad_usage, std::move(problem), {}, std::move(fix));
}

}  // namespace

Result<Invocation> parse_arguments(std::span<const char* const> arguments, Console& console) {
  // Decided early, so that a parse error is reported as JSON too.
  console.use_json(std::ranges::count(arguments, std::string_view("--json")) != 0);
  Invocation invocation;
  bool json = false;
  CLI::App app("Plumbline: a reference engine and conformance suite for language models", "plumb");
  app.set_version_flag("--version", fmt::format("plumb {} (build {})", version(), build_name()));
  app.add_flag("--json", json)->group("");
  app.allow_windows_style_options(false);  // Or /models/x.gguf would be a flag there.
  app.require_subcommand(0, 1);
  app.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  app.formatter(std::make_shared<HelpFormatter>());
  declare_commands(app, invocation, json);
  app.footer(first_steps);

  std::string problem = "name a command";
  try {
    app.parse(words_to_parse(app, arguments));
    for (const CLI::App* command : app.get_subcommands()) check_inputs(*command);
    console.use_json(json);
    if (json && invocation.options.out == standard_output) {
      throw CLI::ValidationError("--json and --out cannot both use standard output");
    }
    if (invocation.command != nullptr) return invocation;
    if (!app.get_subcommands().empty()) {
      return showing(about_the_commands(app, invocation.options));
    }
    if (!json) console.log(app.help());
  } catch (const CLI::CallForVersion& shown) {
    return showing(fmt::format("{}\n", shown.what()));
  } catch (const CLI::Success&) {
    return showing(app.help());
  } catch (const CLI::ParseError& error) {
    problem = error.what();
  }
  return usage_finding(app, invocation.options, std::move(problem));
}

}  // namespace plumb
