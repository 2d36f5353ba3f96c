#pragma once

#include "chat/chat_template.h"

namespace plumb {

// Where a later prompt may branch off this one, as ascending numbers of tokens. `chat` and `ids`
// are the text and the tokens of `conversation`.
// - The end of each message, after its closing token. An earlier message that the template does not
//   render whole is left out.
// - The point in the generation prompt up to which the next turn will agree, if that is before its
//   end. A template that drops earlier reasoning also drops the "<think>" that opened it.
// None lies inside a message, so a cache hit tells nothing of a message that is guessed in part.
std::vector<uint64_t> message_ends(const ChatTemplate& chat_template,
                                   const Conversation& conversation, const RenderedChat& chat,
                                   std::span<const TokenId> ids, const Tokenizer& tokenizer);

}  // namespace plumb
