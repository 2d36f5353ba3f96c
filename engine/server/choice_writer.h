#pragma once

#include "generate/reply_text.h"
#include "server/api_request.h"
#include "server/piece.h"

namespace plumb::server {

uint64_t fresh_bits();  // For ids and seeds.

// Turns the tokens of one choice into the chunks of its reply.
class ChoiceWriter {
 public:
  // `request` and `tokenizer` must outlive it.
  ChoiceWriter(const ApiRequest& request, size_t choice, const Tokenizer& tokenizer);

  // `stop` is the sequence's. The chunk has a `finish_reason` if the choice has ended, which a stop
  // string may do before the last of `tokens`.
  ReplyChunk add(std::vector<NewToken> tokens, std::optional<StopReason> stop);

 private:
  const ApiRequest& request_;
  size_t choice_;
  ReplyText text_;
  ReplyParser parser_;
};

}  // namespace plumb::server
