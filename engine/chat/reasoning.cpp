#include "chat/reasoning.h"

#include <algorithm>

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

struct ReasoningTags {
  std::string_view open;
  std::string_view close;
  ReplyStart closed;
  ReplyStart opened;  // By the prompt, which Mistral's never does.
};

constexpr ReasoningTags reasoning_tags[] = {
    {think_open, think_close, ReplyStart::either, ReplyStart::reasoning},
    {"[THINK]", "[/THINK]", ReplyStart::either_in_brackets, ReplyStart::either_in_brackets},
    {"<|channel>thought", "<channel|>", ReplyStart::either_in_channel,
     ReplyStart::reasoning_in_channel}};

constexpr std::string_view header_end = "<|message|>";

}  // namespace

ReplyStart reply_start(const ChatTemplate& chat_template, const RenderedChat& prompt,
                       const Tokenizer& tokenizer) {
  // A tag in a message opens nothing.
  const size_t after_messages = prompt.input_ranges.empty() ? 0 : prompt.input_ranges.back().end;
  const std::string_view tail = trimmed(std::string_view(prompt.text).substr(after_messages));
  if (tail.ends_with("<|start|>assistant") && chat_template.mentions(header_end))
    return ReplyStart::header;
  for (const ReasoningTags& tags : reasoning_tags) {
    const bool has_tags = chat_template.mentions(tags.open) || chat_template.mentions(tags.close);
    if (has_tags && shows_in_replies(tags.close, tokenizer))
      return tail.ends_with(tags.open) ? tags.opened : tags.closed;
  }
  return ReplyStart::answer;
}

ReasoningParser::ReasoningParser(ReplyStart start) {
  if (start == ReplyStart::answer) state_ = State::answer;
  if (start == ReplyStart::header) {
    closers_ = {"<|end|>", "<|eom|>"};
    state_ = State::header;
  }
  for (const ReasoningTags& tags : reasoning_tags) {
    if (start != tags.closed && start != tags.opened) continue;
    open_ = tags.open;
    closers_ = {tags.close};
    follows_tag_ = start != tags.closed;
    if (follows_tag_) state_ = State::reasoning;
  }
}

ReplyParts ReasoningParser::add(std::string_view text, bool is_last) {
  held_ += text;
  ReplyParts parts;
  if (state_ == State::undecided) find_opening_tag(is_last);
  while (state_ != State::undecided && (state_ != State::header || read_header(is_last))) {
    if (!take_text(state_ == State::reasoning ? parts.reasoning : parts.content, is_last)) break;
    state_ = open_.empty() ? State::header : State::answer;
    if (state_ == State::answer) closers_.clear();
  }
  return parts;
}

void ReasoningParser::find_opening_tag(bool is_last) {
  const size_t start = std::min(held_.size(), held_.find_first_not_of(tag_padding));
  const std::string_view rest = std::string_view(held_).substr(start);
  if (rest.starts_with(open_)) {
    held_.erase(0, start + open_.size());
    state_ = State::reasoning;
    follows_tag_ = true;
  } else if (is_last || !open_.starts_with(rest)) {
    state_ = State::answer;
    closers_.clear();
  }
}

// False until the header is whole. Text that does not start as a header does is the answer.
bool ReasoningParser::read_header(bool is_last) {
  const std::string_view rest = trimmed(held_);
  const auto may_start_with = [&](std::string_view start) {
    return rest.starts_with(start) || (!is_last && start.starts_with(rest));
  };
  if (!rest.empty() && !may_start_with("<|") && !may_start_with("to=")) {
    state_ = State::answer;
    return true;
  }
  const size_t end = held_.find(header_end);
  if (end == std::string::npos) return false;
  const bool reasons = std::min(held_.find("<|channel|>analysis"), held_.find("to=self")) < end;
  state_ = reasons ? State::reasoning : State::answer;
  held_.erase(0, end + header_end.size());
  follows_tag_ = true;
  return true;
}

// Moves what is certain to `text`. True if that ended at a closing tag, which is dropped.
bool ReasoningParser::take_text(std::string& text, bool is_last) {
  drop_space_after_tag();
  const std::string_view held = held_;
  size_t end = held.size();
  size_t tag_bytes = 0;
  for (const std::string_view close : closers_) {
    if (const size_t tag = held.find(close); tag < end) {
      end = tag;
      tag_bytes = close.size();
    } else if (const size_t bracket = held.rfind(close[0]);
               !is_last && bracket < end && close.starts_with(held.substr(bracket))) {
      end = bracket;
    }
  }
  const size_t taken = state_ == State::reasoning ? size_without_padding(held.substr(0, end)) : end;
  text += held.substr(0, taken);
  held_.erase(0, tag_bytes == 0 ? taken : end + tag_bytes);
  follows_tag_ |= tag_bytes != 0;
  return tag_bytes != 0;
}

void ReasoningParser::drop_space_after_tag() {
  if (!follows_tag_) return;
  held_.erase(0, held_.find_first_not_of(tag_padding));
  follows_tag_ = held_.empty();
}

Json reply_message(std::string_view text, ReplyStart start) {
  ReasoningParser parser(start);
  const ReplyParts parts = parser.add(text, true);
  // gpt-oss's template refuses content with headers in it.
  if (parser.is_in_reasoning() && parts.content.empty())
    return chat_message("assistant", start == ReplyStart::header ? parts.reasoning : text);
  Json::Object message = chat_message("assistant", parts.content).members();
  if (!parts.reasoning.empty()) message.emplace_back("reasoning_content", parts.reasoning);
  return message;
}

}  // namespace plumb
