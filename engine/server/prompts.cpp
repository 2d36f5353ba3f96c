#include "server/prompts.h"

#include <fmt/core.h>

#include "chat/conversation_json.h"
#include "chat/message_ends.h"
#include "chat/tools/fit_conversation.h"
#include "server/admission.h"
#include "server/request_fields.h"

namespace plumb::server {
namespace {

// Tokenizing megabytes takes seconds, and cannot be interrupted. So a long text is first counted in
// pieces, until it is clearly too long or its sender has left. A cut may add a few tokens.
Status check_in_pieces(std::string_view text, std::string_view param, const ServedModel& served,
                       const Sender& sender) {
  constexpr size_t piece_bytes = 32 << 10;
  constexpr uint64_t tokens_per_cut = 64;
  uint64_t tokens = 0;
  for (; !sender.is_disconnected(); text.remove_prefix(piece_bytes)) {
    if (tokens > 2 * served.context) return prompt_too_long(param, tokens, false, served.context);
    if (text.size() <= piece_bytes) return {};
    Findings unspellable;
    const uint64_t count =
        TRY(served.tokenizer->encode(text.substr(0, piece_bytes), {}, unspellable)).size();
    tokens += count - std::min(count, tokens_per_cut);
  }
  return client_disconnected();
}

}  // namespace

Result<std::vector<TokenId>> text_prompt(std::string_view text, const ServedModel& served,
                                         const Sender& sender) {
  TRY(check_in_pieces(text, "prompt", served, sender));
  Findings unspellable;
  std::vector<TokenId> ids = TRY(served.tokenizer->encode(text, {}, unspellable));
  const std::optional<TokenId> bos = served.tokenizer->vocabulary().bos;
  // A prompt that was put through a template by hand has its BOS already.
  if (served.tokenizer->vocabulary().add_bos && ids.size() > 1 && ids[1] == bos)
    ids.erase(ids.begin());
  if (ids.empty() && bos) ids.push_back(*bos);
  return ids;
}

Result<ChatPrompt> chat_prompt(const Json& body, const Json& tools, const ServedModel& served,
                               const Sender& sender) {
  TRY(served.chat_template.status());
  Conversation conversation = TRY(read_conversation(body, *served.chat_template));
  const auto first_role = conversation.messages.front()["role"].text();
  if (served.system && first_role != "system" && first_role != "developer") {
    conversation.messages.insert(conversation.messages.begin(),
                                 chat_message("system", *served.system));
  }
  conversation.variables.insert(conversation.variables.begin(), served.template_variables.begin(),
                                served.template_variables.end());
  conversation.is_cancelled = sender.is_disconnected;
  const Tokenizer& tokenizer = *served.tokenizer;
  if (!tools.is_null()) conversation.tools = tools;
  fit_to_template(conversation, served.tools, tokenizer.vocabulary());
  const RenderedChat chat =
      TRY(render_conversation(*served.chat_template, conversation, tokenizer.vocabulary()));
  TRY(check_in_pieces(chat.text, "messages", served, sender));
  Findings unspellable;
  ChatPrompt prompt;
  prompt.ids = TRY(encode_rendered(chat, tokenizer, unspellable));
  if (prompt.ids.empty()) return bad_field("messages", "give no tokens in the model's template");
  prompt.message_ends =
      message_ends(*served.chat_template, conversation, chat, prompt.ids, tokenizer);
  prompt.reply_start = reply_start(*served.chat_template, chat, tokenizer);
  return prompt;
}

Finding prompt_too_long(std::string_view param, uint64_t tokens, bool is_exact, uint64_t context) {
  return failure(Code::context_overflow,
                 fmt::format("the prompt has {}{} tokens, and the maximum context length is {}",
                             is_exact ? "" : "at least ", tokens, context),
                 {{"param", param}, {"tokens", tokens}, {"context", context}},
                 "shorten it, or start the server with a larger --ctx");
}

}  // namespace plumb::server
