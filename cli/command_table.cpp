#include "cli/command_table.h"

#include "cli/flags.h"
#include "conformance/scripted/families.h"
#include "load/synth.h"
#include "transport/frame.h"

namespace plumb {
namespace {

// Adds commands under one heading of the help.
struct CommandGroup {
  CLI::App& app;
  Invocation& invocation;
  bool& json;
  const char* heading;

  Flags operator()(const char* name, Command command, const char* help, const char* example) const {
    CLI::App* added = app.add_subcommand(name, help)->group(heading);
    added->footer(fmt::format("{}plumb {} {}", example_words, name, example));
    added->callback([&chosen = invocation.command, command] { chosen = command; });
    added->add_flag("--json", json, "Print one JSON document, and nothing else");
    return {*added, invocation.options};
  }
};

void declare_model_checks(const CommandGroup& add, Options& options) {
  Flags check = add("check", check_command, "Say what is wrong with a model, and how to fix it",
                    "model.gguf --deep");
  check.model()->required();
  check.companions();
  check.deep();
  check.placement();

  add("compare", compare_command, "Say if files are their original, and what each has lost",
      "hf:HuggingFaceTB/SmolLM2-135M-Instruct quantizations/ --out table.md")
      .comparison();

  Flags perplexity =
      add("perplexity", perplexity_command, "Measure how well a model predicts a text",
          "model.gguf --file book.txt --ctx 512");
  perplexity.model()->required();
  perplexity.input(true);
  perplexity.count("--windows,--chunks", options.windows, 1, UINT64_MAX,
                   "Most windows of --ctx tokens (here by default 512) to score");
  perplexity.placement();

  add("inspect", inspect_command, "List a model's metadata and tensors", "model.gguf")
      .model()
      ->required();

  Flags explain = add("explain", explain_command,
                      "Explain a finding, or another engine's error or log", "server.log");
  explain.words("CODE", options.topic,
                "A code, an error's text, log files, or - for standard input (the last 16 MiB are "
                "searched); without it, list the codes");
  explain.flag("--markdown", options.markdown, "Print the whole catalogue as a Markdown page");
}

void declare_model_runs(const CommandGroup& add, Options& options) {
  Flags run = add("run", run_command, "Continue a prompt",
                  "hf:HuggingFaceTB/SmolLM2-135M-Instruct \"The capital of France is\"");
  run.generation();
  run.count("--steps", options.steps, 0, UINT64_MAX, "Most tokens to generate (default: 256)");
  run.flag("--ignore-eos", options.ignore_eos, "Go on after a stop token");

  add("chat", chat_command, "Talk with a model",
      "hf:HuggingFaceTB/SmolLM2-135M-Instruct --system \"Be brief.\"")
      .chat();

  add("serve", serve_command, "Serve a model to OpenAI clients", "model.gguf --port 8080").server();
  add.app.get_subcommand("serve")->alias("api");

  Flags logits = add("logits", logits_command, "Write logits to a NumPy file",
                     "model.gguf --tokens 1,2,3 --precision exact --out logits.npy");
  logits.model()->required();
  logits.input(true);
  logits.out("File for float32 (tokens, vocabulary)");
  logits.text("--positions", "LIST", options.positions, "Rows to write; -1 is the last");
  logits.media();
  logits.placement();

  Flags tokenize =
      add("tokenize", tokenize_command, "Turn text into token ids", "model.gguf --file story.txt");
  tokenize.model()->required();
  tokenize.input(false);

  Flags inference = add("inference", inference_command, "run, as distributed-llama spells it",
                        "--model x.m --tokenizer x.t --prompt Hello --steps 16 --nthreads 4");
  inference.generation();
  inference.count("--steps", options.steps, 0, UINT64_MAX,
                  "Positions to run, the prompt's among them (default: 256)");
}

void declare_model_files(const CommandGroup& add, Options& options) {
  add("list", list_command, "List the models in the Hugging Face cache and the ollama store", "");

  add("pull", pull_command, "Download a model, and print its path",
      "hf:HuggingFaceTB/SmolLM2-135M-Instruct")
      .model_name()
      ->required();

  Flags convert = add("convert", convert_command, "Write a model as GGUF or .m, in any type",
                      "hf:HuggingFaceTB/SmolLM2-135M-Instruct --type q4_0 --out smol.gguf");
  convert.model()->required();
  convert.written_model();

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
}

void declare_engine_checks(const CommandGroup& add, Options& options) {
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
}

void declare_machine_commands(const CommandGroup& add, Options& options) {
  Flags planning = add("plan", plan_command, "Say if a model fits, and which nodes make it fastest",
                       "hf:OWNER/REPO/model.gguf --workers 10.0.0.2:9998 10.0.0.3:9998");
  planning.model()->required();
  planning.count("--prompt-tokens", options.planned_prompt, 0, limits::context,
                 "Prompt to plan for (default: 0)");
  planning.count("--steps", options.steps, 0, limits::context, "Tokens to plan for (default: 256)");
  planning.placement(Flags::Work::generation);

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
}

// These only describe the other commands, and so have no Command.
void declare_descriptions(const CommandGroup& add, Options& options) {
  add("help", nullptr, "List a command's flags", "run")
      .words("COMMAND", options.topic, "Without it, list the commands")
      ->expected(0, 1);
  add("completion", nullptr, "Print a shell's completion script",
      "bash > ~/.local/share/bash-completion/completions/plumb")
      .text("SHELL", "", options.shell, "bash, zsh or fish")
      ->required();
  add("manual", nullptr, "Print the manual page", "| man -l -");
}

}  // namespace

void declare_commands(CLI::App& app, Invocation& invocation, bool& json) {
  Options& options = invocation.options;
  declare_model_checks({app, invocation, json, "Judge a model"}, options);
  declare_model_runs({app, invocation, json, "Run a model"}, options);
  declare_model_files({app, invocation, json, "Get and write models"}, options);
  declare_engine_checks({app, invocation, json, "Judge an engine"}, options);
  declare_machine_commands({app, invocation, json, "Machines and speed"}, options);
  declare_descriptions({app, invocation, json, "About plumb"}, options);
}

}  // namespace plumb
