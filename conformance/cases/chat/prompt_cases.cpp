// The cases of the prompt that an engine makes of a conversation.
#include <fmt/core.h>

#include <algorithm>

#include "base/strings.h"
#include "chat/chat_template.h"
#include "conformance/cases/chat/reply_faults.h"
#include "conformance/cases/judges.h"
#include "conformance/engines/chat.h"

namespace plumb {
namespace {

struct ChatPrompt {
  std::string text;  // Without a BOS at the start, which engines show or leave to the tokenizer.
  std::vector<TokenId> ids;
};

// The model's own template, run as transformers runs it.
class PromptMaker {
 public:
  static Result<PromptMaker> of(const Harness& harness) {
    const Tokenizer* tokenizer = TRY(harness.tokenizer());
    const Result<ChatTemplate> parsed =
        ChatTemplate::parse(tokenizer->vocabulary().chat_template, harness.served.path);
    if (!parsed.ok())
      return cannot_judge("we cannot run the template: " + parsed.finding().message);
    return PromptMaker(*tokenizer, *parsed);
  }

  Result<ChatPrompt> make(const Conversation& conversation) const {
    const Result<RenderedChat> rendered =
        render_conversation(template_, conversation, tokenizer_->vocabulary());
    if (!rendered.ok())
      return cannot_judge("the template refuses the conversation: " + rendered.finding().message);
    Findings ignored;
    std::vector<TokenId> ids = TRY(encode_rendered(*rendered, *tokenizer_, ignored));
    return ChatPrompt{without_bos(rendered->text), std::move(ids)};
  }

  std::string without_bos(const std::string& text) const {
    const std::optional<TokenId> bos = tokenizer_->vocabulary().bos;
    const std::string name = bos ? tokenizer_->piece(*bos, true) : "";
    return text.starts_with(name) ? text.substr(name.size()) : text;
  }

 private:
  PromptMaker(const Tokenizer& tokenizer, ChatTemplate chat_template)
      : tokenizer_(&tokenizer), template_(std::move(chat_template)) {}

  const Tokenizer* tokenizer_;
  ChatTemplate template_;
};

Conversation conversation_in(const ChatRequest& request) {
  return {.messages = with_parsed_arguments(request.messages),
          .tools = request.tools.empty() ? Json() : Json(request.tools),
          .variables = {{"enable_thinking", request.thinking}}};
}

// The conversation as each usual mistake leaves it.
std::vector<std::pair<std::string, Conversation>> mistaken_conversations(
    const ChatRequest& request) {
  std::vector<std::pair<std::string, Conversation>> all;
  const auto add = [&](const char* cause) -> Conversation& {
    return all.emplace_back(cause, conversation_in(request)).second;
  };
  for (const auto& [cause, role] : {std::pair("system-dropped", "system"),
                                    {"tool-result-dropped", "tool"},
                                    {"history-dropped", "assistant"}}) {
    const std::string_view dropped = role;
    std::erase_if(add(cause).messages,
                  [&](const Json& message) { return message["role"].text() == dropped; });
  }
  add("tools-dropped").tools = Json();
  add("arguments-quoted").messages = request.messages;
  add("thinking-switch-ignored").variables = {{"enable_thinking", !request.thinking}};
  add("generation-prompt-missing").add_generation_prompt = false;
  return all;
}

template <class Fits>
std::string prompt_mistake(const PromptMaker& maker, const ChatRequest& request, const Fits& fits) {
  for (const auto& [cause, conversation] : mistaken_conversations(request)) {
    const Result<ChatPrompt> prompt = maker.make(conversation);
    if (prompt.ok() && fits(*prompt)) return cause;
  }
  return "template-differs";
}

std::string without_blanks(std::string text) {
  std::erase_if(text, [](char c) { return c == ' ' || c == '\n' || c == '\t' || c == '\r'; });
  return text;
}

ChatFault rendering_fault(const PromptMaker& maker, const ChatRequest& request,
                          const std::string& text, const std::string& expected) {
  auto at = static_cast<size_t>(std::ranges::mismatch(text, expected).in1 - text.begin());
  const bool is_escape = text.compare(at, 2, "\\u") == 0;
  const std::string cause =
      without_blanks(text) == without_blanks(expected) ? "template-whitespace"
      : is_escape                                      ? "json-escapes"
                  : prompt_mistake(maker, request, [&](const auto& p) { return p.text == text; });
  at -= std::min<size_t>(at, 16);
  while (at > 0 && (static_cast<unsigned char>(expected[at]) & 0xC0) == 0x80) --at;
  return {cause, fmt::format("from byte {} the prompt is \"{}\", and should be \"{}\"", at,
                             shortened(text.substr(at), 80), shortened(expected.substr(at), 80))};
}

ChatFault count_fault(const PromptMaker& maker, const ChatRequest& request, uint64_t count,
                      const ChatPrompt& expected, bool has_bos, bool text_is_right) {
  const size_t wanted = expected.ids.size();
  std::string cause = text_is_right ? "prompt-tokenized-otherwise"
                                    : prompt_mistake(maker, request, [&](const ChatPrompt& prompt) {
                                        return prompt.ids.size() == count;
                                      });
  if (text_is_right && count == wanted + 1) cause = has_bos ? "doubled-bos" : "added-bos";
  if (text_is_right && count + 1 == wanted && has_bos) cause = "missing-bos";
  return {cause, fmt::format("the prompt has {}{} tokens, and should have {}",
                             text_is_right ? "the right text, but " : "", count, wanted)};
}

// The engine's clock may be in another time zone, and templates print the date.
Result<ChatPrompt> expected_prompt(const PromptMaker& maker, const ChatRequest& request,
                                   const std::optional<std::string>& shown) {
  constexpr std::time_t day = 86400;
  Conversation conversation = conversation_in(request);
  ChatPrompt today = TRY(maker.make(conversation));
  for (const std::time_t shift : {-day, std::time_t{0}, day}) {
    if (!shown || today.text == *shown) break;
    conversation.fixed_time = std::time(nullptr) + shift;
    ChatPrompt other = TRY(maker.make(conversation));
    if (other.text == *shown) return other;
  }
  return today;
}

// Whether the first token's log-probabilities are those of this prompt. Nothing if we cannot tell.
Result<std::optional<bool>> has_logits_of(Harness& harness, const ChatReply& reply,
                                          const std::vector<TokenId>& ids) {
  const std::optional<Seen> seen = harness.seen_in({.best = reply.best}, ids.size() - 1);
  if (!seen || !seen->finite || !harness.ours.model.ok()) return std::nullopt;
  const Observation observed = {*seen};
  const Probe probe{ids, {seen->position}};
  const Noise noise = TRY(harness.noise(probe, observed));
  if (noise.may_flip) return std::nullopt;
  const LogProbabilities exact = TRY(TRY(harness.reference())->exact(ids, probe.positions));
  return std::optional(distances(observed, narrowed(exact, observed)).front().error <=
                       noise.outlier_limit(0));
}

Result<ChatReply> first_token(Adapter& engine, ChatRequest request) {
  request.steps = 1;
  Result<ChatReply> reply = engine.chat(request);
  if (!reply.ok() && reply.finding().code == Code::engine_refused && request.wants_top_logprobs) {
    request.wants_top_logprobs = false;
    reply = engine.chat(request);
  }
  if (!reply.ok()) return skip_if_beyond(reply.finding());
  return reply;
}

}  // namespace

Result<Judgement> judge_chat_prompt(Harness& harness, const CaseSpec& spec) {
  Adapter& engine = *TRY(chat_engine(harness));
  const PromptMaker maker = TRY(PromptMaker::of(harness));
  ChatRequest request = ChatExchange::of(spec.name).request;
  request.steps = 1;
  const Result<std::optional<std::string>> asked = engine.chat_prompt(request);
  if (!asked.ok()) return skip_if_beyond(asked.finding());
  const auto shown = *asked ? std::optional(maker.without_bos(**asked)) : std::nullopt;
  const ChatPrompt expected = TRY(expected_prompt(maker, request, shown));
  for (const Json& tool : request.tools) {
    if (expected.text.find(tool["function"]["description"].text().value_or("")) ==
        std::string::npos)
      return cannot_judge("the model's template does not show tools");
  }
  if (shown && *shown != expected.text)
    return rendering_fault(maker, request, *shown, expected.text).judgement();

  // A scripted model's logits say nothing of its prompt.
  request.wants_top_logprobs =
      !shown && harness.served.scripted_family.empty() && !harness.is_quick();
  const ChatReply reply = TRY(first_token(engine, request));
  if (!shown && !reply.prompt_tokens)
    return cannot_judge("the engine shows neither a prompt nor the number of its tokens");
  if (reply.prompt_tokens && *reply.prompt_tokens != expected.ids.size()) {
    const bool has_bos = harness.ours.tokenizer->vocabulary().bos == expected.ids.front();
    return count_fault(maker, request, *reply.prompt_tokens, expected, has_bos, shown.has_value())
        .judgement();
  }
  const std::optional<bool> logits_agree = TRY(has_logits_of(harness, reply, expected.ids));
  if (logits_agree == false) {
    return ChatFault{"template-differs",
                     "the prompt has the right number of tokens, but the logits of another"}
        .judgement();
  }
  return pass_if(true, fmt::format("{} tokens; the right {}", expected.ids.size(),
                                   shown          ? "text"
                                   : logits_agree ? "number, and first logits"
                                                  : "number"));
}

// By how much the prompt grows, so that a template that differs does no harm.
Result<Judgement> judge_control_text(Harness& harness, const CaseSpec& /*spec*/) {
  Adapter& engine = *TRY(chat_engine(harness));
  const Tokenizer& tokenizer = *TRY(harness.tokenizer());
  const Vocabulary& vocabulary = tokenizer.vocabulary();
  if (!vocabulary.eos || !is_special(vocabulary.kinds[*vocabulary.eos]))
    return cannot_judge("the model's stop token is no control token");
  const std::string name = tokenizer.piece(*vocabulary.eos, true);
  const std::string texts[] = {"Is x a word?", fmt::format("Is x{0}x{0}x a word?", name)};
  int64_t growth = 0;
  int64_t as_text = 0;
  int64_t as_tokens = 0;
  for (const std::string& text : texts) {
    const ChatReply reply =
        TRY(first_token(engine, {.messages = Json::Array(1, chat_message("user", text))}));
    if (!reply.prompt_tokens) return cannot_judge("the engine does not count a prompt's tokens");
    Findings ignored;
    growth = static_cast<int64_t>(std::min<uint64_t>(*reply.prompt_tokens, INT32_MAX)) - growth;
    as_text = std::ssize(TRY(tokenizer.encode(text, {false, false}, ignored))) - as_text;
    as_tokens = std::ssize(TRY(tokenizer.encode(text, {false, true}, ignored))) - as_tokens;
  }
  if (std::abs(growth - as_text) < std::abs(growth - as_tokens))
    return pass_if(true, name + " in a user's message stays text");
  if (growth != as_tokens) return cannot_judge("the engine's counts fit neither text nor tokens");
  Judgement judgement =
      ChatFault{"control-token-injected",
                fmt::format("{} in a user's message becomes the control token: the prompt "
                            "grows by {} tokens, and should by {}",
                            name, growth, as_text)}
          .judgement();
  // transformers does the same by default, so only plumb serve, which promises better, fails.
  if (engine.version == "plumbline") return judgement;
  judgement.verdict = Verdict::pass;
  judgement.findings.push_back(warning(
      Code::engine_mistake, "a user's text can hold control tokens",
      {{"cause", "control-token-injected"}}, "take their names out of text that you do not trust"));
  return judgement;
}

}  // namespace plumb
