#include "chat/reasoning.h"

#include <algorithm>
#include <utility>

#include "base/strings.h"

namespace plumb {
namespace {

constexpr std::string_view tag_padding = " \t\r\n";

size_t size_without_padding(std::string_view text) {
  const size_t last = text.find_last_not_of(tag_padding);
  return last == std::string_view::npos ? 0 : last + 1;
}

bool shows_in_replies(std::string_view tag, const Tokenizer& tokenizer) {
  Findings unspellable;
  const auto ids = tokenizer.encode(tag, {.add_bos = false}, unspellable);
  return ids.ok() && trimmed(tokenizer.decode(*ids, {.show_control = false})) == tag;
}

}  // namespace

ReplyStart reply_start(const ChatTemplate& chat_template, const RenderedChat& prompt,
                       const Tokenizer& tokenizer) {
  const bool has_tags = chat_template.mentions(think_open) || chat_template.mentions(think_close);
  if (!has_tags || !shows_in_replies(think_close, tokenizer)) return ReplyStart::answer;
  // A tag in a message opens nothing.
  const size_t after_messages = prompt.input_ranges.empty() ? 0 : prompt.input_ranges.back().end;
  const std::string_view tail = trimmed(std::string_view(prompt.text).substr(after_messages));
  return tail.ends_with(think_open) ? ReplyStart::reasoning : ReplyStart::either;
}

ReasoningParser::ReasoningParser(ReplyStart start) : follows_tag_(start == ReplyStart::reasoning) {
  if (start == ReplyStart::answer) state_ = State::answer;
  if (start == ReplyStart::reasoning) state_ = State::reasoning;
}

ReplyParts ReasoningParser::add(std::string_view text, bool is_last) {
  held_ += text;
  ReplyParts parts;
  if (state_ == State::undecided) find_opening_tag(is_last);
  if (state_ == State::reasoning) parts.reasoning = take_reasoning(is_last);
  if (state_ == State::answer) {
    drop_space_after_tag();
    parts.content = std::exchange(held_, {});
  }
  return parts;
}

void ReasoningParser::find_opening_tag(bool is_last) {
  const size_t start = std::min(held_.size(), held_.find_first_not_of(tag_padding));
  const std::string_view rest = std::string_view(held_).substr(start);
  if (rest.starts_with(think_open)) {
    held_.erase(0, start + think_open.size());
    state_ = State::reasoning;
    follows_tag_ = true;
  } else if (is_last || !think_open.starts_with(rest)) {
    state_ = State::answer;
  }
}

std::string ReasoningParser::take_reasoning(bool is_last) {
  drop_space_after_tag();
  const std::string_view held = held_;
  const size_t tag = held.find(think_close);
  size_t end = std::min(tag, held.size());
  if (tag == std::string_view::npos && !is_last) {
    const size_t bracket = held.rfind('<');
    if (bracket < end && think_close.starts_with(held.substr(bracket))) end = bracket;
  }
  std::string reasoning(held.substr(0, size_without_padding(held.substr(0, end))));
  if (tag == std::string_view::npos) {
    held_.erase(0, reasoning.size());
  } else {
    held_.erase(0, tag + think_close.size());
    state_ = State::answer;
    follows_tag_ = true;
  }
  return reasoning;
}

void ReasoningParser::drop_space_after_tag() {
  if (!follows_tag_) return;
  held_.erase(0, held_.find_first_not_of(tag_padding));
  follows_tag_ = held_.empty();
}

Json reply_message(std::string_view text, ReplyStart start) {
  ReasoningParser parser(start);
  const ReplyParts parts = parser.add(text, true);
  if (parser.is_in_reasoning()) return chat_message("assistant", text);
  Json::Object message = chat_message("assistant", parts.content).members();
  if (!parts.reasoning.empty()) message.emplace_back("reasoning_content", parts.reasoning);
  return message;
}

}  // namespace plumb
