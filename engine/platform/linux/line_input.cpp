#include "platform/line_input.h"

#include <poll.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "platform/process.h"

namespace plumb {
namespace {

bool input_arrives_within(int milliseconds) {
  pollfd wait{.fd = STDIN_FILENO, .events = POLLIN};
  return ::poll(&wait, 1, milliseconds) > 0;
}

}  // namespace

bool LineInput::is_terminal() { return ::isatty(STDIN_FILENO) == 1; }

bool LineInput::has_more_at_once() const { return !read_.empty() || input_arrives_within(15); }

Result<std::optional<std::string>> LineInput::next() {
  size_t searched = 0;
  while (!ended_ && read_.find('\n', searched) == std::string::npos) {
    searched = read_.size();
    if (searched > longest_line_) {
      return failure(Code::limit_exceeded, "a line of standard input is too long",
                     {{"limit", longest_line_}}, "give text, with a message on each line");
    }
    TRY(check_interrupt());
    if (!input_arrives_within(100)) continue;
    std::array<char, 4096> bytes{};
    const ssize_t count = ::read(STDIN_FILENO, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR && errno != EAGAIN) {
      return failure(Code::read_failed, "standard input cannot be read",
                     {{"reason", std::strerror(errno)}}, "give a terminal, a pipe or a file");
    }
    ended_ = count == 0;
    if (count > 0) read_.append(bytes.data(), count);
  }
  if (read_.empty()) return std::optional<std::string>();
  std::string line = read_.substr(0, read_.find('\n'));
  read_.erase(0, line.size() + 1);
  if (line.ends_with('\r')) line.pop_back();
  return std::optional(std::move(line));
}

}  // namespace plumb
