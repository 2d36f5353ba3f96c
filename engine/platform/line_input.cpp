#include "platform/line_input.h"

#include "platform/line_editor.h"
#include "platform/process.h"
#include "platform/standard_input.h"

namespace plumb {

Finding line_too_long(uint64_t longest_line) {
  return failure(Code::limit_exceeded, "a line of standard input is too long",
                 {{"limit", longest_line}}, "give text, with a message on each line");
}

LineInput::LineInput(uint64_t longest_line)
    : longest_line_(longest_line), editor_(open_line_editor(longest_line)) {}

LineInput::~LineInput() = default;

bool LineInput::is_terminal() { return input_is_terminal(); }

// Nobody types this soon after Enter.
bool LineInput::paste_continues() const {
  return !buffer_.empty() || (editor_ && editor_->has_buffered_keys()) || input_arrives_within(15);
}

Result<std::optional<std::string>> LineInput::read_line(std::string_view prompt) {
  if (editor_) return editor_->read_line(prompt);
  TRY(write_stream(Stream::error, prompt));
  size_t searched = 0;
  while (!ended_ && buffer_.find('\n', searched) == std::string::npos) {
    searched = buffer_.size();
    if (searched > longest_line_) return line_too_long(longest_line_);
    TRY(check_interrupt());
    if (input_arrives_within(100)) ended_ = !TRY(read_arrived_input(buffer_));
  }
  if (buffer_.empty()) return std::optional<std::string>();
  std::string line = buffer_.substr(0, buffer_.find('\n'));
  buffer_.erase(0, line.size() + 1);
  if (line.ends_with('\r')) line.pop_back();
  return std::optional(std::move(line));
}

Result<std::optional<std::string>> LineInput::next(std::string_view prompt) {
  if (!is_terminal()) return read_line("");
  std::optional<std::string> text = TRY(read_line(prompt));
  while (text && paste_continues()) {
    if (text->size() > longest_line_) return line_too_long(longest_line_);
    const std::optional<std::string> more = TRY(read_line(""));
    if (!more) break;
    text->append("\n").append(*more);
  }
  if (text && editor_) editor_->add_to_history(*text);
  return text;
}

}  // namespace plumb
