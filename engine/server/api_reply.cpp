#include "server/api_reply.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/json_text.h"
#include "base/utf8.h"
#include "transport/frame.h"

namespace plumb::server {
namespace {

constexpr double no_logprob = 1;  // Sentinel: a prompt's first token has no logprob.

bool is_whole_text(std::string_view bytes) {
  Utf8Stream characters;
  return characters.push(bytes) == bytes;
}

uint64_t characters_in(std::string_view bytes) {
  return std::ranges::count_if(bytes, [](unsigned char byte) { return (byte & 0xC0) != 0x80; });
}

Json bytes_as_numbers(std::string_view bytes) {
  return Json::list(std::span(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()));
}

void add_costs(const Costs& more, Costs& sum) {
  sum.generated_tokens += more.generated_tokens;
  sum.reused_tokens += more.reused_tokens;
  sum.queue_ms = std::max(sum.queue_ms, more.queue_ms);
  // Choices run in the same batches, so report the times of the slowest.
  const auto ms_of = [](const Costs& costs) {
    return costs.prompt.total_ms + costs.generation.total_ms;
  };
  if (ms_of(more) >= ms_of(sum)) {
    sum.prompt = more.prompt;
    sum.generation = more.generation;
    sum.draft.ms = more.draft.ms;
  }
  sum.draft.drafted += more.draft.drafted;
  sum.draft.accepted += more.draft.accepted;
}

}  // namespace

ApiReply::ApiReply(const ApiRequest& request, const ServedModel& served, uint64_t id,
                   int64_t created)
    : request_(request),
      served_(served),
      id_(id),
      created_(created),
      choices_(request.choices()),
      unfinished_(request.choices()),
      warnings_(request.warnings) {}

// JSON cannot hold a partial UTF-8 character, so such a token is escaped as OpenAI does.
std::string ApiReply::name_of(TokenId id, std::string_view bytes) const {
  if (request_.names_by_ids) return fmt::format("token_id:{}", id);
  if (bytes.empty()) return served_.tokenizer->piece(id, true);
  if (is_whole_text(bytes)) return std::string(bytes);
  std::string name = "bytes:";
  for (const char byte : bytes) name += fmt::format("\\x{:02x}", static_cast<uint8_t>(byte));
  return name;
}

Json ApiReply::chat_logprobs(const ReplyChunk& piece) const {
  const auto entry = [&](TokenId id, std::string_view bytes, double logprob) {
    return Json::Object{
        {"token", name_of(id, bytes)}, {"logprob", logprob}, {"bytes", bytes_as_numbers(bytes)}};
  };
  Json::Array content;
  for (const OutputToken& token : piece.tokens) {
    if (token.ends_reply) continue;
    Json::Array best;
    best.reserve(token.logprobs.best.size());
    for (const auto& [id, logprob] : token.logprobs.best) {
      best.emplace_back(
          entry(id, id == token.id ? token.bytes : served_.tokenizer->piece(id, false), logprob));
    }
    Json::Object own = entry(token.id, token.bytes, token.logprobs.logprob);
    own.emplace_back("top_logprobs", std::move(best));
    content.emplace_back(std::move(own));
  }
  return Json::Object{{"content", std::move(content)}, {"refusal", Json()}};
}

Json ApiReply::completion_logprobs(const ReplyChunk& piece, uint64_t characters) const {
  Json::Array names;
  Json::Array logprobs;
  Json::Array best;
  Json::Array offsets;
  for (const OutputToken& token : piece.tokens) {
    Json::Object others;
    std::vector<RankedToken> listed = token.logprobs.best;
    listed.push_back({token.id, token.logprobs.logprob});  // OpenAI always lists the sampled token.
    for (const auto& [id, logprob] : listed) {
      std::string name =
          name_of(id, id == token.id ? token.bytes : served_.tokenizer->piece(id, false));
      // Two tokens may have one text, and a key may come only once.
      if (std::ranges::count(others, name, &Json::Object::value_type::first) == 0) {
        others.emplace_back(std::move(name), logprob);
      }
    }
    const bool is_scored = token.logprobs.logprob != no_logprob;
    names.emplace_back(name_of(token.id, token.bytes));
    logprobs.push_back(is_scored ? Json(token.logprobs.logprob) : Json());
    best.push_back(is_scored ? Json(std::move(others)) : Json());
    offsets.emplace_back(characters);
    characters += characters_in(token.bytes);
  }
  return Json::Object{{"tokens", std::move(names)},
                      {"token_logprobs", std::move(logprobs)},
                      {"top_logprobs", std::move(best)},
                      {"text_offset", std::move(offsets)}};
}

Json ApiReply::message_in(const ReplyChunk& piece) const {
  Json::Object message;
  if (!request_.streams || !choices_[piece.choice].begun) message.emplace_back("role", "assistant");
  const bool only_calls = !request_.streams && piece.text.empty() && !piece.calls.empty();
  message.emplace_back("content", only_calls ? Json() : piece.text);
  if (!piece.reasoning.empty()) message.emplace_back("reasoning_content", piece.reasoning);
  Json::Array calls;
  for (const ToolCall& call : piece.calls) {
    Json::Object shown = {
        {"id", call.id},
        {"type", "function"},
        {"function", Json::Object{{"name", call.name}, {"arguments", call.arguments}}}};
    if (request_.streams)
      shown.emplace(shown.begin(), "index", choices_[piece.choice].streamed_calls + calls.size());
    calls.emplace_back(std::move(shown));
  }
  if (!calls.empty()) message.emplace_back("tool_calls", std::move(calls));
  return message;
}

Json ApiReply::choice_in(const ReplyChunk& piece, uint64_t characters) const {
  const bool chats = request_.route == Route::chat;
  Json::Object choice = {{"index", piece.choice}};
  if (!chats) {
    choice.emplace_back("text", piece.text);
  } else {
    choice.emplace_back(request_.streams ? "delta" : "message", message_in(piece));
  }
  Json logprobs;
  if (request_.job.alternatives) {
    logprobs = chats ? chat_logprobs(piece) : completion_logprobs(piece, characters);
  }
  choice.emplace_back("logprobs", std::move(logprobs));
  choice.emplace_back("finish_reason", piece.finish_reason.empty() ? Json() : piece.finish_reason);
  if (request_.lists_ids) {
    Json::Array ids;
    ids.reserve(piece.tokens.size());
    for (const OutputToken& token : piece.tokens) ids.emplace_back(token.id);
    choice.emplace_back("token_ids", std::move(ids));
  }
  return choice;
}

void ApiReply::put_prompt_before(ReplyChunk& piece) const {
  const std::vector<TokenId>& prompt = request_.prompts[piece.choice / request_.choices_each];
  const Tokenizer& tokenizer = *served_.tokenizer;
  const Vocabulary& vocabulary = tokenizer.vocabulary();
  const size_t first_shown = vocabulary.add_bos && prompt.front() == vocabulary.bos ? 1 : 0;
  std::vector<OutputToken> tokens(prompt.size());
  Utf8Stream characters;
  std::string text;
  for (size_t i = 0; i < prompt.size(); ++i) {
    tokens[i] = {prompt[i], "", {no_logprob}};
    if (i == first_shown)
      tokens[i].bytes = tokenizer.decode({&prompt[i], 1}, {.remove_bos = false});
    if (i > first_shown) tokens[i].bytes = tokenizer.piece(prompt[i], true);
    if (i != 0 && i <= piece.prompt_logprobs.size())
      tokens[i].logprobs = std::move(piece.prompt_logprobs[i - 1]);
    text += characters.push(tokens[i].bytes);
  }
  piece.tokens.insert(piece.tokens.begin(), tokens.begin(), tokens.end());
  piece.text.insert(0, text + characters.finish());
}

std::string ApiReply::add(ReplyChunk piece) {
  Choice& choice = choices_[piece.choice];
  if (request_.echoes && !choice.begun) put_prompt_before(piece);
  std::ranges::move(piece.warnings, std::back_inserter(warnings_));
  if (!piece.finish_reason.empty()) {
    --unfinished_;
    if (piece.choice % request_.choices_each != 0) piece.costs.reused_tokens = 0;  // Counted once.
    add_costs(piece.costs, costs_);
  }
  std::string events;
  if (request_.streams) {
    Json shown = choice_in(piece, choice.characters);
    events = is_complete() ? closing_events(std::move(shown))
                           : event_of(envelope(Json::Array{std::move(shown)}));
    for (const OutputToken& token : piece.tokens) choice.characters += characters_in(token.bytes);
    choice.streamed_calls += piece.calls.size();
  } else {
    choice.whole.choice = piece.choice;
    choice.whole.text += piece.text;
    choice.whole.reasoning += piece.reasoning;
    std::ranges::move(piece.calls, std::back_inserter(choice.whole.calls));
    std::ranges::move(piece.tokens, std::back_inserter(choice.whole.tokens));
    choice.whole.finish_reason = piece.finish_reason;
  }
  choice.begun = true;
  return events;
}

std::string ApiReply::closing_events(Json last_choice) const {
  Json::Array choices;
  choices.push_back(std::move(last_choice));
  std::string events =
      event_of(envelope(std::move(choices), with_findings({{"timings", timings()}})));
  if (request_.streams_usage) {
    events += event_of(envelope({}, {{"usage", usage()}, {"timings", timings()}}));
  }
  return events + event_of("[DONE]");
}

std::string ApiReply::document() const {
  Json::Array all;
  all.reserve(choices_.size());
  for (const Choice& choice : choices_) all.push_back(choice_in(choice.whole, 0));
  return envelope(std::move(all), with_findings({{"usage", usage()}, {"timings", timings()}}));
}

std::string ApiReply::envelope(Json::Array choices, Json::Object more) const {
  const bool chats = request_.route == Route::chat;
  const char* chat_kind = request_.streams ? "chat.completion.chunk" : "chat.completion";
  Json::Object fields = {{"id", fmt::format("{}-{:016x}", chats ? "chatcmpl" : "cmpl", id_)},
                         {"object", chats ? chat_kind : "text_completion"},
                         {"created", created_},
                         {"model", served_.name},
                         {"system_fingerprint", build_name()},
                         {"seed", request_.job.sampling.seed}};
  fields.emplace_back("choices", std::move(choices));
  std::ranges::move(more, std::back_inserter(fields));
  return to_json_text(std::move(fields));
}

Json ApiReply::usage() const {
  uint64_t prompt_tokens = 0;
  for (const std::vector<TokenId>& prompt : request_.prompts) prompt_tokens += prompt.size();
  return Json::Object{
      {"prompt_tokens", prompt_tokens},
      {"completion_tokens", costs_.generated_tokens},
      {"total_tokens", prompt_tokens + costs_.generated_tokens},
      {"prompt_tokens_details", Json::Object{{"cached_tokens", costs_.reused_tokens}}}};
}

Json ApiReply::timings() const {
  Timing both = costs_.prompt;
  both.add(costs_.generation);
  Json::Object fields = to_json(both);
  fields.insert(fields.end(), {{"queue_ms", costs_.queue_ms},
                               {"prompt_ms", costs_.prompt.total_ms},
                               {"generation_ms", costs_.generation.total_ms + costs_.draft.ms}});
  if (costs_.draft.drafted != 0) fields.emplace_back("draft", to_json(costs_.draft));
  return fields;
}

Json::Object ApiReply::with_findings(Json::Object fields) const {
  if (warnings_.empty()) return fields;
  Json::Array all(warnings_.size());
  std::ranges::transform(warnings_, all.begin(), [](const Finding& each) { return to_json(each); });
  fields.emplace_back("findings", std::move(all));
  return fields;
}

std::string ApiReply::summary() const {
  const Json times = timings();
  return fmt::format(
      "prompt {} ({} cached), reply {}; eval {:.0f} ms, sync {:.0f} ms, queue {:.0f} ms",
      usage()["prompt_tokens"].count().value_or(0), costs_.reused_tokens, costs_.generated_tokens,
      times["eval_ms"].number().value_or(0), times["sync_ms"].number().value_or(0),
      costs_.queue_ms);
}

std::string event_of(std::string_view data) { return fmt::format("data: {}\n\n", data); }

int http_status_of(const Finding& finding) {
  switch (finding.code) {
    case Code::bad_request:
      return static_cast<int>(finding.evidence["http_status"].count().value_or(400));
    case Code::bad_chat_template:
    case Code::context_overflow:
    case Code::conversation_refused:
    case Code::limit_exceeded:
    case Code::token_out_of_range: return 400;
    case Code::bad_api_key: return 401;
    case Code::server_busy: return 429;
    case Code::server_unavailable: return 503;
    default: return 500;
  }
}

std::string error_document(const Finding& finding) {
  const int status = http_status_of(finding);
  const char* clients = status == 429 ? "rate_limit_error" : "invalid_request_error";
  std::string code = code_name(finding.code);
  // Clients act on these two of OpenAI's codes.
  if (finding.code == Code::context_overflow) code = "context_length_exceeded";
  if (finding.code == Code::bad_api_key) code = "invalid_api_key";
  const Json::Object error = {{"message", finding.message},
                              {"type", status >= 500 ? "server_error" : clients},
                              {"param", finding.evidence["param"]},
                              {"code", code},
                              {"finding", to_json(finding)}};
  return to_json_text(Json::Object{{"error", error}});
}

Json model_document(const ServedModel& served, int64_t created) {
  Json::Object meta = served.facts;
  meta.insert(meta.end(), {{"n_vocab", served.vocabulary}, {"n_ctx", served.context}});
  return Json::Object{{"id", served.name},
                      {"object", "model"},
                      {"created", created},
                      {"owned_by", "plumbline"},
                      {"max_model_len", served.context},
                      {"meta", meta}};
}

}  // namespace plumb::server
