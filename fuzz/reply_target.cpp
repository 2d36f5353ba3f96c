#include "fuzz/reply_target.h"

#include <algorithm>
#include <cmath>

#include "base/limits.h"
#include "base/strings.h"
#include "conformance/cases/chat/reply_faults.h"
#include "conformance/cases/harness.h"
#include "conformance/engines/chat.h"
#include "conformance/engines/endpoint.h"
#include "conformance/engines/programs.h"
#include "fuzz/promises.h"

namespace plumb::fuzz {
namespace {

using Answers = std::span<const VirtualFile>;

constexpr uint64_t replying_vocabulary = 4;

// The last answer is given again and again.
class ScriptedEndpoint final : public Endpoint {
 public:
  explicit ScriptedEndpoint(Answers answers) : answers_(answers) {}

  Result<Answer> exchange(std::string_view /*path*/, const std::string* /*body*/) const override {
    const VirtualFile& next = answers_[std::min(asked_++, answers_.size() - 1)];
    return Answer{static_cast<int>(parse_count(next.name).value_or(200) % 1000), next.bytes};
  }

 private:
  Answers answers_;
  mutable size_t asked_ = 0;
};

// After its answers it ends, with the last as its log and that one's name as the ending.
class ScriptedService final : public Service {
 public:
  explicit ScriptedService(Answers answers) : answers_(answers) {}

  std::optional<std::string> ending(double /*seconds*/) override { return answers_.back().name; }
  std::string log() const override { return answers_.back().bytes; }
  bool say(std::string_view /*text*/, double /*seconds*/) override { return true; }
  std::optional<std::string> hear(double /*seconds*/) override {
    if (heard_ == answers_.size()) return std::nullopt;
    return answers_[heard_++].bytes;
  }

 private:
  Answers answers_;
  size_t heard_ = 0;
};

Result<std::unique_ptr<Adapter>> scripted_adapter(std::string_view kind, Answers answers) {
  // With no path, no file that a reply names is opened.
  const Served served{.facts = {.vocabulary = replying_vocabulary}};
  if (kind == "command")
    return command_engine(std::make_unique<ScriptedService>(answers), 1, served.facts);
  auto server = std::make_unique<ScriptedEndpoint>(answers);
  if (kind == "llama-server") return llama_server_at(std::move(server), {}, served);
  if (kind == "ollama") return ollama_at(std::move(server), {}, served);
  return openai_at(std::move(server), {}, served);
}

void check_replied_ids(std::span<const TokenId> ids) {
  promise(check_token_ids(ids, limits::vocabulary).ok(), "an engine's ids are in range");
}

void judge_reply(const Reply& reply) {
  if (reply.ids) check_replied_ids(*reply.ids);
  Harness harness({cannot_judge("there is no model")}, {}, {});
  harness.text_in(reply);
  const std::optional<Seen> seen = harness.seen_in(reply, 0);
  if (!seen) return;
  const Observation observed = {*seen};
  const Noise noise = Noise::nominal({}, 1);
  promise(Comparison(observed, observed, noise).within_limits, "numbers agree with themselves");
  const LogProbabilities even = {std::vector(replying_vocabulary, std::log(0.25F))};
  const Comparison comparison(observed, narrowed(even, observed), noise);
  promise(std::isfinite(comparison.error) && std::isfinite(comparison.kl), "distances are finite");
  promise(seen->finite || !comparison.within_limits, "NaN does not pass");
  promise(!comparison.summary().empty(), "a comparison has a summary");
}

// The answers are a prompt, a whole reply and a stream.
bool hear_chats(bool is_ollama, Answers answers) {
  const ScriptedEndpoint server(answers);
  const ChatExchange exchange = ChatExchange::of("chat/arguments");
  const Json schema = ChatExchange::of("chat/schema").request.schema;
  ChatRequest request = exchange.request;
  if (!accepted((is_ollama ? ollama_chat_prompt : openai_chat_prompt)(server, request, {})))
    return false;
  for (const bool streams : {false, true}) {
    request.streams = streams;
    const Result<ChatReply> reply = (is_ollama ? ollama_chat : openai_chat)(server, request, {});
    if (!accepted(reply)) return false;
    for (const auto& fault :
         {reply_fault(*reply, exchange.expected, {}), reply_fault(exchange.expected, *reply, {}),
          schema_fault(reply->content, schema)}) {
      promise(!fault || (!fault->cause.empty() && !fault->detail.empty()), "a fault is named");
    }
    const auto own = reply_fault(*reply, *reply, {});
    promise(!own || own->cause == "call-id-repeated", "a reply agrees with itself");
  }
  return true;
}

bool hear_dllama(const std::string& text, Answers answers) {
  const auto file = read_dllama_tokenizer(*source_of({"t", answers.front().bytes}), std::nullopt);
  if (!accepted(file)) return false;
  promise(check_token_ids(dllama_ids(*file, text), file->tokens.size()).ok(),
          "ids are in the vocabulary");
  return accepted(dllama_probabilities(answers.back().bytes));
}

}  // namespace

bool fuzz_replies(const Files& files) {
  const Answers answers = std::span(files).subspan(1);
  const std::string text = files[0].bytes.substr(0, 256);
  if (answers.empty()) return false;
  if (files[0].name == "dllama") return hear_dllama(text, answers);
  if (files[0].name.ends_with("-chat")) return hear_chats(files[0].name == "ollama-chat", answers);
  const auto opened = scripted_adapter(files[0].name, answers);
  if (!accepted(opened)) return false;
  Adapter& adapter = **opened;
  check_findings(adapter.doubts);
  if (adapter.capabilities.tokenizes) {
    const auto ids = adapter.tokenize(text);
    if (!accepted(ids)) return false;
    check_replied_ids(*ids);
  }
  if (!adapter.capabilities.generates) return true;
  for (const bool wants_top_logprobs : {true, false}) {
    const Result<Reply> reply = adapter.complete({{{1, 2}, text}, 1, wants_top_logprobs});
    if (!accepted(reply)) return false;
    judge_reply(*reply);
  }
  return true;
}

void add_reply_seeds(Seeds& seeds) {
  const auto add = [&](const char* kind, const std::vector<std::string>& answers) {
    Files files = {{kind, "ab<s> a"}};
    files.reserve(1 + answers.size());
    for (const std::string& answer : answers) files.push_back({"200", answer});
    seeds.insert({"replies", files});
  };
  const std::string best = R"([{"top_logprobs": [{"id": 1, "token": "a", "bytes": [97],
      "logprob": -0.5}, {"token": "b", "bytes": null, "logprob": -1.5}]}])";
  const std::string models = R"({"data": [{"id": "m", "owned_by": "x", "max_model_len": 64,
      "meta": {"n_vocab": 4, "n_embd": 8, "n_params": 99, "size": 396}}]})";
  add("llama-server",
      {models,
       R"({"build_info": "b1", "model_path": "m", "default_generation_settings": {"n_ctx": 64}})",
       R"({"tokens": [1]})", R"({"tokens": [0, 1]})",
       R"({"content": "a", "tokens": [1], "tokens_evaluated": 2, "truncated": false,
           "stop_type": "eos", "completion_probabilities": )" +
           best + "}"});
  const std::string generated =
      R"({"response": "a", "prompt_eval_count": 2, "done_reason": "stop", "logprobs": )" + best +
      "}";
  add("ollama", {R"({"models": [{"name": "m", "size": 9, "details": {"families": ["llama"]}}]})",
                 R"({"modelfile": "FROM m\n", "model_info": {"general.architecture": "llama"}})",
                 R"({"version": "1"})", generated,
                 R"({"models": [{"name": "m", "context_length": 64}]})", generated});
  add("openai",
      {models, R"({"usage": {"prompt_tokens": 2}, "choices": [{"text": "a", "token_ids": [1],
      "logprobs": {"top_logprobs": [{"token_id:1": -0.5, "b": -9999}]}}]})"});
  // A count of 9 is a template's, which leads on to the chat route.
  add("openai",
      {models, R"({"usage": {"prompt_tokens": 9}, "choices": [{"message": {"content": "a"},
      "finish_reason": "stop", "logprobs": {"content": )" +
                   best + "}}]}"});
  add("openai-chat",
      {R"({"prompt": "a"})",
       R"({"usage": {"prompt_tokens": 9}, "choices": [{"finish_reason": "tool_calls", "message": {
           "content": "{\"colour\": \"red\"}", "reasoning_content": "b", "tool_calls": [{"id": "c",
           "function": {"name": "note", "arguments": "{\"body\": [1], \"place\": {}}"}}]}}]})",
       ": alive\n\n"
       R"(data: {"choices": [{"delta": {"reasoning": "b", "tool_calls": [{"index": 0, "id": "c", )"
       R"("function": {"name": "note", "arguments": "{"}}]}}]})"
       "\n\n"
       R"(data: {"choices": [{"delta": {"tool_calls": [{"index": 0, "function": )"
       R"({"arguments": "}"}}]}, "finish_reason": "stop"}]})"
       "\n\ndata: [DONE]\n\n"});
  const std::string called =
      R"({"message": {"content": "a", "thinking": "b", "tool_calls": [{"function": {"name": "note", )"
      R"("arguments": {"body": "c"}}}]}, "done_reason": "stop", "prompt_eval_count": 9})";
  add("ollama-chat", {R"({"_debug_info": {"rendered_template": "a"}})", called,
                      R"({"message": {"content": "a"}})" + ("\n" + called)});
  const std::string logits = R"({"logits": [0.5, 2, -1, 0]})";
  add("command", {R"({"protocol": 1, "ops": ["logits"], "arithmetic": "f16"})", logits, logits});
  add("command", {R"({"protocol": 1, "ops": ["tokenize", "logits", "generate"], "context": 64})",
                  R"({"ids": [0, 1]})", logits, R"({"ids": [3], "stopped": true})"});
  add("dllama",
      {dllama_tokenizer_bytes({{"a", "b", " ", "ab", "<s>", "</s>"}, {0, 0, 0, 1, 0, 0}, 4, {5}}),
       "    1 / 2, prob=0.250000\n    2 / 2, prob=0.000001\n"});
  seeds.insert({"replies", {{"unsound"}, {"500", R"({"error": {"message": "no"}})"}}});
}

}  // namespace plumb::fuzz
