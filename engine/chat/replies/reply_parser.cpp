#include "chat/replies/reply_parser.h"

#include <utility>

#include "base/strings.h"

namespace plumb {
namespace {

// Calls can be told from reasoning only by parsing that too.
ReplyStart parsed_start(const ReplyMarkup& markup) {
  const bool parses = markup.splits_reasoning || !markup.offered.tools.empty();
  return parses ? markup.start : ReplyStart::answer;
}

}  // namespace

ReplyParser::ReplyParser(const ReplyMarkup& markup)
    : markup_(&markup),
      reasoning_(parsed_start(markup), markup.marks, markup.has_grammar),
      answer_(markup.offered),
      openers_(markup.offered.openers()) {
  std::erase(openers_, "{");
}

ParsedReply ReplyParser::add(std::string_view text, bool is_last, bool is_cut) {
  ParsedReply parsed;
  for (const ReplySegment& segment : reasoning_.segments(text, is_last)) {
    if (segment.is_reasoning) {
      add_reasoning(segment.text, segment.is_closed, parsed);
    } else if (segment.recipient.empty()) {
      put_answer(answer_.add(segment.text, false), parsed);
    } else {
      add_message(segment, parsed);
    }
  }
  if (!is_last) return parsed;
  put_answer(answer_.add("", true), parsed);
  // Some models go straight from their reasoning to the calls, and never close it.
  CallParser parser(markup_->offered);
  AnswerParts unclosed = parser.add(is_cut ? "" : held_reasoning_, true);
  saw_malformed_call_ |= parser.saw_malformed_call();
  if (unclosed.text.empty() && !unclosed.calls.empty()) {
    put_answer(std::move(unclosed), parsed);
  } else {
    put_reasoning(held_reasoning_, parsed);
  }
  return parsed;
}

void ReplyParser::add_reasoning(std::string_view text, bool is_closed, ParsedReply& parsed) {
  held_reasoning_ += text;
  std::string_view certain = held_reasoning_;
  if (!is_closed) {
    certain = certain.substr(0, find_marker(certain, openers_, false).at);
    certain = certain.substr(0, size_without_space(certain));
  }
  put_reasoning(certain, parsed);
  held_reasoning_.erase(0, certain.size());
  if (is_closed) close_reasoning(parsed);
}

void ReplyParser::add_message(const ReplySegment& message, ParsedReply& parsed) {
  const OfferedTools& offered = markup_->offered;
  if (offered.tools.empty() || !offered.syntaxes.front().is_named_in_header()) {
    put_answer(answer_.add(message.text, false), parsed);
    return;
  }
  constexpr std::string_view scope = "functions.";
  std::string_view name = message.recipient;
  if (name.starts_with(scope)) name.remove_prefix(scope.size());
  TextCursor cursor{message.text};
  AnswerParts parts{.calls = read_calls(cursor, offered.syntaxes.front(), offered.tools, name)};
  if (parts.calls.empty() || !trimmed(cursor.rest()).empty()) {
    parts = {"to=" + message.recipient + " " + message.text};
    saw_malformed_call_ = true;
  }
  put_answer(std::move(parts), parsed);
}

void ReplyParser::put_reasoning(std::string_view text, ParsedReply& parsed) {
  if (markup_->splits_reasoning) {
    parsed.reasoning += unmarked(text);
  } else if (!text.empty()) {
    if (!std::exchange(is_in_think_tags_, true)) parsed.content.append(think_open).append("\n");
    parsed.content += unmarked(text);
  }
}

void ReplyParser::close_reasoning(ParsedReply& parsed) {
  if (std::exchange(is_in_think_tags_, false))
    parsed.content.append("\n").append(think_close).append("\n\n");
}

void ReplyParser::put_answer(AnswerParts parts, ParsedReply& parsed) {
  parsed.content += unmarked(parts.text);
  for (ToolCall& call : parts.calls) {
    if (calls_ != 0 && !markup_->offered.is_parallel) break;
    parsed.calls.push_back(std::move(call));
    ++calls_;
  }
}

}  // namespace plumb
