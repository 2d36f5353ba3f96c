#pragma once

#include "chat/chat_template.h"

namespace plumb {

// The counts of `ids` after which a message is complete, with the token that closes it; ascending.
// `ids` are those of `chat`. A message that the template does not show whole is left out, as are
// those from the first text that the tokenizer changes.
std::vector<uint64_t> message_ends(const Json::Array& messages, const RenderedChat& chat,
                                   std::span<const TokenId> ids, const Tokenizer& tokenizer);

}  // namespace plumb
