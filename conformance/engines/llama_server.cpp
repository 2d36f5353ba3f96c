#include "conformance/engines/chat.h"
#include "hub/percent_encoding.h"

namespace plumb {
namespace {

Result<std::vector<TokenId>> tokens_of(const Endpoint& server, const Json& model,
                                       const std::string& text, bool with_bos) {
  const Json answer = TRY(server.post(
      "/tokenize", Json::Object{{"model", model}, {"content", text}, {"add_special", with_bos}}));
  return ids_in(answer["tokens"]);
}

class LlamaServer final : public Adapter {
 public:
  LlamaServer(std::unique_ptr<Endpoint> server, Json model)
      : server_(std::move(server)), model_(std::move(model)) {}

  Status connect(const Json& properties) {
    capabilities = {.takes_ids = true,
                    .has_top_logprobs = true,
                    .generates = true,
                    .tokenizes = true,
                    .counts_prompt = true,
                    .controls_cache = true,
                    .concurrent = true,
                    .takes_images = true,
                    .context = properties["default_generation_settings"]["n_ctx"].count()};
    version = properties["build_info"].text().value_or("");
    has_projector = properties["modalities"]["audio"].boolean() == true;
    plain_bias_ = TRY(plain_token_bias(*server_, model_));
    return {};
  }

  Result<Reply> complete(const Request& request) override {
    constexpr int best_tokens = 100;
    const Prompt& prompt = request.prompt;
    if (!prompt.png.empty()) return about_image(request);
    Json::Object body = {
        {"model", model_},
        {"prompt", prompt.ids.empty() ? Json(prompt.text) : Json::list(prompt.ids)},
        {"n_predict", request.steps},
        {"temperature", 0},
        {"top_k", 0},
        {"top_p", 1},
        {"min_p", 0},
        {"presence_penalty", 0},
        {"frequency_penalty", 0},
        {"cache_prompt", !request.fresh},
        {"return_tokens", true}};
    for (auto& field : neutral_llama_sampling()) body.push_back(std::move(field));
    if (request.wants_top_logprobs) {
      body.emplace_back("n_probs", best_tokens);
      body.insert(body.end(), plain_bias_.begin(), plain_bias_.end());
    }
    const Json answer = TRY(server_->post("/completion", body));
    if (!answer["content"].text()) return bad_reply("lacks its content", answer);
    Reply reply{
        .text = std::string(*answer["content"].text()),
        .prompt_tokens = answer["tokens_evaluated"].count(),
        .truncated = answer["truncated"].boolean() == true,
        .stopped = answer["stop_type"].text() == "eos" || answer["stopped_eos"].boolean() == true};
    reply.drafted = answer["timings"]["draft_n"].count().value_or(0);
    if (!answer["tokens"].items().empty()) reply.ids = TRY(ids_in(answer["tokens"]));
    const Json::Array& steps = answer["completion_probabilities"].items();
    if (!steps.empty()) reply.best = TRY(best_in(steps.front()));
    return reply;
  }

  Result<std::vector<TokenId>> tokenize(const std::string& text) override {
    return tokens_of(*server_, model_, text, true);
  }

  Result<ChatReply> chat(const ChatRequest& request) override {
    return openai_chat(*server_, request, chat_body());
  }

  Result<std::optional<std::string>> chat_prompt(const ChatRequest& request) override {
    return openai_chat_prompt(*server_, request, chat_body());
  }

 private:
  Json::Object chat_body() const {
    Json::Object body = neutral_llama_sampling();
    body.emplace_back("model", model_);
    return body;
  }

  Result<Reply> about_image(const Request& request) const {
    Json::Object body = chat_body();
    body.emplace_back("cache_prompt", !request.fresh);
    body.insert(body.end(), plain_bias_.begin(), plain_bias_.end());
    return chat_about_image(*server_, request.prompt, std::move(body));
  }

  std::unique_ptr<Endpoint> server_;
  Json model_;
  Json::Object plain_bias_;
};

}  // namespace

Result<Json::Object> plain_token_bias(const Endpoint& server, const Json& model) {
  const std::vector<TokenId> letter = TRY(tokens_of(server, model, "a", false));
  if (letter.empty()) return Json::Object();
  return Json::Object{{"logit_bias", Json::Object{{std::to_string(letter.back()), 1000}}}};
}

Json::Object neutral_llama_sampling() {
  return {{"repeat_penalty", 1},
          {"dry_multiplier", 0},
          {"xtc_probability", 0},
          {"typical_p", 1},
          {"mirostat", 0},
          {"dynatemp_range", 0},
          {"samplers", Json::Array{"temperature"}}};
}

Result<LlamaModel> describe_llama_model(const Endpoint& server, const Json& listed) {
  // Without the name, a router answers with made-up properties. A plain server ignores it.
  const std::string name(listed["id"].text().value_or(""));
  const Result<Json> properties = server.get("/props?model=" + percent_encoded(name));
  const auto state = listed["status"]["value"].text();  // Only a router has one.
  if (!properties.ok() && state == "unloaded" &&
      properties.finding().evidence["http_status"].count() == 400) {
    return failure(Code::wrong_model, "the router has not loaded the model, and will not by itself",
                   {{"model", name}},
                   "load it, or start llama-server without --no-models-autoload");
  }
  TRY(properties.status());
  if (!state) return LlamaModel{listed, *properties};
  // A router lists the sizes of a model only once it has loaded it.
  return LlamaModel{TRY(listed_model(server, {.model_name = name}, {})), *properties};
}

Result<std::unique_ptr<Adapter>> llama_server_at(std::unique_ptr<Endpoint> server,
                                                 const Setup& setup, const Served& served) {
  const Json listed = TRY(listed_model(*server, setup, served));
  const auto [model, properties] = TRY(describe_llama_model(*server, listed));
  ModelFacts facts = facts_in_meta(model["meta"]);
  facts.file = properties["model_path"].text().value_or("");
  TRY(check_same_model(served.facts, facts));
  auto adapter = std::make_unique<LlamaServer>(std::move(server), model["id"]);
  if (!facts.says_anything() && !setup.is_launched()) adapter->doubts.push_back(identity_unknown());
  TRY(adapter->connect(properties));
  return adapter;
}

Result<std::unique_ptr<Adapter>> open_llama_server(const Setup& setup, const Served& served) {
  ServerStart start{"/health"};
  if (!served.projector.empty() && !setup.mentions("{mmproj}"))
    start.variables = {"LLAMA_ARG_MMPROJ={mmproj}"};
  auto server = TRY(reach_server(setup, served, start));
  return llama_server_at(std::move(server), setup, served);
}

}  // namespace plumb
