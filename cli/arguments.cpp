#include "cli/arguments.h"

#include "base/version.h"
#include "cli/flags.h"
#include "cli/usage.h"
#include "conformance/scripted/families.h"
#include "load/synth.h"
#include "transport/frame.h"

namespace plumb {
namespace {

constexpr std::string_view example_words = "Example:\n  ";

constexpr const char* first_steps = R"(Examples:
  plumb check model.gguf                why does it not load?
  plumb compare original/ model.gguf    was it converted rightly?
  plumb chat hf:HuggingFaceTB/SmolLM2-135M-Instruct
  plumb plan model.gguf                 will it fit?
  plumb conform model.gguf --engine llama-server=http://127.0.0.1:8080
plumb COMMAND --help lists a command's flags.)";

void declare_commands(CLI::App& app, Invocation& invocation, bool& json) {
  Options& options = invocation.options;
  const auto add = [&](const char* name, Command command, const char* help, const char* example) {
    CLI::App* added = app.add_subcommand(name, help);
    added->footer(fmt::format("{}plumb {} {}", example_words, name, example));
    added->callback([&invocation, command] { invocation.command = command; });
    added->add_flag("--json", json, "Print one JSON document, and nothing else");
    return Flags(*added, options);
  };

  Flags run = add("run", run_command, "Continue a prompt",
                  "hf:HuggingFaceTB/SmolLM2-135M-Instruct --prompt \"The capital of France is\"");
  run.generation();
  run.count("--steps", options.steps, 0, UINT64_MAX, "Most tokens to generate (default: 256)");
  run.flag("--ignore-eos", options.ignore_eos, "Go on after a stop token");

  Flags inference = add("inference", inference_command, "run, as distributed-llama spells it",
                        "--model x.m --tokenizer x.t --prompt Hello --steps 16 --nthreads 4");
  inference.generation();
  inference.count("--steps", options.steps, 0, UINT64_MAX,
                  "Positions to run, the prompt's among them (default: 256)");

  add("chat", chat_command, "Talk with a model",
      "hf:HuggingFaceTB/SmolLM2-135M-Instruct --system \"Be brief.\"")
      .chat();

  add("serve", serve_command, "Serve a model to OpenAI clients", "model.gguf --port 8080").server();
  app.get_subcommand("serve")->alias("api");

  Flags logits = add("logits", logits_command, "Write logits to a NumPy file",
                     "model.gguf --tokens 1,2,3 --precision exact --out logits.npy");
  logits.model()->required();
  logits.input(true);
  logits.out("File for float32 (tokens, vocabulary)");
  logits.text("--positions", "LIST", options.positions, "Rows to write; -1 is the last");
  logits.media();
  logits.placement();

  Flags perplexity =
      add("perplexity", perplexity_command, "Measure how well a model predicts a text",
          "model.gguf --file book.txt --ctx 512");
  perplexity.model()->required();
  perplexity.input(true);
  perplexity.count("--windows,--chunks", options.windows, 1, UINT64_MAX,
                   "Most windows of --ctx tokens (here by default 512) to score");
  perplexity.placement();

  Flags tokenize =
      add("tokenize", tokenize_command, "Turn text into token ids", "model.gguf --file story.txt");
  tokenize.model()->required();
  tokenize.input(false);

  Flags check = add("check", check_command, "Say what is wrong with a model, and how to fix it",
                    "model.gguf --deep");
  check.model()->required();
  check.companions();
  check.deep();
  check.placement();

  add("compare", compare_command, "Say if files are their original, and what each has lost",
      "hf:HuggingFaceTB/SmolLM2-135M-Instruct quantizations/ --out table.md")
      .comparison();

  Flags repair =
      add("repair", repair_command, "Write a standard GGUF file, with what check found mended",
          "old.gguf --out new.gguf");
  repair.model()->required();
  repair.out("GGUF file to write");
  repair.repeatable("--set", "KEY=VALUE",
                    "Set a key to a number, text, a JSON list or @FILE; may be repeated",
                    "KEY=VALUE", [&settings = options.key_settings](const std::string& given) {
                      return settings.emplace_back(given).find('=') != std::string::npos;
                    });

  add("inspect", inspect_command, "List a model's metadata and tensors", "model.gguf")
      .model()
      ->required();

  Flags explain = add("explain", explain_command,
                      "Explain a finding, or another engine's error or log", "server.log");
  explain.words("CODE", options.topic,
                "A code, an error's text, log files, or - for standard input (the last 16 MiB are "
                "searched); without it, list the codes");
  explain.flag("--markdown", options.markdown, "Print the whole catalogue as a Markdown page");

  add("pull", pull_command, "Download a model, and print its path",
      "hf:HuggingFaceTB/SmolLM2-135M-Instruct")
      .model_name()
      ->required();

  Flags convert = add("convert", convert_command, "Write a model as GGUF or .m, in any type",
                      "hf:HuggingFaceTB/SmolLM2-135M-Instruct --type q4_0 --out smol.gguf");
  convert.model()->required();
  convert.written_model();

  Flags synth = add("synth", synth_command, "Write a model of a real shape with seeded weights",
                    "--shape llama-3.2-1b --type q4_0 --out 1b.gguf");
  const std::string shapes = comma_list(named_shapes(), [](const auto& s) { return s.name; });
  CLI::Option* shape =
      synth.text("--shape", "NAME", options.shape, fmt::format("Shape [{}]", shapes));
  CLI::Option* script = synth.text("--script", "TEXT", options.script,
                                   "Instead, write a tiny chat model that always says this");
  const std::string families =
      comma_list(scripted_families(), [](const auto& family) { return family.name; });
  script->excludes(shape);
  synth
      .text("--script-after-result", "TEXT", options.script_after_result,
            "What it says once the prompt has a tool's result")
      ->needs(script);
  synth
      .text("--chat-template", "NAME", options.chat_template,
            fmt::format("Its family (default: qwen3) [{}]", families))
      ->needs(script);
  synth.count("--seed", options.weights_seed, 0, UINT64_MAX, "Seed of the weights (default: 0)");
  synth.written_model(true);

  Flags bench = add("bench", bench_command, "Time prompt and generation, and say what limits them",
                    "1b.gguf --nodes 1,2,4 --split rows,layers --link 1ms,1gbit --out bench.html");
  bench.model()->required();
  bench.sweep();

  Flags report = add("report", report_command, "Turn results into a page with a verdict",
                     "bench.json conform.json dllama.log --out report.html");
  report
      .words("FILE", options.result_files,
             "Results of bench, run, compare, perplexity, conform, check or fuzzing, or dllama's "
             "output")
      ->required();
  report.out("File to write: .html, .md or .csv");
  report.report_format();

  Flags planning = add("plan", plan_command, "Say if a model fits, and which nodes make it fastest",
                       "hf:OWNER/REPO/model.gguf --workers 10.0.0.2:9998 10.0.0.3:9998");
  planning.model()->required();
  planning.count("--prompt-tokens", options.planned_prompt, 0, limits::context,
                 "Prompt to plan for (default: 0)");
  planning.count("--steps", options.steps, 0, limits::context, "Tokens to plan for (default: 256)");
  planning.placement();

  Flags devices =
      add("devices", devices_command, "List the CPU and the GPUs, and test them", "--test");
  devices.flag("--test", options.test, "Try every copy path, operation and tensor type");
  devices.cases();
  devices.devices("Devices to test (default: all)");

  add("worker", worker_command, "Lend this machine to one root after another",
      "--port 9998 --cache ~/.cache/plumbline")
      .worker();

  Flags keygen = add("keygen", keygen_command, "Make a key for a cluster", "--default");
  keygen.address("FILE,--out,-o", "", options.out, "File to write (default: cluster.key)")
      ->excludes(keygen.flag("--default", options.default_key,
                             "Make ~/.plumbline/cluster.key unless it is there; roots and "
                             "workers use it without a flag"));

  Flags conform = add("conform", conform_command,
                      "Check this engine or another, on the suite's models or on MODEL",
                      "model.gguf --engine llama-server=http://127.0.0.1:8080");
  CLI::Option* tried_model = conform.model();
  conform.other_engine();
  conform.cases();
  conform.text("--golden", "FILE", options.golden, "Golden logits of MODEL");
  conform
      .address("--export", "FOLDER", options.export_folder,
               "Write the embedded models and their expected values there")
      ->excludes(tried_model)
      ->excludes("--engine");
  conform.placement();

  add("golden", golden_command, "Record a model's logits, to hold engines against",
      "model.gguf --out model.golden")
      .recording("Golden file to write");

  add("trace", trace_command, "Record every activation of a prompt",
      "model.gguf --tokens 1,2,3 --out ours.trace")
      .recording("Safetensors file to write");

  Flags diff =
      add("diff", diff_command, "Name the first layer, op and position at which two traces diverge",
          "ours.trace theirs.trace");
  diff.words("FILE", options.result_files, "Two traces")
      ->required()
      ->expected(2)
      ->multi_option_policy(CLI::MultiOptionPolicy::Throw);
  diff.real("--tolerance", options.tolerance, 0, 1e6,
            "Largest relative error of a row (default: by the traces' arithmetic)");

  // These two only print a description of the other commands, and so have no Command.
  add("completion", nullptr, "Print a shell's completion script",
      "bash > ~/.local/share/bash-completion/completions/plumb")
      .text("SHELL", "", options.shell, "bash, zsh or fish")
      ->required();
  add("manual", nullptr, "Print the manual page", "| man -l -");
}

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
  for (const CLI::App* group : command.get_subcommands({})) add_flags_of(*group, flags);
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

std::string about_the_commands(const CLI::App& app, const Options& options) {
  if (app.got_subcommand("manual")) return manual_page(usage_of(app));
  std::optional<std::string> script = completion_script(options.shell, usage_of(app));
  if (!script) throw CLI::ValidationError("SHELL is one of bash, zsh, fish");
  return std::move(*script);
}

// Not in the caller's braces: g++ 12 destroys the other members twice if an initializer throws.
Invocation showing(std::string message) { return {.message = std::move(message)}; }

// CLI11 has no long names with one dash, as llama.cpp does.
std::string with_long_name(std::string word) {
  constexpr std::pair<std::string_view, std::string_view> names[] = {{"-ngl", "--n-gpu-layers"},
                                                                     {"-cmoe", "--cpu-moe"}};
  for (const auto& [theirs, ours] : names) {
    if (word.substr(0, word.find('=')) == theirs) word.replace(0, theirs.size(), ours);
  }
  return word;
}

// Reversed, as CLI11 takes them. "--flag=" becomes the flag and an empty value, or CLI11 would take
// the next word for its value.
std::vector<std::string> words_to_parse(std::span<const char* const> arguments) {
  std::vector<std::string> words;
  for (size_t i = 1; i < arguments.size(); ++i) {
    const bool is_text = i > 1 && (words.back() == "--prompt" || words.back() == "--text" ||
                                   words.back() == "--system");
    const std::string word = is_text ? arguments[i] : with_long_name(arguments[i]);
    if (!is_text && word.starts_with("--") && word.find('=') == word.size() - 1) {
      words.insert(words.end(), {word.substr(0, word.size() - 1), ""});
    } else {
      words.push_back(word);
    }
  }
  std::ranges::reverse(words);
  return words;
}

// CLI11 takes an empty word for the name of a command's group of flags, and then never returns.
void refuse_stray_empty_word(const CLI::App& app, std::span<const std::string> reversed) {
  const CLI::App* command = nullptr;
  bool is_value = false;
  for (size_t left = reversed.size(); left != 0; --left) {
    const std::string& word = reversed[left - 1];
    if (std::exchange(is_value, false)) continue;
    if (command == nullptr) {
      for (const CLI::App* each : app.get_subcommands({}))
        command = each->get_name() == word ? each : command;
    } else if (word.empty() && !command->get_subcommands({}).empty()) {
      throw CLI::ValidationError("an argument is empty");
    } else if (word.starts_with('-')) {
      const CLI::Option* option = command->get_option_no_throw(word);
      is_value = option != nullptr && option->get_items_expected_min() > 0;
    }
  }
}

// Reports a misspelt flag, rather than the required flag that is missing because of it.
Finding usage_finding(const CLI::App& app, const Options& options, std::string problem) {
  const auto chosen = app.get_subcommands();
  const std::string command = chosen.empty() ? "" : chosen[0]->get_name();
  std::string fix = fmt::format("see plumb {}{}--help", command, command.empty() ? "" : " ");
  if (!options.workers.empty() && options.model.empty()) {
    fix = "put MODEL before --workers, which takes a list";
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
  declare_commands(app, invocation, json);
  app.footer(first_steps);

  std::string problem = "name a command";
  try {
    std::vector<std::string> words = words_to_parse(arguments);
    refuse_stray_empty_word(app, words);
    app.parse(words);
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
