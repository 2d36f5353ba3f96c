#include <fmt/core.h>

#include <utility>

#include "base/strings.h"
#include "cli/commands/commands.h"
#include "cli/conversation.h"
#include "cli/media_prompt.h"
#include "cli/model_bundle.h"
#include "cli/token_times.h"
#include "generate/batcher.h"
#include "generate/reply_text.h"
#include "load/scanned_model.h"
#include "platform/process.h"

namespace plumb {
namespace {

// Prints tokens as they come: as text, or as ids if there is no tokenizer.
class PrintedReply {
 public:
  PrintedReply(std::optional<ReplyText> characters, bool at_the_end, Console& console)
      : at_the_end_(at_the_end), console_(console), characters_(std::move(characters)) {}

  bool has_stop_string() const { return characters_ && characters_->has_stopped(); }

  Status add(TokenId id, bool ends) {
    ids_.push_back(id);
    if (characters_) return print(ends ? "" : characters_->add(id));
    return show(fmt::format("{}{}", ids_.size() == 1 ? "" : ",", id));
  }

  Status finish() {
    const Status rest = print(characters_ ? characters_->finish() : "");
    console_.set("text", text_);
    console_.set("ids", Json::list(ids_));
    TRY(rest);
    return console_.print(text_.ends_with('\n') ? held_ : held_ + "\n");
  }

 private:
  Status print(const std::string& characters) {
    text_ += characters;
    return show(to_terminal_ ? printable_lines(characters) : characters);
  }

  Status show(const std::string& text) {
    if (!at_the_end_) return console_.print(text);
    held_ += text;
    return {};
  }

  bool at_the_end_;
  Console& console_;
  bool to_terminal_ = is_terminal(Stream::out);
  std::optional<ReplyText> characters_;
  std::string text_;
  std::string held_;
  std::vector<TokenId> ids_;
};

enum class Steps : uint8_t { after_prompt, with_prompt };

// distributed-llama counts the positions that it runs, and the prompt's last yields a token.
Result<uint64_t> tokens_to_generate(uint64_t steps, Steps counted, uint64_t prompt_tokens) {
  if (counted == Steps::after_prompt) return steps;
  if (steps >= prompt_tokens) return steps - prompt_tokens + 1;
  return failure(Code::bad_usage, "--steps includes the prompt here, and the prompt is longer",
                 {{"steps", steps}, {"prompt_tokens", prompt_tokens}},
                 "raise --steps, or use plumb run, which counts only new tokens");
}

Status print_to_the_end(Sequence& seq, Engines& engines, const Tokenizer* tokenizer,
                        PrintedReply& reply, TokenTimes& times) {
  Batcher batcher(*engines.target, engines.drafting());
  for (batcher.add(seq); !seq.is_over();) {
    const double drafting_ms = seq.draft.ms;
    TRY(batcher.step());
    const std::vector<NewToken> fresh = std::exchange(seq.fresh, {});
    if (fresh.empty()) continue;
    std::string pieces;
    for (const NewToken& token : fresh) {
      pieces += tokenizer != nullptr ? tokenizer->piece(token.id, false)
                                     : fmt::format("{}{}", pieces.empty() ? "" : ",", token.id);
    }
    times.add(*engines.target, pieces, fresh.size(), seq.draft.ms - drafting_ms);
    for (const NewToken& token : fresh) {
      TRY(reply.add(token.id, std::ranges::count(seq.job.stop_tokens, token.id) != 0));
      if (!reply.has_stop_string()) continue;
      seq.stop = StopReason::stop_token;
      break;
    }
  }
  return seq.fault;
}

Status continue_prompt(const Options& options, Steps counted, Console& console) {
  const InputKind input_kind = input_is_text(options) ? InputKind::text : InputKind::text_or_ids;
  ModelBundle bundle = TRY(open_bundle(options, input_kind, console));
  const Tokenizer* tokenizer = bundle.tokenizer.get();
  const ModelConfig& config = bundle.model.config;
  MediaPrompt encoded =
      TRY(media_prompt(options, tokenizer, bundle.projector.get(), config, console));
  bundle.projector.reset();
  std::vector<TokenId>& prompt = encoded.ids;
  if (prompt.empty() && input_is_text(options) && tokenizer->vocabulary().bos && !options.no_bos) {
    prompt.push_back(*tokenizer->vocabulary().bos);
  }
  if (prompt.empty()) return failure(Code::bad_usage, "the prompt has no tokens to start from");
  TRY(check_token_ids(prompt, config.vocabulary));
  const uint64_t steps = TRY(tokens_to_generate(options.steps, counted, prompt.size()));
  // Without a limit it fills the usual context, since all of the model's may take far more memory.
  constexpr uint64_t least_room = 1024;
  Engines engines =
      TRY(start_engines(bundle, {prompt.size(), options.steps == UINT64_MAX ? least_room : steps},
                        with_batch_of_at_least(encoded.least_batch, config, options), console));
  close_files(bundle.model);
  const Engine& engine = *engines.target;

  Generation job{prompt, steps, options.sampling};
  job.penalties = options.penalties;
  job.media = encoded.media;
  std::optional<ReplyText> characters;
  if (tokenizer != nullptr) {
    std::vector<std::string> stops;
    if (!options.ignore_eos) {
      job.stop_tokens = tokenizer->vocabulary().stop_tokens;
      stops = tokenizer->vocabulary().stop_strings;
    }
    characters.emplace(*tokenizer, input_is_conversation(options), std::move(stops));
  }
  const bool lines = options.timing || (options.placement.cluster && !console.is_json());
  // On a terminal, timing lines would break up the text, so the text is printed after them.
  PrintedReply reply(std::move(characters), lines && is_terminal(Stream::out), console);
  TokenTimes times(prompt.size(), lines, console);
  Sequence seq(job);
  const Status ending = print_to_the_end(seq, engines, tokenizer, reply, times);
  TRY(reply.finish());
  times.finish(engine.placement());
  console.set("placement", to_json(engine.placement()));
  if (engines.draft) {
    console.set("draft", to_json(seq.draft));
    if (!console.is_json()) console.log(draft_summary(seq.draft));
  }
  TRY(ending);

  console.set("prompt_tokens", prompt.size());
  console.set("stop", stop_name(seq.stop.value()));
  if (seq.stop == StopReason::context_full) {
    console.findings().push_back(warning(Code::context_overflow,
                                         "generation stopped because the context is full",
                                         {{"context", engine.placement().context},
                                          {"prompt_tokens", prompt.size()},
                                          {"generated_tokens", seq.generated()}}));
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
