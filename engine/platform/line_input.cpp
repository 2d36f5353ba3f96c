#include "platform/line_input.h"

#include "platform/process.h"
#include "platform/standard_input.h"
#include "platform/typed_line.h"

namespace plumb {

Finding unreadable_input(std::string reason) {
  return failure(Code::read_failed, "standard input cannot be read",
                 {{"reason", std::move(reason)}}, "give a terminal, a pipe or a file");
}

LineInput::LineInput(uint64_t longest_line)
    : longest_line_(longest_line),
      keys_(take_keys_as_typed()),
      typed_before_(keys_ && input_arrives_within(0)) {}

bool LineInput::is_terminal() { return input_is_terminal(); }

bool LineInput::has_more_at_once() const { return !read_.empty() || input_arrives_within(15); }

Result<std::optional<std::string>> LineInput::edit(size_t column) {
  TypedLine line(column, terminal_width());
  while (!ended_ && line.text().size() <= longest_line_) {
    TRY(check_interrupt());
    std::string keys;
    if (input_arrives_within(100)) ended_ = !TRY(read_arrived_input(keys));
    std::string shown;
    for (const char key : keys) {
      const bool ends = key == '\x04' || (key == '\0' && typed_before_);
      ended_ |= ends && (line.text().empty() || line.text().back() == '\n');
      if (!ended_) shown += line.press(key);
    }
    TRY(write_stream(Stream::error, shown));
    typed_before_ = false;
    const bool entered = keys.ends_with('\n') || keys.ends_with('\r');
    if (entered && line.text().ends_with('\n') && !has_more_at_once()) break;
  }
  std::string text = line.text();
  if (text.empty()) return std::optional<std::string>();
  if (text.ends_with('\n')) text.pop_back();
  return std::optional(std::move(text));
}

Result<std::optional<std::string>> LineInput::next(size_t column) {
  if (keys_) return edit(column);
  size_t searched = 0;
  while (!ended_ && read_.find('\n', searched) == std::string::npos) {
    searched = read_.size();
    if (searched > longest_line_) {
      return failure(Code::limit_exceeded, "a line of standard input is too long",
                     {{"limit", longest_line_}}, "give text, with a message on each line");
    }
    TRY(check_interrupt());
    if (input_arrives_within(100)) ended_ = !TRY(read_arrived_input(read_));
  }
  if (read_.empty()) return std::optional<std::string>();
  std::string line = read_.substr(0, read_.find('\n'));
  read_.erase(0, line.size() + 1);
  if (line.ends_with('\r')) line.pop_back();
  return std::optional(std::move(line));
}

}  // namespace plumb
