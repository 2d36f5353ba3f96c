#pragma once

#include "chat/replies/reply_parser.h"
#include "generate/sequence.h"
#include "server/prompts.h"

namespace plumb::server {

enum class Route : uint8_t { completions, chat };

// A request to one of OpenAI's two routes, validated and tokenized.
struct ApiRequest {
  Route route = Route::completions;
  std::vector<std::vector<TokenId>> prompts;
  std::vector<uint64_t> message_ends;  // Token offsets in a chat's prompt.
  std::string client;                  // See CachedPrompt.
  ReplyMarkup markup;
  Findings warnings;  // For the reply.
  uint64_t choices_each = 1;
  Generation job;  // job_of() fills in the prompt and scope.
  std::vector<std::string> stops;
  bool echoes = false;
  bool streams = false;
  bool streams_usage = false;
  bool lists_ids = false;     // vLLM's return_token_ids.
  bool names_by_ids = false;  // vLLM's return_tokens_as_token_ids.

  size_t choices() const { return prompts.size() * choices_each; }
  Generation job_of(size_t choice) const;
};

// `fresh_seed` is for a request that names none. The result refers to `served`.
Result<ApiRequest> parse_request(Route route, std::string_view body, const ServedModel& served,
                                 uint64_t fresh_seed, const Sender& sender = {});

}  // namespace plumb::server
