#pragma once

#include "chat/chat_template.h"
#include "cli/console.h"
#include "cli/options.h"

namespace plumb {

inline bool input_is_conversation(const Options& options) {
  return options.chat || options.messages || options.system || options.chat_template;
}

// That of --chat-template, or else the model's own.
Result<ChatTemplate> template_for(const Options& options, const Vocabulary& vocabulary,
                                  Findings& warnings);

// The prompt for `text`: a user's message, or with --messages a conversation in JSON.
Result<std::vector<TokenId>> conversation_tokens(const std::string& text, const Options& options,
                                                 const Tokenizer& tokenizer, Console& console,
                                                 MediaPlaceholder* placeholder);

}  // namespace plumb
