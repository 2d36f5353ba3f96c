#pragma once

#include "chat/chat_template.h"
#include "generate/images/image_reader.h"

// Prompts with images, token for token as each family's processor in transformers makes them. They
// are made before any image is encoded, so that one which cannot fit is refused at once.
namespace plumb {

struct ImagePrompt {
  std::vector<TokenId> ids;
  std::vector<uint64_t> places;  // For ImageReader::encode().
  // These two of a conversation. The text lacks the tokens that vectors replace.
  RenderedChat chat;
  std::vector<uint64_t> message_ends;
};

// May refuse a rendered conversation before it is tokenized.
using CheckText = std::function<Status(std::string_view text)>;

// `images` are those of the conversation's image parts.
Result<ImagePrompt> conversation_prompt(const ChatTemplate& chat_template,
                                        const Conversation& conversation,
                                        const PromptImages& images, TowerKind kind,
                                        const Tokenizer& tokenizer, Findings& warnings,
                                        const CheckText& check_text = {});

// The same for clips of audio, each of so many tokens. Image parts stand for them.
Result<ImagePrompt> audio_prompt(const ChatTemplate& chat_template,
                                 const Conversation& conversation,
                                 std::span<const uint64_t> clip_tokens, const Tokenizer& tokenizer,
                                 Findings& warnings, const CheckText& check_text);

// The images go where the text has <|image|>, or else the family's own placeholder, or else first.
Result<ImagePrompt> text_prompt(const std::string& text, EncodeOptions options,
                                const PromptImages& images, TowerKind kind,
                                const Tokenizer& tokenizer, Findings& warnings);

// The images take the family's image tokens, if `ids` has any, as a processor's output does. Else
// they go first.
Result<ImagePrompt> token_prompt(std::span<const TokenId> ids, const PromptImages& images,
                                 TowerKind kind, const Tokenizer& tokenizer, Findings& warnings);

}  // namespace plumb
