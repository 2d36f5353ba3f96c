#pragma once

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>

#include "base/limits.h"
#include "base/strings.h"
#include "cli/inputs.h"
#include "formats/dllama_header.h"

// The kinds of flags, and the groups of them that commands share. Only arguments.cpp includes this.
namespace plumb {

constexpr const char* standard_output = "/dev/fd/1";

// distributed-llama writes q40 and q80.
inline const TensorType* type_named(const std::string& given) {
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

  CLI::Option* words(const std::string& name, std::vector<std::string>& target,
                     const std::string& help) {
    return command_.add_option(name, target, help)
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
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

  void real(const std::string& names, double& target, double least, double most,
            const std::string& help) {
    value(names, "X", help, fmt::format("a number from {} to {}", least, most),
          [=, &target](std::string_view given) {
            const auto [end, error] = std::from_chars(given.begin(), given.end(), target);
            return error == std::errc() && end == given.end() && target >= least && target <= most;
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

  void companions() {
    text("--mmproj", "FILE", options_.mmproj, "A projector for images or audio");
    text("--draft", "MODEL", options_.draft, "A draft model or draft head");
    text("--lora", "FILE", options_.lora, "A LoRA adapter, in GGUF or as a PEFT folder");
  }
  void deep() { flag("--deep", options_.deep, "Read the weights too, and verify known checksums"); }

  void placement(bool several_counts = false) {
    PlacementRequest& request = options_.placement;
    threads();
    const size_t first = command_.get_options().size();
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
    memory_limit();
    nodes_and_devices(several_counts);
    const std::vector<CLI::Option*> declared = command_.get_options();
    for (CLI::Option* option : std::span(declared).subspan(first)) {
      option->each([&given = options_.placement_given](const std::string&) { given = true; });
    }
  }

  // Of `run` and `inference`, but for --steps.
  void generation() {
    model()->required();
    input(true);
    Sampling& sampling = options_.sampling;
    real("--temperature", sampling.temperature, 0, 1e6, "0 takes the best token (default)");
    count("--top-k", sampling.top_k, 0, UINT64_MAX, "Draw from the N best; 0 is all");
    real("--top-p,--topp", sampling.top_p, 0, 1, "Draw from the best that sum to X");
    count("--seed", sampling.seed, 0, UINT64_MAX, "Seed of the draws (default: 0)");
    flag("--timing", options_.timing, "Print each token's times (default on several nodes)");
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
    inputs.text("--messages", "FILE", options_.messages, "JSON file of a conversation");
    if (ids_too) {
      inputs.text("--tokens", "IDS", options_.tokens, "Token ids, such as 1,2,3; no BOS is added");
      inputs.text("--tokens-file", "FILE", options_.tokens_file, "File of token ids");
    }
    flag("--chat", options_.chat, "Send the text as a user's message, in the model's template");
    text("--system", "TEXT", options_.system, "System message; implies --chat");
    text("--chat-template", "NAME|FILE", options_.chat_template,
         "A built-in template, such as chatml, or a Jinja file; implies --chat");
    flag("--no-bos", options_.no_bos, "Add no BOS or EOS token to text");
    flag("--no-special", options_.no_special, "Treat the names of control tokens as plain text");
    flag("--raw", options_.raw_file, "Keep a byte-order mark, and do not convert UTF-16");
  }

  void written_model() {
    const std::string list = lower_case(writable_type_names());
    value("--type", "TYPE",
          fmt::format("Type of the matrices [{}], or a mix [q4_k_m, q5_k_m]", list),
          "one of " + list + ", q4_k_m, q5_k_m",
          [&options = options_](const std::string& given) {
            const std::string name = lower_case(given);
            options.mixed = name == "q4_k_m" || name == "q5_k_m";
            options.type = type_named(options.mixed ? name.substr(0, 4) : name);
            return options.type != nullptr && options.type->writable();
          })
        ->required();
    value("--output-type", "TYPE", "Another type for the matrix that makes the logits",
          "one of " + list, [&type = options_.output_type](const std::string& given) {
            type = type_named(given);
            return type != nullptr && type->writable();
          });
    out("GGUF file to write; X.m writes distributed-llama's X.m and X.t");
    threads();
  }

  void worker() {
    count("--port", options_.port, 0, UINT16_MAX, "Port (default: 9998; 0 takes a free one)");
    address("--host", "ADDRESS", options_.host,
            "Address to listen on (default: loopback; with a key or --insecure, all)");
    security("Listen beyond loopback without a key");
    threads();
    memory_limit();
    CLI::Option* cache =
        address("--cache", "FOLDER", options_.cache, "Keep weights there for the next start");
    size("--cache-limit", options_.cache_limit, "Most that the cache holds (default: 16G)")
        ->needs(cache);
    flag("--quiet", options_.quiet, "Print only the address and findings");
    text("--devices", "LIST", options_.devices, "Devices; only cpu runs");
    spellings_of_distributed_llama();
  }

 private:
  template <class Size>
  CLI::Option* size(const std::string& name, Size& target, const std::string& help) {
    return value(name, "SIZE", help, "a size such as 900M or 6G",
                 [&target](const std::string& given) {
                   const std::optional<uint64_t> bytes = parse_byte_size(given);
                   target = bytes.value_or(0);
                   return bytes.has_value();
                 });
  }

  void memory_limit() {
    size("--memory-limit", options_.placement.memory_limit,
         "Memory budget of this node (default: what is available)");
  }

  void security(const std::string& insecure_help) {
    address("--cluster-key", "FILE", options_.cluster_key, "The cluster's key, from plumb keygen");
    flag("--insecure", options_.insecure, insecure_help);
  }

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

  void nodes_and_devices(bool several_counts) {
    value("--nodes", several_counts ? "N,..." : "N",
          "Start N-1 workers on this machine, or use the first N-1 of --workers",
          fmt::format("{} from 1 to {}", several_counts ? "integers" : "an integer", limits::nodes),
          [=, &counts = options_.node_counts](const std::string& given) {
            const auto list = parse_integers(given, "--nodes");
            if (!list.ok() || list->empty() || (list->size() > 1 && !several_counts)) return false;
            counts.assign(list->begin(), list->end());
            return std::ranges::min(counts) >= 1 && std::ranges::max(counts) <= limits::nodes;
          });
    words("--workers", options_.workers, "Running workers, as HOST:PORT")->type_name("ADDRESS");
    choice<std::optional<Split>, std::optional<Split>>(
        "--split", options_.placement.split,
        {{"auto", std::nullopt}, {"rows", Split::rows}, {"layers", Split::layers}},
        "How nodes share the model; auto may leave some idle");
    security("Accepted; it is the workers that need it");
    real("--timeout", options_.timeout, shortest_timeout, longest_timeout,
         "Seconds of silence after which a node is lost (default: 8)");
    flag("--recover", options_.recover, "Go on without a worker that is lost");
    text("--devices", "LIST", options_.devices, "Devices; only cpu runs");
    spellings_of_distributed_llama();
  }

  // Known so that its command lines run, or are told why they cannot.
  void spellings_of_distributed_llama() {
    value("--gpu-index", "N", "", "an integer, or -1 for none",
          [&devices = options_.devices](const std::string& given) {
            if (given != "-1") devices = "vulkan:" + given;
            return given == "-1" || parse_count(given);
          })
        ->group("");
    value("--net-turbo", "0|1", "", "0 or 1", [](const std::string& given) {
      return given == "0" || given == "1";  // Nodes always poll briefly, and then sleep.
    })->group("");
  }

  CLI::App& command_;
  Options& options_;
};

}  // namespace plumb
