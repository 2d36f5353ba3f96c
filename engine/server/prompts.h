#pragma once

#include <functional>

#include "chat/reasoning.h"
#include "server/served_model.h"

// From a request's text or conversation to tokens.
namespace plumb::server {

struct Sender {
  std::string identity;  // Senders that differ in it share no cache.
  // Polled to abort templating and tokenizing when the client disconnects.
  std::function<bool()> is_disconnected = [] { return false; };
};

struct ChatPrompt {
  std::vector<TokenId> ids;
  std::vector<uint64_t> message_ends;
  ReplyStart reply_start = ReplyStart::answer;
};

Result<std::vector<TokenId>> text_prompt(std::string_view text, const ServedModel& served,
                                         const Sender& sender);
// `tools` are the definitions that the model is to see, or null.
Result<ChatPrompt> chat_prompt(const Json& body, const Json& tools, const ServedModel& served,
                               const Sender& sender);

// Unless `is_exact`, `tokens` is only a lower bound.
Finding prompt_too_long(std::string_view param, uint64_t tokens, bool is_exact, uint64_t context);

}  // namespace plumb::server
