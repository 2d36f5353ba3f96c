#pragma once

#include "base/limits.h"
#include "cli/flag_kinds.h"
#include "formats/dllama_header.h"

// The groups of flags that commands share. Only arguments.cpp includes this.
namespace plumb {

// distributed-llama writes q40 and q80.
inline const TensorType* type_named(const std::string& given) {
  const std::string name = lower_case(given);
  if (name == "q40") return &tensor_type(TypeId::q4_0);
  if (name == "q80") return &tensor_type(TypeId::q8_0);
  return find_tensor_type(name);
}

inline std::optional<double> parse_proportion(std::string_view text) {
  double part = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), part);
  const bool is_sound = error == std::errc() && end == text.end() && part >= 0 && part <= 1e15;
  return is_sound ? std::optional(part) : std::nullopt;
}

// Declares the flags of one command.
class Flags : public FlagKinds {
 public:
  Flags(CLI::App& command, Options& options) : FlagKinds(command), options_(options) {}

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

  void out(const std::string& help, bool required = true) {
    value("--out,-o", "FILE", help + "; - is standard output", "a file name",
          [&out = options_.out](const std::string& given) {
            out = given == "-" || given == "/dev/stdout" ? standard_output : given;
            return !given.empty();
          })
        ->required(required);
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

  // For a `sweep`, threads, nodes and splits are lists.
  void placement(bool sweep = false) {
    PlacementRequest& request = options_.placement;
    if (sweep) {
      counts("--threads,--nthreads", options_.bench.threads, 1, limits::threads, true,
             "Threads of each node (default: the cores that affinity and CPU quota allow)");
    } else {
      threads();
    }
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
    for (const char* name : {"auto", "scalar", "avx2", "avx-vnni", "avx512", "neon-plain", "neon"})
      isas.emplace_back(name, name);
    choice("--isa", request.isa, isas, "Kernel set");
    memory_limit();
    nodes_and_devices(sweep);
    const std::vector<CLI::Option*> declared = command_.get_options();
    for (CLI::Option* option : std::span(declared).subspan(first)) {
      option->each([&given = options_.placement_given](const std::string&) { given = true; });
    }
  }

  // Of `run` and `inference`, but for --steps.
  void generation() {
    model()->required();
    input(true);
    sampling();
    audio();
    flag("--timing", options_.timing, "Print each token's times (default on several nodes)");
    drafted_placement();
  }

  void audio() {
    CLI::Option* projector = address("--mmproj", "FILE", options_.mmproj, "An ultravox projector");
    address("--audio", "FILE", options_.audio,
            "Sound for the place of <|audio|> in the prompt, or its start")
        ->needs(projector);
  }

  void chat() {
    model()->required();
    conversation("System message");
    sampling();
    count("--steps", options_.chat_steps, 1, UINT64_MAX, "Most tokens of a reply (default: any)");
    flag("--timing", options_.timing, "Print each reply's times, and how full the context is");
    drafted_placement();
  }

  void server() {
    model()->required();
    count("--port", options_.port, 0, UINT16_MAX, "Port (default: 8080; 0 takes a free one)");
    address("--host", "ADDRESS", options_.host, "Address to listen on (default: 127.0.0.1)");
    value("--api-key", "KEY", "Key that clients must send (default: PLUMB_API_KEY, or none)",
          "a key", [&key = options_.api_key](const std::string& given) {
            return !key.emplace(trimmed(given)).empty();
          });
    count("--parallel", options_.parallel, 1, most_sequences,
          "Replies at once, each with a context (default: 8, or as many as fit)");
    count("--queue", options_.queue, 0, 4096, "Further requests that may wait (default: 64)");
    address("--alias", "NAME", options_.alias,
            "The model's name for clients (default: the file's)");
    conversation("System message for conversations that have none");
    flag("--quiet", options_.quiet, "Print only the address and findings");
    drafted_placement();
  }

  void input(bool ids_too, bool required = true) {
    CLI::Option_group* group = command_.add_option_group("Input");
    group->require_option(required ? 1 : 0, 1);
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
    conversation("System message; like --chat-template, it implies --chat");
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

  void report_format() {
    using enum ReportFormat;
    choice<std::optional<ReportFormat>, ReportFormat>(
        "--format", options_.format,
        {{"html", html}, {"md", markdown}, {"csv", csv}, {"token-csv", token_csv}, {"json", json}},
        "Format of --out, if its name does not say");
  }

  void sweep() {
    BenchPlan& plan = options_.bench;
    count("--prompt-tokens", plan.prompt_tokens, 0, limits::context, "Prompt (default: 512)");
    count("--steps", plan.steps, 0, limits::context, "Generated tokens (default: 128)");
    counts("--depth", plan.depths, 0, limits::context, true,
           "Tokens already in the cache (default: 0)");
    count("--warmup", plan.warmups, 0, 1000, "Untimed passes of each part (default: 1)");
    count("--repeats", plan.repeats, 1, 1000, "Timed runs of each part (default: 3)");
    count("--rounds", plan.rounds, 1, 1000, "Times to go through the whole sweep (default: 1)");
    repeatable("--link", "LINK",
               "Emulate a link: 1ms,1gbit[,jitter=0.5ms], gigabit, wifi or none; may be repeated",
               "gigabit, wifi, none, or DELAY,RATE,jitter=TIME such as 1ms,1gbit (up to 1s, from "
               "1mbit, and no more jitter than delay)",
               [&links = plan.links](const std::string& given) {
                 links.push_back(LinkModel::parse(given));
                 return links.back() || given == "none" || given == "loopback";
               });
    repeatable("--peer", "COMMAND",
               "Run a llama-bench or dllama in turns, with flags of its own; may be repeated",
               "a path", [&peers = options_.peers](const std::string& given) {
                 return !peers.emplace_back(given).empty();
               });
    address("--baseline", "FILE", options_.baseline, "Fail if slower than these earlier results");
    flag("--project", options_.project, "Add a projection to 8 to 64 machines");
    out("Also write the results as .html, .md, .csv or .json", false);
    report_format();
    placement(true);
  }

  void cases() {
    CaseOptions& cases = options_.cases;
    const auto adding_to = [](std::vector<std::string>& list) {
      return [&list](const std::string& given) { return !list.emplace_back(given).empty(); };
    };
    text("--filter", "TEXT", cases.filter, "Run only the cases with TEXT in their name");
    repeatable("--case", "NAME", "Run only this case; may hold *, and be repeated", "a name",
               adding_to(cases.only));
    repeatable("--exclude", "NAME", "Leave this case out; likewise", "a name",
               adding_to(cases.excluded));
    flag("--list", cases.list, "Print the names of the cases, and run none");
    address("--expect-fail", "FILE", cases.expect_fail,
            "Names of cases whose failure is known, one on each line");
    address("--junit", "FILE", cases.junit, "Also write the results as JUnit XML");
  }

  void other_engine() {
    EngineOptions& engine = options_.engine;
    CLI::Option* kind =
        address("--engine", "KIND=WHERE", engine.kind,
                "llama-server=URL, ollama=URL, openai=URL, dllama=PATH or command=COMMAND");
    using enum FloatFormat;
    for (CLI::Option* option :
         {address("--launch", "COMMAND", engine.launch,
                  "Start the engine so; {model}, {port} and {mmproj} are filled in"),
          address("--against", "SET-UP", engine.against,
                  "Also compare with a second URL, KIND=WHERE or command"),
          address("--engine-model", "NAME", engine.model_name,
                  "The engine's name for MODEL, if it holds several"),
          address("--api-key", "KEY", options_.api_key,
                  "The engine's key (default: PLUMB_API_KEY)"),
          choice<std::optional<FloatFormat>, FloatFormat>(
              "--arithmetic", engine.floats, {{"f32", f32}, {"f16", f16}, {"bf16", bf16}},
              "What the engine rounds to (default: by the weights)"),
          count("--seed", options_.weights_seed, 0, UINT64_MAX,
                "Seed of the prompts and seeded models (default: 0)"),
          flag("--full", engine.full, "Run the long cases on a big model too")}) {
      option->needs(kind);
    }
  }

  // Of `golden` and `trace`.
  void recording(const std::string& what) {
    model()->required();
    input(true, false);
    out(what + "; the precision is exact unless given");
    placement();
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
    devices("One device, such as vulkan:0, or auto (default: cpu)");
    spellings_of_distributed_llama();
  }

  void devices(const std::string& help) {
    using vulkan::CopyPath;
    DeviceRequest& request = options_.placement.devices;
    text("--devices", "LIST", options_.devices, help);
    list("--device-memory", "SIZE,...", request.memory, "sizes such as 4G,8G",
         "Budget of every GPU, or of each device (default: what is free)", parse_byte_size);
    choice<std::optional<CopyPath>, std::optional<CopyPath>>(
        "--copy-path", request.path,
        {{"auto", std::nullopt}, {"staged", CopyPath::staged}, {"mapped", CopyPath::mapped}},
        "How data reaches a GPU; auto takes the first that is sound");
  }

 private:
  void conversation(const std::string& system_help) {
    text("--system", "TEXT", options_.system, system_help);
    text("--chat-template", "NAME|FILE", options_.chat_template,
         "A built-in template, such as chatml, or a Jinja file");
  }

  void sampling() {
    Sampling& sampling = options_.sampling;
    real("--temperature", sampling.temperature, 0, 1e6, "0 takes the best token (default)");
    count("--top-k", sampling.top_k, 0, UINT64_MAX, "Draw from the N best; 0 is all");
    real("--top-p,--topp", sampling.top_p, 0, 1, "Draw from the best that sum to X");
    count("--seed", sampling.seed, 0, UINT64_MAX, "Seed of the draws (default: 0)");
  }

  void drafted_placement() {
    CLI::Option* draft = address("--draft", "MODEL", options_.draft,
                                 "A small model that guesses ahead; the output stays the same");
    count("--draft-tokens", options_.draft_tokens, 1, 64, "Most guesses for one pass (default: 8)")
        ->needs(draft);
    placement();
    link();
  }

  void link() {
    value("--link", "LINK", "Emulate a link between --nodes: 5ms,1gbit, gigabit or wifi",
          "gigabit, wifi, or DELAY,RATE,jitter=TIME such as 5ms,1gbit",
          [&link = options_.link](const std::string& given) {
            link = LinkModel::parse(given);
            return link.has_value();
          })
        ->needs("--nodes")
        ->excludes("--workers");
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

  void split(bool sweep) {
    const std::vector<std::pair<std::string, std::optional<Split>>> splits = {
        {"auto", std::nullopt}, {"rows", Split::rows}, {"layers", Split::layers}};
    if (!sweep) {
      choice("--split", options_.placement.split, splits,
             "How nodes share the model; auto may leave some idle");
      return;
    }
    value("--split", "NAME,...", "How nodes share the model [auto, rows, layers]",
          "some of auto, rows, layers",
          [=, &chosen = options_.bench.splits](const std::string& given) {
            chosen.clear();
            for (const std::string& name : CLI::detail::split(lower_case(given), ',')) {
              const auto found = std::ranges::find_if(
                  splits, [&](const auto& each) { return each.first == trimmed(name); });
              if (found == splits.end()) return false;
              chosen.push_back(found->second);
            }
            return true;
          });
  }

  void nodes_and_devices(bool sweep) {
    counts("--nodes", options_.node_counts, 1, limits::nodes, sweep,
           "Start N-1 workers on this machine, or use the first N-1 of --workers");
    words("--workers", options_.workers, "Running workers, as HOST:PORT")->type_name("ADDRESS");
    split(sweep);
    security("Accepted; it is the workers that need it");
    real("--timeout", options_.timeout, shortest_timeout, longest_timeout,
         "Seconds of silence after which a node (default: 8) or an --engine is lost")
        ->each([&given = options_.timeout_given](const std::string&) { given = true; });
    flag("--recover", options_.recover, "Go on without a worker that is lost");
    devices("Devices to split over, such as vulkan:0,vulkan:1,cpu, or auto (default: cpu)");
    list("--tensor-split", "X,...", options_.placement.tensor_split, "proportions such as 3,1",
         "Shares of the devices or nodes (default: by speed and memory)", parse_proportion);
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

  Options& options_;
};

}  // namespace plumb
