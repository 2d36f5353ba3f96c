#include "conformance/engines/tests/mock_engines.h"

#include <algorithm>
#include <numeric>

#include "base/json_text.h"
#include "chat/chat_template.h"
#include "conformance/replay/reference.h"
#include "conformance/test_support/expect.h"
#include "load/check.h"
#include "load/open_model.h"
#include "platform/cache_files.h"

namespace plumb {
namespace {

using Object = Json::Object;

MockReply replying(Object body, int status = 200) {
  return {.status = status, .body = to_json_text(std::move(body))};
}

MockReply refusing(const char* reason, int status = 400) {
  return replying({{"error", Object{{"message", reason}}}}, status);
}

MockReply too_long() { return refusing("the prompt exceeds the context"); }

Json list_of_one(Object item) { return Json::Array(1, std::move(item)); }

std::vector<TokenId> likeliest(const std::vector<float>& row, uint64_t count) {
  std::vector<TokenId> ids(row.size());
  std::iota(ids.begin(), ids.end(), 0);
  TokenId* first = ids.data();
  std::partial_sort(first, first + count, first + ids.size(),
                    [values = row.data()](TokenId a, TokenId b) { return values[a] > values[b]; });
  ids.resize(count);
  return ids;
}

}  // namespace

MockEngine::MockEngine(const std::string& path, MockKind mock_kind, Quirks quirks)
    : path_(path), mock_kind_(mock_kind), quirks_(std::move(quirks)) {
  Findings ignored;
  const auto files = must(open_model(path));
  model_ = must(checked_model(*files, ignored));
  facts_ = must(facts_of(*files, &model_));
  if (files->has_vocabulary()) tokenizer_ = must(open_tokenizer(*files, ignored));
  replay_ = must(Replay::load(
      model_, {.threads = 1, .precision = Precision::exact, .cache_type = CacheType::f32},
      2 * context, ignore_progress));
}

const std::vector<float>& MockEngine::log_probabilities(const std::vector<TokenId>& ids) {
  std::vector<float>& row = rows_[ids];
  if (!row.empty()) return row;
  const uint64_t last[] = {ids.size() - 1};
  must(replay_->run(ids, last, [&](uint64_t, std::span<const float> logits) -> Status {
    row.assign(logits.begin(), logits.end());
    return {};
  }));
  for (float& logit : row) logit *= quirks_.logit_scale;
  if (quirks_.writes_hashes) row['#'] = 50;
  row = log_softmax(row);
  return row;
}

std::vector<TokenId> MockEngine::ids_of(const Json& prompt, bool with_bos) const {
  Findings ignored;
  std::vector<TokenId> ids;
  if (const auto text = prompt.text()) {
    ids = must(tokenizer_->encode(*text, {.add_bos = with_bos}, ignored));
    if (with_bos && quirks_.doubles_bos) ids.insert(ids.begin(), TokenId{ids.front()});
    if (quirks_.drops_spaces) std::erase(ids, TokenId{' '});
  }
  ids.reserve(ids.size() + prompt.items().size());
  for (const Json& id : prompt.items()) ids.push_back(static_cast<TokenId>(id.count().value()));
  return ids;
}

std::optional<MockEngine::Completion> MockEngine::complete(std::vector<TokenId> ids,
                                                           const Json& steps) {
  if (ids.size() > context && !quirks_.cuts_silently) return std::nullopt;
  if (ids.size() > context) ids.resize(context / 2);
  Completion done{.prompt_tokens = ids.size(), .first_row = log_probabilities(ids)};
  while (done.ids.size() < steps.count().value() && !done.stopped) {
    const bool is_wrong_guess =
        quirks_.draft == Quirks::Draft::accepts_wrongly && done.ids.size() == 4;
    ids.push_back(likeliest(log_probabilities(ids), is_wrong_guess ? 200 : 1).back());
    done.ids.push_back(ids.back());
    done.text += tokenizer_->piece(ids.back(), false);
    done.stopped = !quirks_.ignores_stop && ids.back() == tokenizer_->vocabulary().eos;
  }
  return done;
}

Json MockEngine::best_entries(const Completion& done, uint64_t count, bool with_ids) const {
  if (count == 0) return {};
  Json::Array best;
  best.reserve(count);
  for (const TokenId id : likeliest(done.first_row, count)) {
    const std::string piece = tokenizer_->piece(id, true);
    best.emplace_back(
        Object{{"id", with_ids ? Json(id) : Json()},
               {"token", piece},
               {"bytes", Json::list(std::vector<uint8_t>(piece.begin(), piece.end()))},
               {"logprob", double{done.first_row[id]}}});
  }
  return list_of_one({{"top_logprobs", best}});
}

Json MockEngine::best_map(const Completion& done, uint64_t count, bool by_id) const {
  Object best;
  best.reserve(count);
  for (const TokenId id : likeliest(done.first_row, count)) {
    best.emplace_back(by_id ? "token_id:" + std::to_string(id) : tokenizer_->piece(id, true),
                      double{done.first_row[id]});
  }
  return list_of_one(best);
}

Json MockEngine::listing() const {
  if (mock_kind_ != MockKind::llama_server)
    return list_of_one({{"id", "mock"}, {"max_model_len", context}});
  return list_of_one({{"id", "mock"},
                      {"meta", Object{{"n_vocab", facts_.vocabulary},
                                      {"n_embd", facts_.width},
                                      {"n_params", facts_.parameters},
                                      {"size", facts_.tensor_bytes}}}});
}

MockReply MockEngine::as_llama_server(const std::string& path, const Json& body) {
  if (path == "/health") return replying({{"status", "ok"}});
  if (path == "/props") {
    return replying({{"build_info", "b1-mock"},
                     {"model_path", path_},
                     {"default_generation_settings", Object{{"n_ctx", context}}}});
  }
  if (path == "/tokenize")
    return replying(
        {{"tokens", Json::list(ids_of(body["content"], body["add_special"].boolean() == true))}});
  if (path != "/completion") return refusing("no such route", 404);
  std::vector<TokenId> ids = ids_of(body["prompt"]);
  holds_rejected_guess_ &= body["cache_prompt"].boolean() == true;
  if (holds_rejected_guess_) std::fill_n(ids.end() - 12, 4, 7);
  const auto done = complete(ids, body["n_predict"]);
  const bool drafts = quirks_.draft != Quirks::Draft::none && body["n_predict"].count() > 1;
  holds_rejected_guess_ |= drafts && quirks_.draft == Quirks::Draft::keeps_rejected;
  if (!done) return too_long();
  return replying({{"content", done->text},
                   {"tokens", Json::list(done->ids)},
                   {"tokens_evaluated", done->prompt_tokens},
                   {"truncated", false},
                   {"timings", Object{{"draft_n", drafts ? 8 : 0}}},
                   {"stop_type", done->stopped ? "eos" : "limit"},
                   {"completion_probabilities",
                    best_entries(*done, body["n_probs"].count().value_or(0), true)}});
}

MockReply MockEngine::as_ollama(const std::string& path, const Json& body) {
  if (path == "/api/version") return replying({{"version", "0.1-mock"}});
  if (path == "/api/tags" || path == "/api/ps") {
    return replying({{"models", list_of_one({{"name", "mock:latest"},
                                             {"size", regular_file_size(path_).value()},
                                             {"context_length", context}})}});
  }
  if (path == "/api/show") {
    return replying({{"modelfile", "FROM " + path_ + "\n"},
                     {"model_info", Object{{"general.architecture", facts_.architecture},
                                           {"general.parameter_count", facts_.parameters}}}});
  }
  if (path != "/api/generate") return refusing("no such route", 404);
  const uint64_t count = body["top_logprobs"].count().value_or(0);
  if (count > 20 || !body["prompt"].text() || body["raw"].boolean() != true ||
      body["stream"].boolean() != false)
    return refusing("not what this pose takes");
  const auto done = complete(ids_of(body["prompt"]), body["options"]["num_predict"]);
  if (!done) return replying({{"error", "the input length exceeds the context length"}}, 400);
  return replying({{"response", done->text},
                   {"prompt_eval_count", done->prompt_tokens},
                   {"done_reason", done->stopped ? "stop" : "length"},
                   {"logprobs", best_entries(*done, count, false)}});
}

MockReply MockEngine::as_completions(const Json& body) {
  const uint64_t count = body["logprobs"].count().value_or(0);
  const bool by_id = body["return_token_ids"].boolean() == true;
  if (mock_kind_ == MockKind::legacy_shape && (count > 5 || by_id))
    return refusing("unknown or bad field");
  if (mock_kind_ == MockKind::text_only && !body["prompt"].text())
    return refusing("prompt must be a string");
  const auto done = complete(ids_of(body["prompt"]), body["max_tokens"]);
  if (!done) return too_long();
  Object choice = {{"text", done->text}, {"finish_reason", done->stopped ? "stop" : "length"}};
  if (mock_kind_ == MockKind::text_only) return replying({{"choices", list_of_one(choice)}});
  if (mock_kind_ == MockKind::vllm && by_id)
    choice.emplace_back("token_ids", Json::list(done->ids));
  choice.emplace_back("logprobs", mock_kind_ == MockKind::chat_shape
                                      ? Object{{"content", best_entries(*done, count, true)}}
                                      : Object{{"top_logprobs", best_map(*done, count, by_id)}});
  return replying({{"choices", list_of_one(choice)},
                   {"usage", Object{{"prompt_tokens", done->prompt_tokens}}}});
}

MockReply MockEngine::as_chat(const Json& body) {
  Findings ignored;
  const ChatTemplate chat =
      must(ChatTemplate::parse(tokenizer_->vocabulary().chat_template, path_));
  const auto done = complete(
      must(encode_conversation(chat, {.messages = body["messages"].items()}, *tokenizer_, ignored)),
      body["max_tokens"]);
  if (!done) return too_long();
  const Object choice = {{"message", Object{{"content", done->text}}},
                         {"finish_reason", done->stopped ? "stop" : "length"}};
  return replying({{"choices", list_of_one(choice)},
                   {"usage", Object{{"prompt_tokens", done->prompt_tokens}}}});
}

MockReply MockEngine::reply(const MockRequest& request) {
  if (!quirks_.key.empty() && request.header("authorization") != "Bearer " + quirks_.key)
    return refusing("invalid key", 401);
  const Json body = request.method == "POST" ? must(parse_json(request.body, "request")) : Json();
  if (mock_kind_ == MockKind::ollama) return as_ollama(request.path, body);
  if (request.path == "/v1/models") return replying({{"data", listing()}});
  if (mock_kind_ == MockKind::llama_server) return as_llama_server(request.path, body);
  if (mock_kind_ != MockKind::chat_only && request.path == "/v1/completions")
    return as_completions(body);
  if (mock_kind_ == MockKind::chat_only && request.path == "/v1/chat/completions")
    return as_chat(body);
  return refusing("no such route", 404);
}

Json MockEngine::command_reply(const Json& request) {
  if (request["op"].text() == "tokenize")
    return Object{{"ids", Json::list(ids_of(request["text"]))}};
  const auto done = complete(ids_of(request["ids"]), 0);
  if (!done) return Object{{"error", "the prompt exceeds the context"}};
  return Object{
      {"logits", Json::list(std::vector<double>(done->first_row.begin(), done->first_row.end()))}};
}

}  // namespace plumb
