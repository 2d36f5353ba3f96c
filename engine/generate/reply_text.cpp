#include "generate/reply_text.h"

#include <algorithm>

namespace plumb {

ReplyText::ReplyText(const Tokenizer& tokenizer, bool starts_text, std::vector<std::string> stops,
                     ControlMarks marks)
    : tokenizer_(tokenizer),
      starts_text_(starts_text),
      stops_(std::move(stops)),
      marks_(std::move(marks)) {
  for (size_t i = stops_.size(); i != 0; --i) {
    if (std::string marked = marks_.marked(stops_[i - 1]); marked != stops_[i - 1])
      stops_.push_back(std::move(marked));
  }
}

std::string ReplyText::bytes_of(TokenId id) const {
  if (marks_.names().contains(id)) return marks_.names().at(id);
  if (starts_text_) return tokenizer_.decode({&id, 1}, {.show_control = false});
  return tokenizer_.piece(id, false);
}

std::string ReplyText::add(TokenId id) {
  if (marks_.names().contains(id)) held_ += characters_.finish() + control_mark;
  held_ += characters_.push(bytes_of(id));
  starts_text_ = false;
  return release(false);
}

std::string ReplyText::finish() {
  held_ += characters_.finish();
  return release(true);
}

std::string ReplyText::release(bool all) {
  if (stopped_) return "";
  size_t end = held_.size();
  for (const std::string& stop : stops_) end = std::min(end, held_.find(stop));
  stopped_ = end != held_.size();
  const auto may_begin_a_stop = [&](size_t at) {
    const std::string_view rest = std::string_view(held_).substr(at);
    return std::ranges::any_of(stops_, [&](const auto& stop) { return stop.starts_with(rest); });
  };
  if (!all && !stopped_) {
    for (end = 0; end < held_.size() && !may_begin_a_stop(end);) ++end;
  }
  std::string certain = held_.substr(0, end);
  held_.erase(0, end);
  return certain;
}

std::vector<std::string> reply_pieces(const Tokenizer& tokenizer, const ControlMarks& marks,
                                      uint64_t vocabulary) {
  std::vector<std::string> pieces(static_cast<size_t>(vocabulary));
  for (TokenId id = 0; id < pieces.size(); ++id) {
    pieces[id] = tokenizer.piece(id, false);
    if (pieces[id].find(control_mark) != std::string::npos) pieces[id].clear();
    if (marks.names().contains(id)) pieces[id] = control_mark + marks.names().at(id);
  }
  return pieces;
}

}  // namespace plumb
