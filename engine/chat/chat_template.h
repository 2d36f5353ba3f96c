#pragma once

#include <ctime>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "base/result.h"
#include "chat/media_placeholder.h"
#include "tokenizer/text_range.h"

namespace plumb {

struct Conversation {
  Json::Array messages;  // Objects with a role, and whatever else the template reads.
  Json tools;            // A list, or null.
  bool add_generation_prompt = true;
  // Such as enable_thinking. Of two with one name the later counts, and they override the tokens.
  Json::Object variables;
  std::optional<std::string> bos_token;
  std::optional<std::string> eos_token;
  std::optional<std::time_t> fixed_time;  // Read as UTC. Without it, the local time now.
  std::function<bool()> is_cancelled;     // If given, rendering fails soon after it says so.
  // If so, what a message's content has between two control marks counts as the template's text.
  bool has_control_marks = false;
};

Json chat_message(std::string_view role, std::string_view content);

struct RenderedChat {
  std::string text;
  // The bytes from the messages rather than the template, in order.
  std::vector<TextRange> input_ranges;
};

// A Jinja chat template, run as transformers runs it. Cheap to copy, and safe to use from several
// threads.
class ChatTemplate {
 public:
  // `origin` names the template in findings.
  static Result<ChatTemplate> parse(std::string_view source, std::string_view origin);

  Result<RenderedChat> render(const Conversation& conversation) const;

  bool mentions(std::string_view word) const;
  bool names_role(std::string_view role) const;  // Whether the source has it as a quoted string.

 private:
  struct Parsed;

  explicit ChatTemplate(std::shared_ptr<const Parsed> parsed) : parsed_(std::move(parsed)) {}

  std::shared_ptr<const Parsed> parsed_;
};

// The template that `--chat-template VALUE` asks for: the built-in of that name, or else the one in
// `file_text`, which the caller gives if VALUE is the path of a file.
Result<ChatTemplate> resolve_chat_template(std::string_view value,
                                           std::optional<std::string_view> file_text);

// The name of the built-in template for a model that has none, if the vocabulary tells its family.
std::optional<std::string_view> fallback_chat_template(const Vocabulary& vocabulary);

// The model's own template, or else that fallback, with a note. `file` names the model in findings.
Result<ChatTemplate> chat_template_of(const Vocabulary& vocabulary, std::string_view file,
                                      Findings& warnings);

// The vocabulary fills in an absent bos_token or eos_token. If the template renders content only as
// a list of parts, as those of vision models do, each text is wrapped in such a list.
Result<RenderedChat> render_conversation(const ChatTemplate& chat_template,
                                         Conversation conversation, const Vocabulary& vocabulary);

// Leaves at most one BOS at the start, and returns how many it took out.
size_t drop_doubled_bos(std::vector<TokenId>& ids, const Vocabulary& vocabulary);

// Only the template's own text becomes control tokens, and the prompt starts with at most one BOS.
Result<std::vector<TokenId>> encode_rendered(const RenderedChat& chat, const Tokenizer& tokenizer,
                                             Findings& warnings,
                                             MediaPlaceholder* placeholder = nullptr);

// The prompt for a conversation: both of those steps.
Result<std::vector<TokenId>> encode_conversation(const ChatTemplate& chat_template,
                                                 Conversation conversation,
                                                 const Tokenizer& tokenizer, Findings& warnings,
                                                 MediaPlaceholder* placeholder = nullptr);

}  // namespace plumb
