#include "fuzz/request_target.h"

#include <algorithm>

#include "base/json_text.h"
#include "base/strings.h"
#include "fuzz/promises.h"
#include "generate/reply_text.h"
#include "runtime/engine.h"
#include "server/api_reply.h"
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
  vocabulary.tokens.insert(vocabulary.tokens.end(), {"<|im_start|>", "<|im_end|>"});
  vocabulary.kinds.resize(258, TokenKind::control);
  vocabulary.stop_tokens = {turn_end};
  return {"m",
          Tokenizer::create(vocabulary).take(),
          resolve_chat_template("chatml", std::nullopt),
          std::nullopt,
          258,
          512};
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

}  // namespace

bool answer_request(const Files& files) {
  static const server::ServedModel served = byte_level_model();
  const std::string& body = files[0].bytes;
  const auto route = files[0].name == "chat" ? server::Route::chat : server::Route::completions;
  const Result<server::ApiRequest> request = server::parse_request(route, body, served, 1);
  if (!accepted(request)) {
    promise(server::http_status_of(request.finding()) == 400,
            "a bad request is the client's fault");
    promise(parse_json(server::error_document(request.finding()), "").ok(), "an error is JSON");
    return false;
  }
  check_prompts(*request, parse_json(body, "").take(), served);
  server::ApiReply reply(*request, served, 1, 0);
  std::string events;
  for (size_t i = 0; i < request->choices(); ++i) {
    events += reply.add(parroted(*request, i, *served.tokenizer));
  }
  promise(reply.is_complete(), "a reply ends with its last choice");
  if (!request->streams) events = server::event_of(reply.document());
  for (const std::string_view line : lines_in(events)) {
    promise(line.empty() || line == "data: [DONE]" ||
                (line.starts_with("data: ") && parse_json(line.substr(6), "").ok()),
            "every event is one line of JSON");
  }
  return true;
}

void add_request_seeds(Seeds& seeds) {
  const auto add = [&](const char* route, const char* body) {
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
}

}  // namespace plumb::fuzz
