#pragma once

#include "base/json_text.h"
#include "base/limits.h"
#include "cli/command_table.h"
#include "cli/placement_flags.h"
#include "formats/dllama_header.h"

// The groups of flags that commands share. Only command_table.cpp includes this.
namespace plumb {

// distributed-llama writes q40 and q80.
inline const TensorType* type_named(const std::string& given) {
  const std::string name = lower_case(given);
  if (name == "q40") return &tensor_type(TypeId::q4_0);
  if (name == "q80") return &tensor_type(TypeId::q8_0);
  return find_tensor_type(name);
}

// Declares the flags of one command.
class Flags : public PlacementFlags {
 public:
  using PlacementFlags::PlacementFlags;

  CLI::Option* model_name() {
    return address(
        "MODEL,--model", "", options_.model,
        "GGUF or .m file, Hugging Face folder, hf:OWNER/REPO[/FILE|:TAG], ollama:NAME or URL");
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

  void companions() {
    text("--mmproj", "FILE", options_.mmproj, "A projector for images or audio");
    text("--draft", "MODEL", options_.draft, "A draft model or draft head, or mtp");
    text("--lora", "FILE", options_.lora, "A LoRA adapter, in GGUF or as a PEFT folder");
  }
  void deep() {
    flag("--deep", options_.deep,
         "Read the weights too, verify checksums, and try the model on a text");
  }

  // The flags that `run` and `inference` share, which is all but --steps.
  void generation() {
    model()->required();
    input(true);
    text("TEXT", "", options_.prompt, "The same as --prompt")->group(required_input);
    sampling();
    media();
    flag("--timing", options_.timing,
         "Print each token's times (default on several nodes, and in inference)");
    drafted_placement();
  }

  void media() {
    images();
    address("--audio", "FILE", options_.audio,
            "Sound for the place of <|audio|> in the prompt, or its start")
        ->needs("--mmproj")
        ->excludes("--image");
  }

  void images() {
    address("--mmproj", "FILE", options_.mmproj, "The model's projector for images or audio");
    repeatable("--image", "FILE", "A PNG or JPEG file for the model to see; may be repeated",
               "a path", [&images = options_.images](const std::string& given) {
                 return !images.emplace_back(given).empty();
               });
  }

  void chat() {
    model()->required();
    conversation("System message");
    images();
    sampling();
    count("--steps", options_.chat_steps, 1, UINT64_MAX, "Most tokens of a reply (default: any)");
    flag("--timing", options_.timing, "Print each reply's times, and how full the context is");
    drafted_placement();
  }

  void server() {
    model()->required();
    count("--port", options_.port, 0, UINT16_MAX, "Port (default: 8080; 0 takes a free one)");
    address("--host", "ADDRESS", options_.host, "Address to listen on (default: 127.0.0.1)");
    repeatable("--api-key", "KEY",
               "Key that clients must send; repeatable (default: PLUMB_API_KEY, or none)", "a key",
               [&keys = options_.api_key](const std::string& given) {
                 keys = keys ? *keys + "," + given : given;
                 return true;
               });
    repeatable("--cors-origin", "ORIGIN",
               "A web page that may use the server, besides those on loopback; repeatable",
               "an origin", [&origins = options_.cors_origins](const std::string& given) {
                 return !origins.emplace_back(given).empty();
               });
    address("--mmproj", "FILE", options_.mmproj, "The model's projector for images or audio");
    flag("--no-mmproj", options_.no_mmproj, "Leave out the vision tower in the model's folder")
        ->excludes("--mmproj");
    count("--image-max-tokens", options_.image_max_tokens, 1, UINT32_MAX,
          "Scale larger images down, for Qwen and Gemma 4 (default: the model's limit)");
    count("--parallel", options_.parallel, 1, most_sequences,
          "Replies at once, each with a context (default: 8, or as many as fit)");
    count("--queue", options_.queue, 0, 4096, "Further requests that may wait (default: 64)");
    address("--alias", "NAME", options_.alias,
            "The model's name for clients (default: the file's)");
    auto& defaults = options_.served_sampling;
    real("--temperature", defaults.temperature, 0, 1e6,
         "For requests that give none (default: the model's, or 1)");
    count("--top-k", defaults.top_k, 0, UINT64_MAX, "Likewise (default: the model's, or 0)");
    real("--top-p,--topp", defaults.top_p, 0, 1, "Likewise (default: the model's, or 1)");
    real("--min-p", defaults.min_p, 0, 1, "Likewise (default: the model's, or 0)");
    real("--repeat-penalty", defaults.repeat_penalty, server::least_repeat_penalty,
         server::most_repeat_penalty, "Likewise (default: the model's, or 1)");
    count("--repeat-last-n", defaults.repeat_last_n, 0, UINT64_MAX,
          "Likewise (default: the model's, or 64)");
    count("--seed", defaults.seed, 0, UINT64_MAX, "Likewise (default: a random one for each)");
    conversation("System message for conversations that have none");
    choice<bool, bool>("--reasoning-format", options_.splits_reasoning,
                       {{"auto", true}, {"deepseek", true}, {"none", false}},
                       "none leaves reasoning in content, and not in reasoning_content");
    flag("--quiet", options_.quiet, "Print only the address and findings");
    drafted_placement();
  }

  void input(bool ids_too, bool required = true) {
    const size_t first = command_.get_options().size();
    text(ids_too ? "--prompt" : "--prompt,--text", "TEXT", options_.prompt, "Text");
    text(ids_too ? "--prompt-file,--file" : "--file,--prompt-file", "FILE", options_.prompt_file,
         "File of text; - is standard input");
    text("--messages", "FILE", options_.messages, "JSON file of a conversation");
    if (ids_too) {
      text("--tokens", "IDS", options_.tokens, "Token ids, such as 1,2,3; no BOS is added");
      text("--tokens-file", "FILE", options_.tokens_file, "File of token ids");
    }
    const std::vector<CLI::Option*> declared = command_.get_options();
    for (CLI::Option* option : std::span(declared).subspan(first))
      option->group(required ? required_input : optional_input);
    flag("--chat", options_.chat, "Send the text as a user's message, in the model's template");
    conversation("System message; like --chat-template, it implies --chat");
    flag("--no-bos", options_.no_bos, "Add no BOS or EOS token to text");
    flag("--no-special", options_.no_special, "Treat the names of control tokens as plain text");
    flag("--raw", options_.raw_file, "Keep a byte-order mark, and do not convert UTF-16");
  }

  // Seeded weights need no encoder, so they can have any type that runs.
  void written_model(bool is_seeded = false) {
    const std::string list = lower_case(is_seeded ? runnable_type_names() : writable_type_names());
    const auto suits = [is_seeded](const TensorType* type) {
      return type != nullptr && (is_seeded ? type->runnable() : type->writable());
    };
    value("--type", "TYPE",
          fmt::format("Type of the matrices, or a mix of types [{}, q4_k_m, q5_k_m]", list),
          "one of " + list + ", q4_k_m, q5_k_m",
          [&options = options_, suits](const std::string& given) {
            const std::string name = lower_case(given);
            options.mixed = name == "q4_k_m" || name == "q5_k_m";
            options.type = type_named(options.mixed ? name.substr(0, 4) : name);
            return suits(options.type);
          })
        ->required();
    value("--output-type", "TYPE", "Another type for the matrix that makes the logits",
          "one of " + list, [&type = options_.output_type, suits](const std::string& given) {
            type = type_named(given);
            return suits(type);
          });
    out("GGUF file to write; X.m writes distributed-llama's X.m and X.t");
    threads();
  }

  void comparison() {
    model()->required()->description("The original, in any of the forms of a FILE");
    words("FILE", options_.result_files,
          "GGUF or .m file, folder, hf: or ollama: name or URL; or a folder or repository of them")
        ->required();
    input(true, false);
    count("--windows,--chunks", options_.windows, 1, UINT64_MAX,
          "Most windows of --ctx tokens (here by default 512) to score in a long text");
    CLI::Option* markdown =
        flag("--markdown", options_.markdown, "Print the table as Markdown, for a model card");
    out("Also write the table as .md, .html, .csv or .json", false);
    markdown->excludes("--out");
    report_format();
    placement();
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
    placement(Work::sweep);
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
          address("--mmproj", "FILE", options_.mmproj,
                  "The projector with which the engine sees images"),
          address("--engine-model", "NAME", engine.model_name,
                  "The engine's name for MODEL, if it holds several"),
          address("--api-key", "KEY", options_.api_key,
                  "The engine's key (default: PLUMB_ENGINE_API_KEY)"),
          choice<std::optional<FloatFormat>, FloatFormat>(
              "--arithmetic", engine.floats, {{"f32", f32}, {"f16", f16}, {"bf16", bf16}},
              "What the engine rounds to (default: by the weights)"),
          count("--seed", options_.weights_seed, 0, UINT64_MAX,
                "Seed of the prompts and seeded models (default: 0)"),
          flag("--drafts", engine.drafts,
               "The engine has a draft, though its replies do not say so"),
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

 private:
  void conversation(const std::string& system_help) {
    text("--system", "TEXT", options_.system, system_help);
    text("--chat-template", "NAME|FILE", options_.chat_template,
         "A built-in template, such as chatml, or a Jinja file");
    choice<std::optional<bool>, std::optional<bool>>(
        "--reasoning", options_.reasoning, {{"on", true}, {"off", false}, {"auto", std::nullopt}},
        "Whether the model thinks before it answers");
    value("--chat-template-kwargs", "JSON", "Variables for the template",
          R"(a JSON object of variables, such as {"enable_thinking": false})",
          [&variables = options_.template_kwargs](const std::string& given) {
            const Result<Json> json = parse_json(given, "--chat-template-kwargs");
            if (!json.ok() || !json->is_object()) return false;
            variables = json->members();
            // These would be overridden by the conversation.
            return std::ranges::none_of(variables, [](const auto& variable) {
              const std::string& name = variable.first;
              return name == "messages" || name == "tools" || name == "add_generation_prompt";
            });
          });
  }

  void sampling() {
    Sampling& sampling = options_.sampling;
    real("--temperature", sampling.temperature, 0, 1e6, "0 takes the best token (default)");
    count("--top-k", sampling.top_k, 0, UINT64_MAX, "Draw from the N best; 0 is all");
    real("--top-p,--topp", sampling.top_p, 0, 1, "Draw from the best that sum to X");
    real("--min-p", sampling.min_p, 0, 1, "Draw from those at least X times as likely as the best");
    real("--repeat-penalty", options_.penalties.repeat_penalty, server::least_repeat_penalty,
         server::most_repeat_penalty, "Lower the logits of recent tokens by this factor");
    count("--repeat-last-n", options_.penalties.repeat_last_n, 0, UINT64_MAX,
          "Tokens that count as recent (default: 64)");
    count("--seed", sampling.seed, 0, UINT64_MAX, "Seed of the draws (default: 0)");
  }

  void drafted_placement() {
    CLI::Option* draft =
        address("--draft", "MODEL", options_.draft,
                "Guesses ahead, with the same output: ngram, mtp, a draft head or a small model");
    count("--draft-tokens", options_.draft_tokens, 1, 64, "Most guesses for one pass (default: 16)")
        ->needs(draft);
    placement(Work::generation);
    link();
  }
};

}  // namespace plumb
