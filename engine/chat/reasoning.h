#pragma once

#include "chat/chat_template.h"

// The reasoning that a model writes between <think> and </think>, before its answer.
namespace plumb {

constexpr std::string_view think_open = "<think>";
constexpr std::string_view think_close = "</think>";

// Where a reply starts, as its prompt leaves it.
enum class ReplyStart : uint8_t {
  answer,     // The template knows no reasoning, so the whole reply is the answer.
  either,     // The model may open a reasoning block.
  reasoning,  // The prompt has opened one.
};

// With tags that are control tokens it is `answer`, since a reply's text does not show those.
ReplyStart reply_start(const ChatTemplate& chat_template, const RenderedChat& prompt,
                       const Tokenizer& tokenizer);

struct ReplyParts {
  std::string reasoning;
  std::string content;
};

// Splits a reply as it arrives. The tags and the white space around them belong to neither part.
class ReasoningParser {
 public:
  explicit ReasoningParser(ReplyStart start);

  // What can be emitted now. With `is_last`, nothing is held back.
  ReplyParts add(std::string_view text, bool is_last);

  bool is_in_reasoning() const { return state_ == State::reasoning; }

 private:
  enum class State : uint8_t { undecided, reasoning, answer };

  void find_opening_tag(bool is_last);
  std::string take_reasoning(bool is_last);
  void drop_space_after_tag();

  State state_ = State::undecided;
  bool follows_tag_ = false;
  std::string held_;  // It may yet turn out to be a tag, or the white space before one.
};

// The assistant's message for a chat's history, with the reasoning in `reasoning_content`. A reply
// that was cut short in its reasoning has no answer, so all of it is kept as the content.
Json reply_message(std::string_view text, ReplyStart start);

}  // namespace plumb
