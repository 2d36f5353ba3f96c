#include "cli/arguments.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>

#include "base/limits.h"
#include "base/strings.h"
#include "base/version.h"
#include "cli/inputs.h"
#include "formats/dllama_header.h"
#include "load/synth.h"

namespace plumb {
namespace {

constexpr const char* standard_output = "/dev/fd/1";

// distributed-llama writes q40 and q80.
const TensorType* type_named(const std::string& given) {
  const std::string name = lower_case(given);
  if (name == "q40") return &tensor_type(TypeId::q4_0);
  if (name == "q80") return &tensor_type(TypeId::q8_0);
  return find_tensor_type(name);
}

// Declares the flags of one command. Values are parsed here, since CLI11's own conversions take
// "-1" for a huge count and "010" for 8.
class Flags {
 public:
  Flags(CLI::App& command, Options& options) : command_(command), options_(options) {}

  // `set` returns false for a value that is not `expected`.
  template <class Set>
  CLI::Option* value(const std::string& names, const std::string& type, const std::string& help,
                     const std::string& expected, const Set& set) {
    const auto parse = [=](const std::string& text) {
      if (set(text)) return;
      throw CLI::ValidationError(
          fmt::format("{} takes {}, not \"{}\"", names.substr(0, names.find(',')), expected, text));
    };
    return command_.add_option_function<std::string>(names, parse, help)->type_name(type);
  }

  template <class Text>
  CLI::Option* text(const std::string& names, const std::string& type, Text& target,
                    const std::string& help) {
    return value(names, type, help, "text", [&target](const std::string& given) {
      target = given;
      return true;
    });
  }

  template <class Count>
  CLI::Option* count(const std::string& names, Count& target, uint64_t least, uint64_t most,
                     const std::string& help) {
    return value(names, "N", help, fmt::format("an integer from {} to {}", least, most),
                 [=, &target](const std::string& given) {
                   const auto number = parse_count(given);
                   target = number.value_or(0);
                   return number && *number >= least && *number <= most;
                 });
  }

  void real(const std::string& names, double& target, double most, const std::string& help) {
    value(names, "X", help, fmt::format("a number from 0 to {}", most),
          [=, &target](std::string_view given) {
            const auto [end, error] = std::from_chars(given.begin(), given.end(), target);
            return error == std::errc() && end == given.end() && target >= 0 && target <= most;
          });
  }

  template <class Target, class Item>
  CLI::Option* choice(const std::string& names, Target& target,
                      const std::vector<std::pair<std::string, Item>>& items,
                      const std::string& help) {
    const std::string list = comma_list(items, [](const auto& item) { return item.first; });
    return value(names, "NAME", fmt::format("{} [{}]", help, list), "one of " + list,
                 [=, &target](const std::string& given) {
                   for (const auto& [name, item] : items) {
                     if (name != lower_case(given)) continue;
                     target = item;
                     return true;
                   }
                   return false;
                 });
  }

  void flag(const std::string& name, bool& target, const std::string& help) {
    command_.add_flag(name, target, help);
  }

  // An empty name is usually an unset shell variable, and must not pass for no name.
  template <class Text>
  CLI::Option* address(const std::string& names, const std::string& type, Text& target,
                       const std::string& help) {
    return value(names, type, help, "a path or an address", [&target](const std::string& given) {
      target = given;
      return !given.empty();
    });
  }

  CLI::Option* model_name() {
    return address(
        "MODEL,--model", "", options_.model,
        "GGUF or .m file, Hugging Face folder, hf:OWNER/REPO[/FILE], ollama:NAME or URL");
  }

  // With the flags that say how to read it.
  CLI::Option* model() {
    CLI::Option* name = model_name();
    address("--tokenizer", "FILE", options_.tokenizer,
            "A .t file, or another model, whose tokenizer replaces the model's own")
        ->needs(name);
    value("--weights-float-type", "TYPE",
          "Type of a .m file that does not say [f32, f16, q40, q80]", "one of f32, f16, q40, q80",
          [&type = options_.weight_type](const std::string& given) {
            type = type_named(given);
            return std::ranges::any_of(dllama::weight_types,
                                       [&](TypeId id) { return type == &tensor_type(id); });
          })
        ->needs(name);
    return name;
  }

  void out(const std::string& help) {
    value("--out,-o", "FILE", help + "; - is standard output", "a file name",
          [&out = options_.out](const std::string& given) {
            out = given == "-" || given == "/dev/stdout" ? standard_output : given;
            return !given.empty();
          })
        ->required();
  }

  void threads() {
    count("--threads,--nthreads", options_.placement.threads, 1, limits::threads,
          "Threads (default: the cores that affinity and CPU quota allow)");
  }

  void placement() {
    PlacementRequest& request = options_.placement;
    threads();
    count("--batch", request.batch, 1, limits::context, "Tokens per pass (default: 512)");
    count("--ctx,--max-seq-len", request.context, 1, limits::context,
          "Context length (default: the model's, at most 4096, grown to fit the job)");
    precision("--precision", "fast", "exact", "exact keeps activations and cache in f32");
    precision("--buffer-float-type", "q80", "f32", "The same, in distributed-llama's words");
    choice<std::optional<CacheType>, CacheType>(
        "--cache-type", request.cache_type,
        {{"f32", CacheType::f32}, {"f16", CacheType::f16}, {"q8_0", CacheType::q8_0}},
        "Type of the KV cache");
    std::vector<std::pair<std::string, std::string>> isas;
    for (const char* name : {"auto", "scalar", "avx2", "avx512", "neon"})
      isas.emplace_back(name, name);
    choice("--isa", request.isa, isas, "Kernel set");
    value("--memory-limit", "SIZE", "Memory budget (default: what is available)",
          "a size such as 900M or 6G", [&request](const std::string& given) {
            request.memory_limit = parse_byte_size(given);
            return request.memory_limit.has_value();
          });
    nodes_and_devices();
  }

  // Of `run` and `inference`, but for --steps.
  void generation() {
    model()->required();
    input(true);
    Sampling& sampling = options_.sampling;
    real("--temperature", sampling.temperature, 1e6, "0 takes the best token (default)");
    count("--top-k", sampling.top_k, 0, UINT64_MAX, "Draw from the N best; 0 is all");
    real("--top-p,--topp", sampling.top_p, 1, "Draw from the best that sum to X");
    count("--seed", sampling.seed, 0, UINT64_MAX, "Seed of the draws (default: 0)");
    placement();
  }

  // Exactly one of these is needed.
  void input(bool ids_too) {
    CLI::Option_group* group = command_.add_option_group("Input");
    group->require_option(1);
    Flags inputs(*group, options_);
    inputs.text(ids_too ? "--prompt" : "--prompt,--text", "TEXT", options_.prompt, "Text");
    inputs.text(ids_too ? "--prompt-file,--file" : "--file,--prompt-file", "FILE",
                options_.prompt_file, "File of text; - is standard input");
    if (ids_too) {
      inputs.text("--tokens", "IDS", options_.tokens, "Token ids, such as 1,2,3; no BOS is added");
      inputs.text("--tokens-file", "FILE", options_.tokens_file, "File of token ids");
    }
    flag("--no-bos", options_.no_bos, "Add no BOS or EOS token to text");
    flag("--no-special", options_.no_special, "Treat the names of control tokens as plain text");
    flag("--raw", options_.raw_file, "Keep a byte-order mark, and do not convert UTF-16");
  }

  void written_model() {
    const auto type = [&](const std::string& names, const TensorType*& target, const char* help) {
      const std::string list = lower_case(writable_type_names());
      return value(names, "TYPE", fmt::format("{} [{}]", help, list), "one of " + list,
                   [&target](const std::string& given) {
                     target = type_named(given);
                     return target != nullptr && target->writable();
                   });
    };
    type("--type", options_.type, "Type of the matrices")->required();
    type("--output-type", options_.output_type,
         "Another type for the matrix that makes the logits");
    out("GGUF file to write; X.m writes distributed-llama's X.m and X.t");
    threads();
  }

 private:
  void precision(const std::string& name, const char* fast, const char* exact, const char* help) {
    const std::string list = fmt::format("{}, {}", fast, exact);
    value(name, "NAME", fmt::format("{} [{}]", help, list), "one of " + list,
          [=, &options = options_](const std::string& given) {
            const bool is_exact = lower_case(given) == exact;
            if (!is_exact && lower_case(given) != fast) return false;
            const Precision chosen = is_exact ? Precision::exact : Precision::fast;
            if (options.precision_given && options.placement.precision != chosen) {
              throw CLI::ValidationError("--precision and --buffer-float-type disagree");
            }
            options.placement.precision = chosen;
            options.precision_given = true;
            return true;
          });
  }

  void nodes_and_devices() {
    value("--nodes", "N", "Nodes; only 1 runs", "positive integers",
          [&most = options_.most_nodes](const std::string& given) {
            const auto counts = parse_integers(given, "--nodes");
            if (!counts.ok() || counts->empty()) return false;
            most = std::ranges::max(*counts);
            return std::ranges::min(*counts) >= 1;
          });
    choice<Split, Split>("--split", options_.placement.split,
                         {{"auto", Split::rows}, {"rows", Split::rows}, {"layers", Split::layers}},
                         "How nodes share the model; on one node they are all the same");
    text("--devices", "LIST", options_.devices, "Devices; only cpu runs");
    // Known so that distributed-llama's command lines run, or are told why they cannot.
    command_.add_option("--workers", options_.workers)
        ->delimiter(',')
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
        ->group("");
    value("--gpu-index", "N", "", "an integer, or -1 for none",
          [&devices = options_.devices](const std::string& given) {
            if (given != "-1") devices = "vulkan:" + given;
            return given == "-1" || parse_count(given);
          })
        ->group("");
    value("--net-turbo", "0|1", "", "0 or 1", [](const std::string& given) {
      return given == "0" || given == "1";  // One node has no sockets for it to act on.
    })->group("");
  }

  CLI::App& command_;
  Options& options_;
};

void declare_commands(CLI::App& app, Invocation& invocation, bool& json) {
  Options& options = invocation.options;
  const auto add = [&](const char* name, Command command, const char* help, const char* example) {
    CLI::App* added = app.add_subcommand(name, help);
    added->footer(fmt::format("Example:\n  plumb {} {}", name, example));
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

  Flags logits = add("logits", logits_command, "Write logits to a NumPy file",
                     "model.gguf --tokens 1,2,3 --precision exact --out logits.npy");
  logits.model()->required();
  logits.input(true);
  logits.out("File for float32 [tokens, vocabulary]");
  logits.text("--positions", "LIST", options.positions, "Rows to write; -1 is the last");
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

  add("inspect", inspect_command, "List a model's metadata and tensors", "model.gguf")
      .model()
      ->required();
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
  synth.text("--shape", "NAME", options.shape, fmt::format("Shape [{}]", shapes))->required();
  synth.count("--seed", options.weights_seed, 0, UINT64_MAX, "Seed of the weights (default: 0)");
  synth.written_model();

  Flags bench = add("bench", bench_command, "Time prompt and generation",
                    "1b.gguf --prompt-tokens 512 --steps 128 --threads 2");
  bench.model()->required();
  BenchPlan& plan = options.bench;
  bench.count("--prompt-tokens", plan.prompt_tokens, 0, limits::context, "Prompt (default: 512)");
  bench.count("--steps", plan.steps, 0, limits::context, "Generated tokens (default: 128)");
  bench.count("--depth", plan.depth, 0, limits::context,
              "Tokens already in the cache (default: 0)");
  bench.count("--repeats", plan.repeats, 1, 1000, "Timed runs of each part (default: 3)");
  bench.placement();

  Flags conform = add("conform", conform_command,
                      "Check the engine on its embedded models, or on MODEL", "model.gguf");
  conform.model();
  conform.text("--filter", "TEXT", options.filter, "Run only the cases with TEXT in their name");
  conform.text("--golden", "FILE", options.golden, "Golden logits of MODEL");
  conform.placement();
}

// Last first, as CLI11 takes them. It would give "--flag=" the next word as its value.
std::vector<std::string> words_to_parse(std::span<const char* const> arguments) {
  std::vector<std::string> words;
  for (size_t i = 1; i < arguments.size(); ++i) {
    const std::string word = arguments[i];
    const bool is_text = i > 1 && (words.back() == "--prompt" || words.back() == "--text");
    if (!is_text && word.starts_with("--") && word.find('=') == word.size() - 1) {
      words.insert(words.end(), {word.substr(0, word.size() - 1), ""});
    } else {
      words.push_back(word);
    }
  }
  std::ranges::reverse(words);
  return words;
}

// A misspelt flag comes before the missing one that it causes.
std::string usage_problem(const CLI::App& app, const CLI::ParseError& error) {
  std::vector<std::string> unknown = app.remaining(true);
  std::erase(unknown, "--");
  if (unknown.empty()) return error.what();
  const bool is_command = app.get_subcommands().empty() && !unknown[0].starts_with('-');
  return fmt::format("{} \"{}\"", is_command ? "there is no command" : "unexpected argument",
                     unknown[0]);
}

}  // namespace

Result<Invocation> parse_arguments(std::span<const char* const> arguments, Console& console) {
  Invocation invocation;
  bool json = false;
  CLI::App app("Plumbline: a reference engine and conformance suite for language models", "plumb");
  app.set_version_flag("--version", fmt::format("plumb {}", version()));
  app.add_flag("--json", json)->group("");
  app.require_subcommand(0, 1);
  app.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  declare_commands(app, invocation, json);

  // Where parsing stops early, `json` has not been set.
  const auto stopped_early = [&] {
    if (std::ranges::count(arguments, std::string_view("--json")) != 0) console.use_json();
  };
  std::string problem = "name a command";
  try {
    app.parse(words_to_parse(arguments));
    if (json) console.use_json();
    if (json && invocation.options.out == standard_output) {
      throw CLI::ValidationError("--json and --out cannot both use standard output");
    }
    if (invocation.command != nullptr) return invocation;
    if (!json) console.log(app.help());
  } catch (const CLI::CallForVersion& shown) {
    stopped_early();
    return Invocation{.message = fmt::format("{}\n", shown.what())};
  } catch (const CLI::Success&) {
    stopped_early();
    return Invocation{.message = app.help()};
  } catch (const CLI::ParseError& error) {
    stopped_early();
    problem = usage_problem(app, error);
  }
  const auto chosen = app.get_subcommands();
  return failure(Code::bad_usage, problem, {},
                 chosen.empty() ? "" : fmt::format("see plumb {} --help", chosen[0]->get_name()));
}

}  // namespace plumb
