#include <cmath>

#include "base/strings.h"
#include "conformance/engines/chat.h"

namespace plumb {
namespace {

// A form of request. Servers refuse or ignore what they do not know, so each form is tried once.
struct Manner {
  enum class Input : uint8_t { ids, text, chat } input;
  int best_tokens;
  bool asks_for_ids = false;  // vLLM's extension.
};
constexpr Manner manners[] = {{Manner::Input::ids, 20, true}, {Manner::Input::ids, 20},
                              {Manner::Input::ids, 5},        {Manner::Input::text, 20},
                              {Manner::Input::text, 5},       {Manner::Input::text, 0},
                              {Manner::Input::chat, 20},      {Manner::Input::chat, 0}};

// A field that is left out takes the server's default, which vLLM and SGLang read from the model's
// generation_config.json. The first three are OpenAI's own.
Json::Object neutral_sampling() {
  Json::Object fields = {{"top_p", 1},
                         {"presence_penalty", 0},
                         {"frequency_penalty", 0},
                         {"repetition_penalty", 1},
                         {"top_k", -1},
                         {"min_p", 0},
                         {"skip_special_tokens", true}};
  for (auto& field : neutral_llama_sampling()) fields.push_back(std::move(field));
  return fields;
}

// A server that is only busy must not make us drop a field.
bool refuses_request(const Status& status) {
  const uint64_t code =
      status.ok() ? 0 : status.finding().evidence["http_status"].count().value_or(0);
  return code == 400 || code == 422 || code == 500 || code == 501;
}

Result<std::vector<NamedToken>> best_in_either_shape(const Json& logprobs) {
  std::vector<NamedToken> best;
  if (!logprobs["content"].items().empty())
    best = TRY(best_in(logprobs["content"].items().front()));
  if (!logprobs["top_logprobs"].items().empty()) {
    for (const auto& [token, value] : logprobs["top_logprobs"].items().front().members()) {
      if (value.text()) return bad_reply("has a log-probability that is no number", value);
      best.push_back({std::nullopt, token, value.number().value_or(NAN)});
    }
  }
  constexpr std::string_view id_prefix = "token_id:";
  for (NamedToken& token : best) {
    const auto id = token.bytes.starts_with(id_prefix)
                        ? parse_count(token.bytes.substr(id_prefix.size()))
                        : std::nullopt;
    if (id) token.id = TRY(ids_in(Json::Array{*id})).front();
  }
  return best;
}

class OpenAi final : public Adapter {
 public:
  OpenAi(std::unique_ptr<Endpoint> server, Json model)
      : server_(std::move(server)), model_(std::move(model)) {}

  Status connect(bool is_llama_server) {
    if (is_llama_server) {
      if (const auto found = plain_token_bias(*server_, model_); found.ok()) plain_bias_ = *found;
    }
    Status refusal;
    for (const Manner& manner : manners) {
      manner_ = manner;
      sampling_ = neutral_sampling();
      Result<bool> works = try_manner();
      if (refuses_request(works.status())) {
        sampling_.clear();
        works = try_manner();
      }
      if (works.ok() && *works) return sampling_.empty() ? keep_accepted_sampling() : Status();
      if (!works.ok() && works.finding().evidence["http_status"].count().value_or(0) < 400)
        return works.status();
      if (refusal.ok() || (!works.ok() && works.finding().evidence["http_status"].count() != 404))
        refusal = works.status();
    }
    return refusal;
  }

  Result<ChatReply> chat(const ChatRequest& request) override {
    return openai_chat(*server_, request, chat_body());
  }

  Result<std::optional<std::string>> chat_prompt(const ChatRequest& request) override {
    return openai_chat_prompt(*server_, request, chat_body());
  }

  Result<Reply> complete(const Request& request) override {
    if (!request.prompt.png.empty()) return chat_about_image(*server_, request.prompt, chat_body());
    const bool chats = manner_.input == Manner::Input::chat;
    const Json answer =
        TRY(server_->post(chats ? "/v1/chat/completions" : "/v1/completions", body_for(request)));
    if (answer["choices"].items().empty()) return bad_reply("lacks a choice", answer);
    const Json& choice = answer["choices"].items().front();
    const auto text = (chats ? choice["message"]["content"] : choice["text"]).text();
    if (!text && !choice["message"].is_object()) return bad_reply("lacks its text", choice);
    Reply reply{.text = std::string(text.value_or("")),
                .prompt_tokens = answer["usage"]["prompt_tokens"].count(),
                .stopped = choice["finish_reason"].text() == "stop"};
    reply.drafted = answer["timings"]["draft_n"].count().value_or(
        answer["timings"]["draft"]["drafted"].count().value_or(0));
    if (choice["token_ids"].is_array()) reply.ids = TRY(ids_in(choice["token_ids"]));
    reply.best = TRY(best_in_either_shape(choice["logprobs"]));
    return reply;
  }

 private:
  Json body_for(const Request& request) const {
    const Prompt& prompt = request.prompt;
    Json::Object body = {{"model", model_}, {"max_tokens", request.steps}, {"temperature", 0}};
    body.insert(body.end(), sampling_.begin(), sampling_.end());
    const bool numbers = request.wants_top_logprobs && manner_.best_tokens != 0;
    if (request.wants_top_logprobs) body.insert(body.end(), plain_bias_.begin(), plain_bias_.end());
    if (manner_.input == Manner::Input::chat) {
      body.emplace_back(
          "messages", Json::Array{Json(Json::Object{{"role", "user"}, {"content", prompt.text}})});
      if (numbers)
        body.insert(body.end(), {{"logprobs", true}, {"top_logprobs", manner_.best_tokens}});
      return body;
    }
    const bool by_ids = manner_.input == Manner::Input::ids && !prompt.ids.empty();
    body.emplace_back("prompt", by_ids ? Json::list(prompt.ids) : Json(prompt.text));
    if (numbers) body.emplace_back("logprobs", manner_.best_tokens);
    if (manner_.asks_for_ids)
      body.insert(body.end(), {{"return_tokens_as_token_ids", true}, {"return_token_ids", true}});
    return body;
  }

  // A server's parsers may need to see the special tokens.
  Json::Object chat_body() const {
    Json::Object body = sampling_;
    std::erase_if(body, [](const auto& field) { return field.first == "skip_special_tokens"; });
    body.emplace_back("model", model_);
    return body;
  }

  static Request probe_with(TokenId letter) {
    return {{{letter / 2, letter / 3}, std::string(1, static_cast<char>(letter))}, 1, true};
  }

  // For a server that refuses some of the fields. It has no default for one that it does not know.
  Status keep_accepted_sampling() {
    for (auto& field : neutral_sampling()) {
      sampling_.push_back(std::move(field));
      const Status answered = complete(probe_with('a')).status();
      if (refuses_request(answered)) {
        sampling_.pop_back();
      } else {
        TRY(answered);
      }
    }
    return {};
  }

  Result<bool> try_manner() {
    capabilities = {.takes_ids = manner_.input == Manner::Input::ids,
                    .only_chats = manner_.input == Manner::Input::chat,
                    .generates = true,
                    .concurrent = true,
                    .takes_images = true};
    // Some give no log-probabilities with a token that is a partial character.
    for (TokenId letter = 'a'; letter <= 'd'; ++letter) {
      const Reply reply = TRY(complete(probe_with(letter)));
      // Far more tokens than were sent: it has applied a template, or read the ids as text.
      if (!capabilities.only_chats && reply.prompt_tokens > 3) return false;
      capabilities.counts_prompt = reply.prompt_tokens > 0;
      capabilities.has_top_logprobs = !reply.best.empty();
      if (capabilities.has_top_logprobs) break;
    }
    return true;
  }

  std::unique_ptr<Endpoint> server_;
  Json model_;
  Manner manner_{};
  Json::Object sampling_;
  Json::Object plain_bias_;
};

// OpenAI's listing has no field for it, so servers have added their own.
std::optional<uint64_t> context_of(const Endpoint& server, const Json& model,
                                   bool is_llama_server) {
  for (const Json* stated : {&model["max_model_len"], &model["meta"]["n_ctx"],
                             &model["context_length"], &model["context_window"]}) {
    if (stated->count() > 0) return stated->count();
  }
  if (!is_llama_server) return std::nullopt;
  const Result<LlamaModel> described = describe_llama_model(server, model);
  if (!described.ok()) return std::nullopt;
  return described->properties["default_generation_settings"]["n_ctx"].count();
}

}  // namespace

Result<std::unique_ptr<Adapter>> openai_at(std::unique_ptr<Endpoint> server, const Setup& setup,
                                           const Served& served) {
  Json model = TRY(listed_model(*server, setup, served));
  const bool is_llama_server = model["owned_by"].text() == "llamacpp";
  if (is_llama_server && model["status"].is_object())  // Its router.
    model = TRY(describe_llama_model(*server, model)).listed;
  const ModelFacts facts = facts_in_meta(model["meta"]);
  TRY(check_same_model(served.facts, facts));
  const std::optional<uint64_t> context = context_of(*server, model, is_llama_server);
  auto adapter = std::make_unique<OpenAi>(std::move(server), model["id"]);
  if (!facts.says_anything() && !setup.is_launched()) adapter->doubts.push_back(identity_unknown());
  TRY(adapter->connect(is_llama_server));
  Capabilities& capabilities = adapter->capabilities;
  adapter->version = model["owned_by"].text().value_or("");
  capabilities.same_bits = adapter->version == "plumbline";
  capabilities.context = context;
  return adapter;
}

Result<std::unique_ptr<Adapter>> open_openai(const Setup& setup, const Served& served) {
  auto server = TRY(reach_server(setup, served, {"/v1/models"}));
  return openai_at(std::move(server), setup, served);
}

}  // namespace plumb
