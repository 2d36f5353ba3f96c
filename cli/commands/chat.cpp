#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/limits.h"
#include "base/strings.h"
#include "chat/message_ends.h"
#include "chat/reasoning.h"
#include "cli/chat_images.h"
#include "cli/commands/commands.h"
#include "cli/conversation.h"
#include "cli/model_bundle.h"
#include "generate/batcher.h"
#include "generate/reply_text.h"
#include "platform/file.h"
#include "platform/line_input.h"
#include "platform/process.h"

namespace plumb {
namespace {

constexpr std::string_view chat_help =
    "Ctrl-C stops a reply, and Ctrl-D leaves. A \\ at the end of a line continues the message.\n"
    "Up and Down recall earlier messages. /image FILE adds an image to the next message.\n"
    "/undo takes back the last exchange, /clear starts anew, /exit leaves, /help shows this.\n";

// Ctrl-C is noticed between chunks of the prefill.
constexpr uint64_t chat_prefill_chunk = 128;

struct TurnPrompt {
  std::vector<TokenId> ids;
  std::vector<uint64_t> message_ends;
  ReplyStart reply_start = ReplyStart::answer;
  std::vector<uint64_t> image_places;
};

// A terminal quotes the path of a file that is dragged into it, and no shell expands its "~".
std::string typed_path(std::string_view typed) {
  std::string path(typed);
  if (const auto words = split_words(typed); !path_exists(path) && words && words->size() == 1)
    path = words->front();
  const std::optional<std::string> home = environment_variable("HOME");
  return home && path.starts_with("~/") ? *home + path.substr(1) : path;
}

class Chat {
 public:
  Chat(const ModelBundle& bundle, ChatTemplate chat_template, LineInput& input,
       const Options& options, Console& console)
      : bundle_(bundle),
        tokenizer_(*bundle.tokenizer),
        template_(std::move(chat_template)),
        variables_(template_variables(options, template_, console.findings())),
        images_(bundle.projector.get(), bundle.model.config, options, console),
        options_(options),
        console_(console),
        input_(input) {
    if (options.system) messages_.push_back(chat_message("system", *options.system));
    system_messages_ = messages_.size();
  }

  Status start() {
    for (const std::string& source : options_.images) TRY(images_.attach(source));
    const PromptImages& images = images_.attached();
    return images.empty() ? load({1}, 1) : load_for(tokens_of(images), images);
  }

  Status converse() {
    console_.show_findings();
    if (interactive_) console_.log(chat_help);
    while (true) {
      const std::optional<std::string> message = TRY(read_message());
      if (!message) return {};
      std::string_view rest = *message;
      // Lines typed during a reply arrive together, like a paste, and may start with commands.
      while (true) {
        const std::string_view line = rest.substr(0, rest.find('\n'));
        if (trimmed(line) == "/exit" || trimmed(line) == "/quit") return {};
        if (!TRY(run_chat_command(trimmed(line)))) break;
        rest.remove_prefix(std::min(rest.size(), line.size() + 1));
      }
      if (!trimmed(rest).empty()) TRY(take_turn(std::string(rest)));
    }
  }

  void report() {
    console_.set("messages", messages_);
    console_.set("turns", turns_);
    if (const PromptImages& images = images_.in(messages_); !images.empty())
      console_.set("images", to_json(images));
  }

 private:
  Status load(JobSize job, uint64_t least_batch) {
    batcher_.reset();
    engines_ = {};
    Options for_turns = with_batch_of_at_least(least_batch, bundle_.model.config, options_);
    for_turns.placement.reuses_prompts = true;
    engines_ = TRY(start_engines(bundle_, job, for_turns, console_));
    batcher_.emplace(*engines_.target, engines_.drafting(), chat_prefill_chunk);
    return {};
  }

  // With as much room beyond `tokens` as a chat without images starts with.
  Status load_for(uint64_t tokens, const PromptImages& images) {
    return load({1, tokens + usual_context(bundle_.model.config)},
                images_.reader().least_batch(images));
  }

  // An image can take more than the default context or batch. Then the model is loaded again.
  Status make_room(uint64_t tokens, const PromptImages& images) {
    constexpr uint64_t least_reply = 512;
    const PlacementRequest& asked = options_.placement;
    const ModelConfig& config = bundle_.model.config;
    const uint64_t most = asked.context ? context() : fitted_context(config, config.context);
    if (images.empty() || tokens > most) return {};
    const bool is_short = context() < std::min(most, tokens + least_reply);
    const bool is_narrow =
        !asked.batch && engines_.target->placement().batch < images_.reader().least_batch(images);
    if (!is_short && !is_narrow) return {};
    const JobSize before{1, context() - 1};
    const uint64_t batch = engines_.target->placement().batch;
    Status grown = load_for(tokens, images);
    if (grown.ok() || grown.finding().code != Code::insufficient_memory) return grown;
    TRY(warn_or_stop(grown.finding()));
    return load(before, batch);
  }

  // Returns false if `word` is not a command.
  Result<bool> run_chat_command(std::string_view word) {
    if (constexpr std::string_view image = "/image "; word == "/image" || word.starts_with(image)) {
      const Status attached = images_.attach(typed_path(trimmed(word.substr(image.size() - 1))));
      if (!attached.ok()) TRY(warn_or_stop(attached.finding()));
      if (interactive_ && attached.ok())
        console_.log(fmt::format("(the next message has {} tokens of images)\n",
                                 tokens_of(images_.attached())));
      return true;
    }
    if (word == "/help") {
      console_.log(chat_help);
      return true;
    }
    if (word != "/clear" && word != "/undo") return false;
    const size_t exchanges = (messages_.size() - system_messages_) / 2;
    const size_t kept = word == "/undo" && exchanges > 0 ? exchanges - 1 : 0;
    messages_.resize(system_messages_ + 2 * kept);
    if (word == "/clear") images_.drop_attached();
    if (interactive_) console_.log(fmt::format("(exchanges left: {})\n", kept));
    return true;
  }

  // What is pasted into a terminal is one message, however many lines it has.
  Result<std::optional<std::string>> read_message() {
    if (interactive_) console_.log("\n");
    std::optional<std::string> message = TRY(input_.next("> "));
    if (interactive_ && !message) console_.log("\n");
    if (message && message->starts_with("\xEF\xBB\xBF")) message->erase(0, 3);
    while (message && message->ends_with('\\')) {
      message->pop_back();
      const std::optional<std::string> more = TRY(input_.next());
      if (!more) break;
      message->append("\n").append(*more);
    }
    return message;
  }

  // At a terminal this is a warning, since the user can try again. From a pipe it ends the chat.
  Status warn_or_stop(Finding finding) {
    if (!interactive_) return finding;
    finding.severity = Severity::warning;
    console_.notifier()(std::move(finding));
    return {};
  }

  Status refuse_message(Finding finding) {
    messages_.pop_back();
    return warn_or_stop(std::move(finding));
  }

  Finding context_full(std::string message, uint64_t tokens) const {
    return failure(Code::context_overflow, std::move(message),
                   {{"tokens", tokens}, {"context", context()}},
                   messages_.size() == system_messages_ + 1
                       ? "write less, or run with a larger --ctx"
                       : "type /undo to take back an exchange or /clear to start "
                         "anew, or run with a larger --ctx");
  }

  uint64_t context() const { return engines_.target->placement().context; }

  Result<TurnPrompt> next_prompt(const PromptImages& images) {
    const Conversation conversation{.messages = messages_, .variables = variables_};
    if (!images.empty()) {
      ImagePrompt made =
          TRY(conversation_prompt(template_, conversation, images, images_.reader().kind(),
                                  tokenizer_, console_.findings()));
      return TurnPrompt{std::move(made.ids), std::move(made.message_ends),
                        reply_start(template_, made.chat, tokenizer_), std::move(made.places)};
    }
    const RenderedChat chat =
        TRY(render_conversation(template_, conversation, tokenizer_.vocabulary()));
    TurnPrompt prompt{TRY(encode_rendered(chat, tokenizer_, console_.findings()))};
    prompt.message_ends = message_ends(template_, conversation, chat, prompt.ids, tokenizer_);
    prompt.reply_start = reply_start(template_, chat, tokenizer_);
    return prompt;
  }

  Status take_turn(const std::string& message) {
    messages_.push_back(chat_message("user", message));
    TRY(images_.add_to(messages_));
    const PromptImages& images = images_.in(messages_);
    const Result<TurnPrompt> prompt = next_prompt(images);
    console_.show_findings();
    if (!prompt.ok()) return refuse_message(prompt.finding());
    TRY(make_room(prompt->ids.size(), images));
    if (prompt->ids.size() > context()) {
      return refuse_message(
          context_full("the context is full: this message does not fit", prompt->ids.size()));
    }
    Result<std::vector<PlacedMedia>> media = std::vector<PlacedMedia>();
    if (!images.empty())
      media = images_.reader().encode(images, prompt->image_places, console_.progress(),
                                      console_.findings());
    console_.show_findings();
    if (!media.ok()) return refuse_message(media.finding());
    Sequence reply({.prompt = prompt->ids,
                    .steps = options_.chat_steps,
                    .sampling = options_.sampling,
                    .stop_tokens = tokenizer_.vocabulary().stop_tokens,
                    .penalties = options_.penalties,
                    .reuses_cache = true,
                    .message_ends = prompt->message_ends,
                    .media = *media});
    // Show the tag that the prompt opened, so that the reasoning is not taken for the answer.
    if (to_terminal_ && prompt->reply_start == ReplyStart::reasoning)
      TRY(console_.print(fmt::format("{}\n", think_open)));
    std::string text;
    const Status generated = generate_reply(reply, text);
    batcher_->remove(reply);
    messages_.push_back(reply_message(text, prompt->reply_start));
    TRY(console_.print("\n"));
    TRY(generated);
    record_turn(reply, text);
    if (reply.generated() == 0) messages_.resize(messages_.size() - 2);
    if (reply.stop == StopReason::context_full) {
      Finding full =
          context_full("the context is full, so the reply is cut short", reply.tokens.size());
      full.severity = Severity::warning;
      console_.notifier()(std::move(full));
    }
    return {};
  }

  Status generate_reply(Sequence& reply, std::string& text) {
    const auto show = [&](const std::string& more) {
      text += more;
      return console_.print(to_terminal_ ? printable_lines(more) : more);
    };
    const GentleCtrlC ctrl_c;
    ReplyText characters(tokenizer_, true, tokenizer_.vocabulary().stop_strings);
    for (batcher_->add(reply); !reply.is_over() && !GentleCtrlC::pressed();) {
      TRY(batcher_->step());
      for (const NewToken& token : std::exchange(reply.fresh, {})) {
        if (characters.has_stopped()) {  // A draft gives several tokens at a time.
          reply.tokens.pop_back();
          continue;
        }
        if (std::ranges::count(reply.job.stop_tokens, token.id) != 0) break;
        TRY(show(characters.add(token.id)));
      }
      if (characters.has_stopped()) reply.stop = StopReason::stop_token;
    }
    TRY(show(characters.finish()));
    return reply.fault;
  }

  void record_turn(const Sequence& reply, const std::string& text) {
    Json::Object turn = {{"text", text},
                         {"stop", reply.stop ? stop_name(*reply.stop) : "interrupted"},
                         {"prompt_tokens", reply.job.prompt.size()},
                         {"reused_tokens", reply.reused_tokens},
                         {"generated_tokens", reply.generated()},
                         {"prompt", to_json(reply.prompt_timing)},
                         {"generation", to_json(reply.generation_timing)}};
    if (engines_.draft) turn.emplace_back("draft", to_json(reply.draft));
    if (console_.is_json()) turns_.emplace_back(std::move(turn));
    if (!reply.stop) console_.log("(stopped)\n");
    if (options_.timing) {
      console_.log(fmt::format(
          "prompt of {} ({} cached): {:.0f} ms; reply of {}: {:.0f} ms; context {} of {}\n",
          reply.job.prompt.size(), reply.reused_tokens, reply.prompt_timing.total_ms,
          reply.generated(), reply.generation_timing.total_ms + reply.draft.ms, reply.tokens.size(),
          context()));
    }
    if (engines_.draft) console_.log(draft_summary(reply.draft));
  }

  const ModelBundle& bundle_;
  const Tokenizer& tokenizer_;
  ChatTemplate template_;
  Json::Object variables_;
  ChatImages images_;
  Engines engines_;
  std::optional<Batcher> batcher_;
  const Options& options_;
  Console& console_;
  LineInput& input_;
  bool interactive_ = LineInput::is_terminal();
  bool to_terminal_ = is_terminal(Stream::out);
  Json::Array messages_;
  size_t system_messages_ = 0;  // Messages that /clear keeps.
  Json::Array turns_;
};

}  // namespace

Status chat_command(const Options& options, Console& console) {
  LineInput input(limits::text_bytes);  // First, since users type while the model loads.
  const ModelBundle bundle = TRY(open_bundle(options, InputKind::text, console));
  ChatTemplate chat_template =
      TRY(template_for(options, bundle.tokenizer->vocabulary(), console.findings()));
  Chat chat(bundle, std::move(chat_template), input, options, console);
  TRY(chat.start());
  Status ending = chat.converse();
  chat.report();
  return ending;
}

}  // namespace plumb
