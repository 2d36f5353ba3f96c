#pragma once

// Plumbline as a library, for C++17 and later; see library.md in the manual.
//
// Failures are findings in the result. Nothing here prints, aborts or handles signals.
// Later versions only add: functions, enumerators, and fields at the ends of structs.

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#define PLUMBLINE_EXPORT __attribute__((visibility("default")))

namespace plumbline {

PLUMBLINE_EXPORT std::string version();

enum class Severity : std::uint8_t { error, warning, note };

struct Finding {
  std::string code;  // Stable, such as "truncated-file"; `plumb explain` describes each.
  Severity severity = Severity::error;
  std::string message;   // It may quote raw bytes of a file.
  std::string evidence;  // A JSON object.
  std::string fix;
  std::string text;  // The fields above, formatted as lines that are safe to print on a terminal.
};

struct Report {
  std::vector<Finding> findings;  // What stopped the work, if anything did, comes first.

  bool ok() const {
    bool sound = true;
    for (const Finding& each : findings) sound = sound && each.severity != Severity::error;
    return sound;
  }
};

// Unless ok(), `value` is empty, or as much as there was before the failure.
template <class T>
struct [[nodiscard]] Result : Report {
  T value{};
};

// A `model` is a file, a folder, a URL, or a name that starts with hf: or ollama:. In all options,
// an empty string means none.

struct CheckOptions {
  bool deep = false;      // Read the weights too.
  std::string tokenizer;  // In place of the model's own.
  std::string projector;  // These three are checked too, and must match the model.
  std::string draft;
  std::string adapter;
};

[[nodiscard]] PLUMBLINE_EXPORT Report check(const std::string& model,
                                            const CheckOptions& options = {});

// Where to compute. None of this changes a bit of a result.
struct Hardware {
  std::uint32_t threads = 0;         // 0: the cores that this process may use.
  std::vector<std::string> devices;  // Such as "vulkan:0" and "cpu", or "auto". None: the CPU.
  std::vector<std::string> workers;  // The HOST:PORT of each `plumb worker`.
  std::string cluster_key_file;      // Empty: the key of `plumb keygen --default`, if any.
};

enum class Precision : std::uint8_t { fast, exact };

struct LoadOptions {
  Hardware hardware;
  std::uint64_t context = 0;  // 0: the model's own, but at most 4096.
  Precision precision = Precision::fast;
  std::string tokenizer;  // In place of the model's own.
};

using Token = std::uint32_t;

struct TokenizeOptions {
  bool add_bos = true;        // If the vocabulary asks for it.
  bool parse_special = true;  // The text of a control token becomes that token.
};

struct Message {
  std::string role;  // Such as "system", "user" or "assistant".
  std::string content;
};

struct GenerateOptions {
  std::uint64_t max_tokens = 256;
  double temperature = 0;   // 0 is greedy.
  std::uint64_t top_k = 0;  // 0 keeps all.
  double top_p = 1;
  std::uint64_t seed = 0;
  bool ignore_eos = false;
  // Gets the text as it comes, in whole UTF-8 characters, and returns whether to go on. What it
  // throws reaches the caller, and leaves the model usable.
  std::function<bool(std::string_view text)> on_text;
};

enum class Stop : std::uint8_t { failed, end_of_text, max_tokens, context_full, cancelled };

struct Reply {
  std::string text;
  std::vector<Token> tokens;  // Includes the stop token, if there was one.
  Stop stop = Stop::failed;
};

// A loaded model. It serves one call at a time, and refuses concurrent ones. No call's result
// depends on earlier ones, though generation reuses the KV cache of a shared prefix.
class PLUMBLINE_EXPORT Model {
 public:
  static Result<Model> load(const std::string& model, const LoadOptions& options = {});

  Model() noexcept;  // An empty one, whose calls all fail.
  Model(Model&& other) noexcept;
  Model& operator=(Model&& other) noexcept;
  ~Model();

  std::uint64_t context() const;  // In tokens; 0 if it is empty.

  Result<std::vector<Token>> tokenize(std::string_view text, const TokenizeOptions& options = {});

  // The logits for the position after `tokens`, one for each token of the vocabulary.
  Result<std::vector<float>> logits(const std::vector<Token>& tokens);

  // Continues `prompt`.
  Result<Reply> generate(std::string_view prompt, const GenerateOptions& options = {});

  // The assistant's next message, by the model's chat template.
  Result<Reply> chat(const std::vector<Message>& messages, const GenerateOptions& options = {});

 private:
  class State;
  std::unique_ptr<State> state_;
};

struct ConformOptions {
  Hardware hardware;
  std::string model;   // None: the models that are built in.
  std::string filter;  // Only the cases whose names contain this.
};

enum class Verdict : std::uint8_t { pass, fail, skip };

struct Case {
  std::string name;
  Verdict verdict = Verdict::fail;
  std::string detail;  // What was measured, or why nothing could be.
};

// Tests this library on this hardware, against golden logits and for identical bits across
// settings. It is ok() if no case failed and at least one could be judged.
PLUMBLINE_EXPORT Result<std::vector<Case>> conform(const ConformOptions& options = {});

}  // namespace plumbline
