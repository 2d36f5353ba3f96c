#include <fmt/core.h>

#include "base/strings.h"
#include "base/utf8.h"
#include "cli/commands.h"
#include "cli/conversation.h"
#include "cli/inputs.h"
#include "cli/token_times.h"
#include "platform/process.h"
#include "runtime/generate.h"

namespace plumb {
namespace {

// Prints tokens as they come: as text in whole characters, or as ids if there is no tokenizer.
class Reply {
 public:
  // A reply that `starts_text` does not show the space that its tokenizer puts before a text.
  Reply(const Tokenizer* tokenizer, bool starts_text, bool at_the_end, Console& console)
      : tokenizer_(tokenizer),
        starts_text_(starts_text),
        at_the_end_(at_the_end),
        console_(console) {}

  Status add(TokenId id) {
    ids_.push_back(id);
    if (tokenizer_ != nullptr) return print(stream_.push(bytes_of(id)));
    return show(fmt::format("{}{}", ids_.size() == 1 ? "" : ",", id));
  }

  Status finish() {
    const Status rest = print(stream_.finish());
    console_.set("text", text_);
    console_.set("ids", Json::list(ids_));
    TRY(rest);
    return console_.print(text_.ends_with('\n') ? held_ : held_ + "\n");
  }

  size_t tokens() const { return ids_.size(); }

 private:
  std::string bytes_of(TokenId id) const {
    if (starts_text_ && ids_.size() == 1) return tokenizer_->decode(ids_, {.show_control = false});
    return tokenizer_->piece(id, false);
  }

  Status print(const std::string& characters) {
    text_ += characters;
    return show(to_terminal_ ? printable_lines(characters) : characters);
  }

  Status show(const std::string& text) {
    if (!at_the_end_) return console_.print(text);
    held_ += text;
    return {};
  }

  const Tokenizer* tokenizer_;
  bool starts_text_;
  bool at_the_end_;
  Console& console_;
  bool to_terminal_ = is_terminal(Stream::out);
  Utf8Stream stream_;
  std::string text_;
  std::string held_;
  std::vector<TokenId> ids_;
};

std::string_view stop_name(StopReason reason) {
  constexpr std::string_view names[] = {"steps", "stop-token", "context-full"};
  return names[static_cast<size_t>(reason)];
}

// Ids can do without a tokenizer, so one that we cannot use is then only a warning, unless it was
// asked for, or could not be read.
Result<std::unique_ptr<Tokenizer>> tokenizer_for(const ModelFiles& files, const Options& options,
                                                 Console& console) {
  if (!input_is_text(options) && !files.has_vocabulary()) return nullptr;
  auto tokenizer = open_tokenizer(files, console.findings());
  if (tokenizer.ok() || input_is_text(options) || options.tokenizer) return tokenizer;
  if (tokenizer.finding().code == Code::read_failed) return tokenizer;
  console.findings().push_back(tokenizer.finding());
  console.findings().back().severity = Severity::warning;
  return nullptr;
}

enum class Steps : uint8_t { after_prompt, with_prompt };

// distributed-llama counts the positions that it runs, and the prompt's last yields a token.
Result<uint64_t> tokens_to_generate(uint64_t steps, Steps counted, uint64_t prompt_tokens) {
  if (counted == Steps::after_prompt) return steps;
  if (steps >= prompt_tokens) return steps - prompt_tokens + 1;
  return failure(Code::bad_usage, "--steps includes the prompt here, and the prompt is longer",
                 {{"steps", steps}, {"prompt_tokens", prompt_tokens}},
                 "raise --steps, or use plumb run, which counts only new tokens");
}

Status continue_prompt(const Options& options, Steps counted, Console& console) {
  auto files = TRY(open_files(options, console));
  const Model model = TRY(checked_model(*files, console.findings()));
  const auto tokenizer = TRY(tokenizer_for(*files, options, console));
  files.reset();

  std::vector<TokenId> prompt = TRY(input_tokens(options, tokenizer.get(), console));
  if (prompt.empty() && input_is_text(options) && tokenizer->vocabulary().bos && !options.no_bos) {
    prompt.push_back(*tokenizer->vocabulary().bos);
  }
  if (prompt.empty()) return failure(Code::bad_usage, "the prompt has no tokens to start from");
  TRY(check_token_ids(prompt, model.shape.vocabulary));
  const uint64_t steps = TRY(tokens_to_generate(options.steps, counted, prompt.size()));
  const auto engine = TRY(start_engine(model, {prompt.size(), steps}, options, console));

  Generation job{prompt, steps, options.sampling};
  if (tokenizer && !options.ignore_eos) job.stop_tokens = tokenizer->vocabulary().stop_tokens;
  const bool lines = options.timing || (options.placement.cluster && !console.is_json());
  // On a terminal the lines would tear the text apart, so there it follows them.
  Reply reply(tokenizer.get(), input_is_conversation(options), lines && is_terminal(Stream::out),
              console);
  TokenTimes times(prompt.size(), lines, console);
  const Result<StopReason> stop = generate(*engine, job, [&](TokenId id) {
    times.add(*engine, tokenizer ? tokenizer->piece(id, false) : std::to_string(id));
    return reply.add(id);
  });
  TRY(reply.finish());
  times.finish(engine->placement());
  console.set("placement", to_json(engine->placement()));
  if (!stop.ok()) return stop.status();

  console.set("prompt_tokens", prompt.size());
  console.set("stop", stop_name(*stop));
  if (*stop == StopReason::context_full) {
    console.findings().push_back(warning(Code::context_overflow,
                                         "generation stopped because the context is full",
                                         {{"context", engine->placement().context},
                                          {"prompt_tokens", prompt.size()},
                                          {"generated_tokens", reply.tokens()}}));
  }
  return {};
}

}  // namespace

Status run_command(const Options& options, Console& console) {
  return continue_prompt(options, Steps::after_prompt, console);
}

Status inference_command(const Options& options, Console& console) {
  Options unstopped = options;
  unstopped.ignore_eos = true;
  unstopped.timing |= !console.is_json();
  return continue_prompt(unstopped, Steps::with_prompt, console);
}

}  // namespace plumb
