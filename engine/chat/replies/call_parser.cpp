#include "chat/replies/call_parser.h"

#include <utility>

namespace plumb {

std::vector<std::string> OfferedTools::openers() const {
  std::vector<std::string> all;
  for (const CallSyntax& syntax : syntaxes) {
    if (!tools.empty() && !syntax.is_named_in_header()) all.push_back(syntax.opener());
  }
  return all;
}

CallParser::CallParser(const OfferedTools& offered)
    : offered_(&offered), openers_(offered.openers()) {}

AnswerParts CallParser::add(std::string_view text, bool is_last) {
  if (openers_.empty()) return {std::string(text)};
  held_ += text;
  AnswerParts parts;
  if (!is_last && held_.size() < retry_size_) return parts;
  const bool only_at_start = offered_->only_at_start || offered_->syntaxes.front().is_bare();
  std::string_view rest = held_;
  while (!rest.empty()) {
    const FoundMarker opener = find_marker(rest, openers_, is_last);
    put_text(rest.substr(0, opener.at), parts);
    rest.remove_prefix(opener.at);
    if (only_at_start && has_text_) put_text(std::exchange(rest, {}), parts);
    if (rest.empty() || opener.size == 0 || !take_call(rest, is_last, parts)) break;
  }
  held_.erase(0, held_.size() - rest.size());
  retry_size_ = held_.size() + held_.size() / 16;
  if (is_last && !follows_call_) parts.text += std::exchange(space_, {});
  return parts;
}

// False if that has to wait for more.
bool CallParser::take_call(std::string_view& rest, bool is_last, AnswerParts& parts) {
  size_t malformed_size = 1;
  for (const CallSyntax& syntax : offered_->syntaxes) {
    if (!rest.starts_with(syntax.opener())) continue;
    TextCursor cursor{rest};
    const std::vector<ToolCall> calls = read_calls(cursor, syntax, offered_->tools);
    if (cursor.saw_end && !is_last) return false;
    if (!calls.empty()) {
      parts.calls.insert(parts.calls.end(), calls.begin(), calls.end());
      rest.remove_prefix(cursor.at);
      follows_call_ = true;
      return true;
    }
    // What was read is skipped: a call quoted in the arguments of a broken one is no call.
    malformed_size = std::max(malformed_size, cursor.saw_end ? rest.size() : cursor.at);
  }
  saw_malformed_call_ |=
      !offered_->syntaxes.front().is_bare() ||
      rest.substr(0, malformed_size).find("\"parameters\"") != std::string_view::npos;
  put_text(rest.substr(0, malformed_size), parts);
  rest.remove_prefix(malformed_size);
  return true;
}

void CallParser::put_text(std::string_view text, AnswerParts& parts) {
  const size_t begin = std::min(text.size(), text.find_first_not_of(white_space));
  space_ += text.substr(0, begin);
  if (begin == text.size()) return;
  const size_t end = text.find_last_not_of(white_space) + 1;
  if (has_text_ || !follows_call_) parts.text += space_;
  parts.text += text.substr(begin, end - begin);
  space_ = text.substr(end);
  has_text_ = true;
  follows_call_ = false;
}

}  // namespace plumb
