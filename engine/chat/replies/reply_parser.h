#pragma once

#include "chat/reasoning.h"
#include "chat/replies/call_parser.h"

namespace plumb {

// All that parsing a reply depends on.
struct ReplyMarkup {
  ReplyStart start = ReplyStart::answer;
  ControlMarks marks = {};
  OfferedTools offered = {};
  bool splits_reasoning = true;
  bool has_grammar = false;
};

struct ParsedReply {
  std::string reasoning;
  std::string content;
  std::vector<ToolCall> calls;
};

// Splits a reply's text, with its control marks, into reasoning, content and tool calls.
class ReplyParser {
 public:
  // `markup` must outlive it.
  explicit ReplyParser(const ReplyMarkup& markup);

  // What can be emitted now. With `is_last`, nothing is held back; `is_cut` says that the model did
  // not end the reply itself.
  ParsedReply add(std::string_view text, bool is_last, bool is_cut = false);

  size_t calls() const { return calls_; }
  bool saw_malformed_call() const { return saw_malformed_call_ || answer_.saw_malformed_call(); }

 private:
  void add_reasoning(std::string_view text, bool is_closed, ParsedReply& parsed);
  void add_message(const ReplySegment& message, ParsedReply& parsed);
  void put_reasoning(std::string_view text, ParsedReply& parsed);
  void put_answer(AnswerParts parts, ParsedReply& parsed);
  void close_reasoning(ParsedReply& parsed);

  const ReplyMarkup* markup_;
  ReasoningParser reasoning_;
  CallParser answer_;
  std::vector<std::string> openers_;
  std::string held_reasoning_;  // From where a call may have begun.
  bool is_in_think_tags_ = false;
  size_t calls_ = 0;
  bool saw_malformed_call_ = false;
};

}  // namespace plumb
