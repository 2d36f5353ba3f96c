#include "server/choice_writer.h"

#include <algorithm>
#include <random>

#include "chat/tools/fit_conversation.h"

namespace plumb::server {

uint64_t fresh_bits() {
  std::random_device source;
  return uint64_t{source()} << 32 | source();
}

ChoiceWriter::ChoiceWriter(const ApiRequest& request, size_t choice, const Tokenizer& tokenizer)
    : request_(request),
      choice_(choice),
      text_(tokenizer, request.route == Route::chat, request.stops, request.markup.marks),
      parser_(request.markup) {}

ReplyChunk ChoiceWriter::add(std::vector<NewToken> tokens, std::optional<StopReason> stop) {
  ReplyChunk chunk{choice_};
  std::string text;
  bool has_stopped = false;
  for (NewToken& token : tokens) {
    const bool ends = std::ranges::count(request_.job.stop_tokens, token.id) != 0;
    chunk.tokens.push_back(
        {token.id, ends ? "" : text_.bytes_of(token.id), std::move(token.logprobs), ends});
    if (!ends) text += text_.add(token.id);
    has_stopped = ends || text_.has_stopped();
    if (has_stopped) break;
  }
  const bool is_last = has_stopped || stop;
  if (is_last) text += text_.finish();

  const bool is_cut = text_.has_stopped() || !(has_stopped || stop == StopReason::stop_token);
  ParsedReply parsed = parser_.add(text, is_last, is_cut);
  chunk.text = std::move(parsed.content);
  chunk.reasoning = std::move(parsed.reasoning);
  chunk.calls = std::move(parsed.calls);
  // Mistral's templates take no other ids, and so neither do other servers of those models.
  for (ToolCall& call : chunk.calls) call.id = short_call_id(fresh_bits());
  if (!is_last) return chunk;

  chunk.finish_reason = parser_.calls() != 0 ? "tool_calls" : "stop";
  if (is_cut && !text_.has_stopped()) chunk.finish_reason = "length";
  if (parser_.saw_malformed_call()) {
    chunk.warnings.push_back(
        warning(Code::bad_tool_call,
                "the model wrote a tool call that cannot be read, so its text is in the content",
                {{"choice", choice_}}));
  }
  return chunk;
}

}  // namespace plumb::server
