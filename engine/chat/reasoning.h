#pragma once

#include <array>

#include "chat/chat_template.h"
#include "chat/replies/control_marks.h"

// The reasoning that a model writes before its answer, usually between <think> and </think>.
namespace plumb {

constexpr std::string_view think_open = "<think>";
constexpr std::string_view think_close = "</think>";

// Where a reply starts, as its prompt leaves it.
enum class ReplyStart : uint8_t {
  answer,              // The template knows no reasoning, so the whole reply is the answer.
  either,              // The model may open a reasoning block.
  reasoning,           // The prompt has opened one.
  either_in_brackets,  // As `either`, with Mistral's [THINK] and [/THINK].
  either_in_channel,   // With Gemma 4's <|channel>thought and <channel|>.
  reasoning_in_channel,
  header,  // gpt-oss writes a row of messages, each with a header that names its channel.
  header_with_recipient,  // Muse's headers name only the recipient.
};

// The markup around a reply's reasoning.
struct ReasoningTags {
  std::string_view open;
  std::string_view close;
  ReplyStart closed;
  ReplyStart opened;  // By the prompt, which only some families' do.
  // Where a reply is a row of messages: what follows `close`, and the headers of an answer.
  std::string_view next_message = {};
  std::array<std::string_view, 2> answer_headers = {};
};

const ReasoningTags* reasoning_tags_of(ReplyStart start);  // Null for `answer`.

// It is `answer` if a reply's text would not show the tags.
ReplyStart reply_start(const ChatTemplate& chat_template, const RenderedChat& prompt,
                       const Tokenizer& tokenizer);

struct ReplySegment {
  std::string text;
  bool is_reasoning = false;
  bool is_closed = false;      // Its closing tag has come.
  std::string recipient = {};  // Of a message to a tool, which comes whole.
};

// Splits a reply as it arrives. The tags and the white space around them belong to no segment.
class ReasoningParser {
 public:
  // With `has_one_answer`, the first message that is not reasoning runs to the reply's end.
  explicit ReasoningParser(ReplyStart start, const ControlMarks& marks = {},
                           bool has_one_answer = false);

  // What can be emitted now. With `is_last`, nothing is held back.
  std::vector<ReplySegment> segments(std::string_view text, bool is_last);

  bool is_in_reasoning() const { return state_ == State::reasoning || state_ == State::header; }

 private:
  enum class State : uint8_t { undecided, header, reasoning, answer };

  void find_opening_tag(bool is_last);
  bool read_header(bool is_last);
  ReplySegment take_segment(bool is_last);
  void drop_space_after_tag();

  std::string open_;        // Empty if the reply is a row of messages.
  std::string header_end_;  // Empty unless it is.
  std::vector<std::string> closers_;
  State state_ = State::undecided;
  bool has_one_answer_;
  bool follows_tag_ = false;
  std::string held_;  // It may yet turn out to be a tag, or the white space before one.
  ReplySegment to_tool_;
};

// The assistant's message for a chat's history, with the reasoning in `reasoning_content`. A reply
// that was cut short in its reasoning has no answer, so all of it is kept as the content.
Json reply_message(std::string_view text, ReplyStart start);

}  // namespace plumb
