#include "chat/reasoning.h"

#include <algorithm>
#include <utility>

#include "base/strings.h"

namespace plumb {
namespace {

bool shows_in_replies(std::string_view tag, const Tokenizer& tokenizer) {
  Findings unspellable;
  const auto ids = tokenizer.encode(tag, {.add_bos = false}, unspellable);
  return ids.ok() && trimmed(tokenizer.decode(*ids, {.show_control = false})) == tag;
}

constexpr ReasoningTags reasoning_tags[] = {
    {think_open, think_close, ReplyStart::either, ReplyStart::reasoning},
    {"[THINK]", "[/THINK]", ReplyStart::either_in_brackets, ReplyStart::either_in_brackets},
    {"<|channel>thought", "<channel|>", ReplyStart::either_in_channel,
     ReplyStart::reasoning_in_channel},
    {"<|channel|>analysis<|message|>",
     "<|end|>",
     ReplyStart::header,
     ReplyStart::header,
     "<|start|>assistant",
     {"<|channel|>final<|message|>", "<|channel|>final <|constrain|>json<|message|>"}},
    {" to=self<|message|>",
     "<|eom|>",
     ReplyStart::header_with_recipient,
     ReplyStart::header_with_recipient,
     "<|start|>assistant",
     {"<|message|>", " to=user<|message|>"}}};

constexpr std::string_view header_end = "<|message|>";
constexpr size_t longest_header = 256;

// What follows the usual words of a header, the last of which may be cut short.
std::string_view after_header_words(std::string_view text) {
  constexpr std::string_view words[] = {"<|start|>",  "assistant", "<|channel|>",   "analysis",
                                        "commentary", "final",     "<|constrain|>", "json",
                                        "to=self",    "to=user",   "<|message|>"};
  while (true) {
    text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \t\r\n\xFF")));
    const auto* word = std::ranges::find_if(words, [&](std::string_view each) {
      return text.starts_with(each) || each.starts_with(text);
    });
    if (text.empty() || word == std::end(words)) return text;
    text.remove_prefix(std::min(text.size(), word->size()));
  }
}

std::string_view recipient_in(std::string_view header) {
  const size_t at = header.find("to=");
  if (at == std::string_view::npos) return {};
  header.remove_prefix(at + 3);
  return header.substr(0, header.find_first_of(" \t\r\n<\xFF"));
}

}  // namespace

const ReasoningTags* reasoning_tags_of(ReplyStart start) {
  const auto* found = std::ranges::find_if(reasoning_tags, [&](const ReasoningTags& tags) {
    return start == tags.closed || start == tags.opened;
  });
  return found == std::end(reasoning_tags) ? nullptr : found;
}

ReplyStart reply_start(const ChatTemplate& chat_template, const RenderedChat& prompt,
                       const Tokenizer& tokenizer) {
  // A tag in a message opens nothing.
  const size_t after_messages = prompt.input_ranges.empty() ? 0 : prompt.input_ranges.back().end;
  const std::string_view tail = trimmed(std::string_view(prompt.text).substr(after_messages));
  if (tail.ends_with("<|start|>assistant") && chat_template.mentions(header_end)) {
    return chat_template.mentions("<|channel|>") ? ReplyStart::header
                                                 : ReplyStart::header_with_recipient;
  }
  for (const ReasoningTags& tags : reasoning_tags) {
    if (!tags.next_message.empty()) continue;
    const bool has_tags = chat_template.mentions(tags.open) || chat_template.mentions(tags.close);
    if (has_tags && shows_in_replies(tags.close, tokenizer))
      return tail.ends_with(tags.open) ? tags.opened : tags.closed;
  }
  return ReplyStart::answer;
}

ReasoningParser::ReasoningParser(ReplyStart start, const ControlMarks& marks, bool has_one_answer)
    : has_one_answer_(has_one_answer) {
  const ReasoningTags* tags = reasoning_tags_of(start);
  if (tags == nullptr) {
    state_ = State::answer;
  } else if (!tags->next_message.empty()) {
    header_end_ = marks.marked(header_end);
    closers_ = {marks.marked(tags->close)};
    state_ = State::header;
  } else {
    open_ = marks.marked(tags->open);
    closers_ = {marks.marked(tags->close)};
    follows_tag_ = start != tags->closed;
    if (follows_tag_) state_ = State::reasoning;
  }
}

std::vector<ReplySegment> ReasoningParser::segments(std::string_view text, bool is_last) {
  held_ += text;
  std::vector<ReplySegment> all;
  if (state_ == State::undecided) find_opening_tag(is_last);
  while (state_ != State::undecided && (state_ != State::header || read_header(is_last))) {
    ReplySegment segment = take_segment(is_last);
    const bool is_closed = segment.is_closed;
    if (to_tool_.recipient.empty()) {
      all.push_back(std::move(segment));
    } else {
      to_tool_.text += segment.text;
      if (is_closed || is_last) all.push_back(std::exchange(to_tool_, {}));
    }
    if (!is_closed) break;
    state_ = open_.empty() ? State::header : State::answer;
    if (state_ == State::answer) closers_.clear();
  }
  return all;
}

void ReasoningParser::find_opening_tag(bool is_last) {
  const size_t start = std::min(held_.size(), held_.find_first_not_of(white_space));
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

// False until the header is whole. Text that does not start as a header does is the answer, and so
// is what follows a header that never ends.
bool ReasoningParser::read_header(bool is_last) {
  const std::string_view rest =
      std::string_view(held_).substr(std::min(held_.size(), held_.find_first_not_of(white_space)));
  const auto may_start_with = [&](std::string_view start) {
    return rest.starts_with(start) || (!is_last && start.starts_with(rest));
  };
  const size_t end = held_.substr(0, longest_header).find(header_end_);
  const bool is_header =
      rest.empty() || may_start_with("<|") || may_start_with("\xFF") || may_start_with("to=");
  if (!is_header || (end == std::string::npos && (is_last || held_.size() >= longest_header))) {
    if (is_header) {
      const std::string_view start = std::string_view(held_).substr(0, longest_header);
      held_.erase(0, start.size() - after_header_words(start).size());
      if (is_last && held_.empty()) return false;
    }
    state_ = State::answer;
    follows_tag_ = false;
    return true;
  }
  if (end == std::string::npos) return false;
  const std::string header = unmarked(std::string_view(held_).substr(0, end));
  const std::string_view recipient = recipient_in(header);
  const bool is_to_tool = !recipient.empty() && recipient != "self" && recipient != "user";
  if (is_to_tool) to_tool_.recipient = recipient;
  const bool reasons = recipient == "self" ||
                       (!is_to_tool && header.find("<|channel|>analysis") != std::string::npos);
  state_ = reasons ? State::reasoning : State::answer;
  if (!reasons && has_one_answer_) closers_.clear();
  held_.erase(0, end + header_end_.size());
  follows_tag_ = true;
  return true;
}

// What is certain, up to a closing tag, which is dropped.
ReplySegment ReasoningParser::take_segment(bool is_last) {
  drop_space_after_tag();
  const FoundMarker tag = find_marker(held_, closers_, is_last);
  ReplySegment segment{held_.substr(0, tag.at), state_ == State::reasoning, tag.size != 0};
  if (segment.is_reasoning) segment.text.resize(size_without_space(segment.text));
  held_.erase(0, segment.is_closed ? tag.at + tag.size : segment.text.size());
  follows_tag_ |= segment.is_closed;
  return segment;
}

void ReasoningParser::drop_space_after_tag() {
  if (!follows_tag_) return;
  held_.erase(0, held_.find_first_not_of(white_space));
  follows_tag_ = held_.empty();
}

Json reply_message(std::string_view text, ReplyStart start) {
  ReasoningParser parser(start);
  std::string reasoning;
  std::string content;
  for (const ReplySegment& segment : parser.segments(text, true))
    (segment.is_reasoning ? reasoning : content) += segment.text;
  // gpt-oss's template refuses content with headers in it.
  if (parser.is_in_reasoning() && content.empty())
    return chat_message("assistant",
                        reasoning_tags_of(start)->next_message.empty() ? text : reasoning);
  Json::Object message = chat_message("assistant", content).members();
  if (!reasoning.empty()) message.emplace_back("reasoning_content", reasoning);
  return message;
}

}  // namespace plumb
