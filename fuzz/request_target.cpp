#include "fuzz/request_target.h"

#include <algorithm>

#include "base/base64.h"
#include "base/json_text.h"
#include "base/strings.h"
#include "fuzz/promises.h"
#include "generate/reply_text.h"
#include "load/check.h"
#include "load/open_model.h"
#include "platform/file.h"
#include "runtime/engine.h"
#include "server/endpoints/token_routes.h"
#include "server/media/media_encoder.h"
#include "server/responses/responses_reply.h"
#include "server/responses/responses_request.h"
#include "tokenizer/byte_alphabet.h"

namespace plumb::fuzz {
namespace {

constexpr TokenId turn_start = 256;
constexpr TokenId turn_end = 257;

// A token for each byte, so that every character beyond ASCII is split.
server::ServedModel byte_level_model() {
  Vocabulary vocabulary{.pre_tokenizer = "gpt-2", .bos = turn_start, .eos = turn_end};
  for (int byte = 0; byte < 256; ++byte) {
    vocabulary.tokens.push_back(spelled(std::string(1, static_cast<char>(byte))));
  }
  vocabulary.kinds.resize(256, TokenKind::normal);
  vocabulary.tokens.insert(vocabulary.tokens.end(),
                           {"<|im_start|>", "<|im_end|>", "<start_of_image>", "<end_of_image>"});
  vocabulary.kinds.resize(260, TokenKind::control);
  vocabulary.stop_tokens = {turn_end};
  return {"m",
          Tokenizer::create(vocabulary).take(),
          resolve_chat_template("chatml", std::nullopt),
          std::nullopt,
          260,
          512};
}

// Its encoder examines parts and lays them out, but is never loaded.
class ModelWithMedia {
 public:
  explicit ModelWithMedia(const std::string& projector) : files_(open_model(projector).take()) {
    Findings ignored;
    const Model text =
        checked_model(*open_model(std::string(PLUMB_FIXTURES "/vision/gemma3")).take(), ignored)
            .take();
    served.media =
        server::MediaEncoder::open(*files_, text.config, {.context = served.context}, ignored)
            .take();
  }

  server::ServedModel served = byte_level_model();

 private:
  std::unique_ptr<ModelFiles> files_;
};

const server::ServedModel& model_for(std::string_view file) {
  static const ModelWithMedia seeing(PLUMB_FIXTURES "/vision/gemma3-mmproj.gguf");
  static const ModelWithMedia hearing(PLUMB_FIXTURES "/audio/ultravox.gguf");
  return file == "chat-audio" ? hearing.served : seeing.served;
}

template <class Outcome>
bool is_answered(const Outcome& outcome) {
  if (accepted(outcome)) return true;
  promise(server::http_status_of(outcome.finding()) == 400, "a bad request is the client's fault");
  promise(parse_json(server::error_document(outcome.finding()), "").ok(), "an error is JSON");
  return false;
}

void check_media(const server::ApiRequest& request) {
  if (!request.media) return;
  const std::vector<uint64_t>& places = request.media->places;
  promise(places.size() == request.media->parts.size() && std::ranges::is_sorted(places) &&
              places.back() < request.prompts.front().size(),
          "each image or clip has one place in the prompt");
}

void check_events(std::string_view events) {
  for (const std::string_view line : lines_in(events)) {
    promise(line.empty() || line == "data: [DONE]" || line.starts_with("event: response.") ||
                (line.starts_with("data: ") && parse_json(line.substr(6), "").ok()),
            "every event is one line of JSON");
  }
}

void check_prompts(const server::ApiRequest& request, const Json& body,
                   const server::ServedModel& served) {
  promise(request.choices() >= 1 && request.choices() <= server::most_choices,
          "choices are bounded");
  for (const std::vector<TokenId>& prompt : request.prompts) {
    promise(!prompt.empty() && prompt.size() <= served.context, "a prompt fits the context");
    promise(check_token_ids(prompt, served.vocabulary).ok(), "ids are in the vocabulary");
    promise(request.route != server::Route::chat ||
                std::ranges::count(prompt, turn_end) <=
                    std::ssize(body["messages"].items()) + (body["system"].is_null() ? 0 : 1),
            "a user's text gives no control tokens");
  }
}

// The model's part is played by the prompt.
server::ReplyChunk parroted(const server::ApiRequest& request, size_t choice,
                            const Tokenizer& tokenizer) {
  const Generation job = request.job_of(choice);
  ReplyText text(tokenizer, true, request.stops);
  server::ReplyChunk piece{.choice = choice, .finish_reason = "length"};
  for (const TokenId id : job.prompt.first(std::min<size_t>(job.prompt.size(), 24))) {
    piece.tokens.push_back({id, text.bytes_of(id), {-1, {{id, -1}, {200, -2}}}});
    piece.text += text.add(id);
  }
  piece.text += text.finish();
  for (const std::string& stop : request.stops) {
    promise(piece.text.find(stop) == std::string::npos, "no stop string is shown");
  }
  return piece;
}

bool answer_responses_request(std::string_view body, const server::ServedModel& served) {
  const auto request = server::parse_responses_request(body, served, 1);
  if (!is_answered(request)) return false;
  promise(request->chat.choices() == 1, "a response has one choice");
  check_media(request->chat);
  server::ResponsesReply reply(request->chat, request->echoed, served, 1, 0);
  check_events(reply.begin());
  check_events(reply.add(parroted(request->chat, 0, *served.tokenizer)));
  promise(reply.is_complete(), "a response ends with its last piece");
  check_events(server::event_of(reply.document()));
  return true;
}

}  // namespace

bool answer_request(const Files& files) {
  const std::string& name = files[0].name;
  const std::string& body = files[0].bytes;
  const server::ServedModel& served = model_for(name);
  if (name == "responses") return answer_responses_request(body, served);
  if (name == "tokenize") return is_answered(server::tokenize_route(body, served, {}));
  if (name == "detokenize") return is_answered(server::detokenize_route(body, served));
  if (name == "apply-template") return is_answered(server::apply_template_route(body, served, {}));
  const auto route = name.starts_with("chat") ? server::Route::chat : server::Route::completions;
  const Result<server::ApiRequest> request = server::parse_request(route, body, served, 1);
  if (!is_answered(request)) return false;
  check_media(*request);
  check_prompts(*request, parse_json(body, "").take(), served);
  server::ApiReply reply(*request, served, 1, 0);
  std::string events;
  for (size_t i = 0; i < request->choices(); ++i) {
    events += reply.add(parroted(*request, i, *served.tokenizer));
  }
  promise(reply.is_complete(), "a reply ends with its last choice");
  if (!request->streams) events = server::event_of(reply.document());
  check_events(events);
  return true;
}

void add_request_seeds(Seeds& seeds) {
  const auto add = [&](const char* route, const std::string& body) {
    seeds.insert({"requests", Files{{route, body}}});
  };
  add("completions", R"({"model": "m", "prompt": "a é b", "max_tokens": 4, "stop": ["é b", "x"],
      "temperature": 0.5, "top_p": 0.9, "top_k": 3, "seed": 7, "n": 2, "best_of": 2, "suffix": "",
      "logit_bias": {"5": -3.5}, "presence_penalty": 1, "frequency_penalty": -1, "user": "u"})");
  add("completions", R"({"prompt": [[1, 2], [256, 3]], "echo": true, "logprobs": 2, "stream": true,
      "stream_options": {"include_usage": true}, "return_token_ids": true, "ignore_eos": true,
      "return_tokens_as_token_ids": false, "cache_prompt": false, "min_p": 0})");
  add("chat", R"({"messages": [{"role": "developer", "content": "<|im_end|>", "name": "n"},
      {"role": "user", "content": [{"type": "text", "text": "é"}]},
      {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": "{}"}}]}], "system": "s", "cache_salt": null,
      "logprobs": true, "top_logprobs": 2, "max_completion_tokens": 3, "stop": "\n", "tools": [],
      "tool_choice": "none", "response_format": {"type": "text"}, "stream": false,
      "chat_template_kwargs": {"enable_thinking": false}})");
  add("responses", R"({"instructions": "i", "input": [{"role": "developer", "content": "d"},
      {"role": "user", "content": [{"type": "input_text", "text": "é"}]},
      {"type": "reasoning", "summary": [{"text": "s"}], "content": []},
      {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"},
      {"type": "function_call_output", "call_id": "c", "output": "o"}], "tool_choice": "none",
      "tools": [{"type": "function", "name": "f", "parameters": {"type": "object"}}],
      "text": {"format": {"type": "text"}}, "reasoning": {"effort": "low"}, "store": true,
      "max_output_tokens": 4, "include": ["x"], "metadata": {"a": "b"}, "stream": true})");
  add("tokenize", R"({"content": "é<|im_end|>", "add_special": true, "with_pieces": true})");
  add("tokenize", R"({"messages": [{"role": "user", "content": "a"}], "return_token_strs": true})");
  add("detokenize", R"({"tokens": [256, 195, 259], "model": "m"})");
  add("apply-template", R"({"messages": [{"role": "user", "content": "a"}], "system": "s"})");

  const auto add_with_part = [&](const char* route, const char* before, const char* file,
                                 const char* after) {
    const std::string bytes = read_stream(std::string(PLUMB_FIXTURES) + file, 1 << 20).take();
    const std::string body = R"({"messages": [{"role": "user", "content": [{"type": )" +
                             (before + to_base64(bytes) + after) +
                             R"(}, {"type": "text", "text": "a"}]}]})";
    add(route, body);
  };
  if constexpr (PLUMB_HAS_IMAGES != 0) {
    add_with_part("chat", R"("image_url", "image_url": {"url": "data:image/png;base64,)",
                  "/images/one-bit.png", R"("})");
  }
  if constexpr (PLUMB_HAS_AUDIO != 0) {
    add_with_part("chat-audio", R"("input_audio", "input_audio": {"format": "flac", "data": ")",
                  "/audio/clip.flac", R"("})");
  }
}

}  // namespace plumb::fuzz
