// The protocol of docs/engines.md: a line of JSON for each request, and one for each reply.
#include <algorithm>
#include <cmath>

#include "base/base64.h"
#include "base/json_text.h"
#include "conformance/engines/launched.h"
#include "conformance/engines/programs.h"
#include "conformance/replay/reference.h"
#include "platform/process.h"

namespace plumb {
namespace {

constexpr uint64_t protocol_version = 1;

class CommandEngine final : public Adapter {
 public:
  CommandEngine(std::unique_ptr<Service> process, double seconds, ModelFacts facts, Setup setup)
      : process_(std::move(process)),
        seconds_(seconds),
        facts_(std::move(facts)),
        setup_(std::move(setup)) {}

  Status connect() {
    const Json hello = TRY(hear(seconds_, true));
    if (hello["protocol"].count() != protocol_version)
      return bad_reply("does not start with protocol 1", hello);
    const auto offers = [&](std::string_view op) {
      return std::ranges::any_of(hello["ops"].items(),
                                 [&](const Json& each) { return each.text() == op; });
    };
    own_generation_ = offers("generate");
    capabilities = {.takes_ids = true,
                    .has_top_logprobs = offers("logits"),
                    .generates = own_generation_ || offers("logits"),
                    .tokenizes = offers("tokenize"),
                    .controls_cache = true,
                    .takes_images = offers("image_logits"),
                    .same_bits = hello["same_bits"].boolean() == true,
                    .context = hello["context"].count()};
    if (const auto stated = Arithmetic::named(hello["arithmetic"].text().value_or("")))
      capabilities.floats = stated->floats;
    if (!capabilities.generates && !capabilities.tokenizes)
      return bad_reply("offers no operation", hello);
    version = hello["name"].text().value_or("");
    return {};
  }

  Result<Reply> complete(const Request& request) override {
    if (!request.prompt.png.empty()) {
      return reply_of_logits(TRY(ask({{"op", "image_logits"},
                                      {"png", to_base64(request.prompt.png)},
                                      {"text", request.prompt.text},
                                      {"fresh", request.fresh}})));
    }
    if (request.prompt.ids.empty())
      return note(Code::unsupported_feature, "this engine takes only ids, and there are none");
    if (capabilities.has_top_logprobs && request.wants_top_logprobs)
      return best_after(request.prompt.ids, request.fresh);
    if (!own_generation_) return generate_from_logits(request);
    const Json answer = TRY(ask({{"op", "generate"},
                                 {"ids", Json::list(request.prompt.ids)},
                                 {"steps", request.steps},
                                 {"fresh", request.fresh}}));
    Reply reply{.stopped = answer["stopped"].boolean() == true};
    reply.drafted = answer["drafted"].count().value_or(0);
    reply.ids = TRY(ids_in(answer["ids"]));
    return reply;
  }

  Result<std::vector<TokenId>> tokenize(const std::string& text) override {
    const Json answer = TRY(ask({{"op", "tokenize"}, {"text", text}}));
    return ids_in(answer["ids"]);
  }

  bool knows_stop_tokens() const override { return own_generation_; }

 private:
  Result<Reply> best_after(std::span<const TokenId> ids, bool fresh) {
    return reply_of_logits(
        TRY(ask({{"op", "logits"}, {"ids", Json::list(ids)}, {"fresh", fresh}}, ids.size())));
  }

  Result<Reply> reply_of_logits(const Json& answer) const {
    std::vector<float> logits;
    for (const Json& item : answer["logits"].items())
      logits.push_back(static_cast<float>(item.number().value_or(NAN)));
    if (logits.empty() || !facts_.allows_vocabulary(logits.size())) {
      Finding finding = bad_reply("does not have a logit for each token of the vocabulary");
      finding.evidence = Json::Object{{"logits", logits.size()}, {"vocabulary", facts_.vocabulary}};
      return finding;
    }
    Reply reply;
    reply.cached_tokens = answer["cached"].count();
    for (const float value : log_softmax(logits)) {
      reply.best.push_back({static_cast<TokenId>(reply.best.size()), "", value});
    }
    return reply;
  }

  Result<Reply> generate_from_logits(const Request& request) {
    std::vector<TokenId> ids = request.prompt.ids;
    for (uint64_t step = 0; step < request.steps; ++step) {
      const Reply next = TRY(best_after(ids, request.fresh && step == 0));
      ids.push_back(
          std::ranges::max_element(next.best, {}, &NamedToken::log_probability)->id.value_or(0));
    }
    return Reply{.ids = std::vector(ids.end() - static_cast<ptrdiff_t>(request.steps), ids.end())};
  }

  Result<Json> ask(Json::Object request, uint64_t tokens = 0) {
    if (!process_->say(to_json_text(std::move(request)) + "\n", seconds_))
      return silence(seconds_, false);
    return hear(seconds_ * setup_.patience_for(tokens), false);
  }

  Result<Json> hear(double seconds, bool loading) {
    const std::optional<std::string> line = process_->hear(seconds);
    if (!line) return silence(seconds, loading);
    Result<Json> answer = read_json(*memory_source("reply", *line));
    if (!answer.ok()) return bad_reply("is not one line of JSON", *line);
    if (const auto reason = (*answer)["error"].text()) return engine_refused(*reason);
    if (!(*answer)["error"].is_null()) return engine_refused(to_json_text((*answer)["error"]));
    return answer;
  }

  Status silence(double seconds, bool loading) {
    TRY(check_interrupt());
    if (const auto ending = process_->ending(1))
      return engine_ended(*ending, process_->log(), loading);
    return engine_hung(seconds, process_->log());
  }

  std::unique_ptr<Service> process_;
  double seconds_;
  ModelFacts facts_;
  Setup setup_;
  bool own_generation_ = false;
};

}  // namespace

Result<std::unique_ptr<Adapter>> command_engine(std::unique_ptr<Service> process, double seconds,
                                                const ModelFacts& facts, const Setup& setup) {
  auto adapter = std::make_unique<CommandEngine>(std::move(process), seconds, facts, setup);
  TRY(adapter->connect());
  return adapter;
}

Result<std::unique_ptr<Adapter>> open_command(const Setup& setup, const Served& served) {
  std::vector<std::string> words = setup.words_for(served);
  if (!setup.mentions("{model}")) words.push_back(served.path);
  auto process = TRY(launch_engine(words, true));
  return command_engine(std::move(process), setup.seconds_for(served), served.facts, setup);
}

}  // namespace plumb
