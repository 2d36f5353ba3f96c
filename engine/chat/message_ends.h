#pragma once

#include "chat/chat_template.h"

namespace plumb {

// For each message, the number of `ids` up to and including its closing token; ascending. `ids` are
// those of `chat`. Messages that the template does not render whole are left out, as are all from
// the first text that the tokenizer alters.
std::vector<uint64_t> message_ends(const Json::Array& messages, const RenderedChat& chat,
                                   std::span<const TokenId> ids, const Tokenizer& tokenizer);

}  // namespace plumb
