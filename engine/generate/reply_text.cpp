#include "generate/reply_text.h"

#include <algorithm>

namespace plumb {

std::string ReplyText::bytes_of(TokenId id) const {
  if (starts_text_) return tokenizer_.decode({&id, 1}, {.show_control = false});
  return tokenizer_.piece(id, false);
}

std::string ReplyText::add(TokenId id) {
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

}  // namespace plumb
