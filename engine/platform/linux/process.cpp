#include "platform/process.h"

#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>

#include "platform/output_file.h"

namespace plumb {
namespace {

std::atomic<int> caught_signal;
std::atomic<bool> ctrl_c_pressed;

// The alarm is the deadline for unwinding. A second signal cannot serve as that, since `timeout`
// and shells often deliver one signal twice.
void remember_signal(int number) {
  constexpr unsigned grace_seconds = 5;
  if (caught_signal.exchange(number) == 0) ::alarm(grace_seconds);
}

void stop_waiting(int /*alarm*/) { reraise_interrupt(); }

void set_handler(int number, void (*handler)(int)) {
  struct sigaction action{};  // Without SA_RESTART, so that a blocked read notices.
  action.sa_handler = handler;
  ::sigaction(number, &action, nullptr);
}

int descriptor_of(Stream stream) { return stream == Stream::out ? STDOUT_FILENO : STDERR_FILENO; }

}  // namespace

std::optional<std::string> environment_variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

bool is_terminal(Stream stream) { return ::isatty(descriptor_of(stream)) == 1; }

Status write_stream(Stream stream, std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = ::write(descriptor_of(stream), text.data(), text.size());
    if (written >= 0) {
      text.remove_prefix(written);
    } else if (errno == EAGAIN || errno == EINTR) {  // Some parents hand down non-blocking pipes.
      TRY(check_interrupt());
      pollfd wait{.fd = descriptor_of(stream), .events = POLLOUT};
      ::poll(&wait, 1, 100);
    } else {
      return write_failure(stream == Stream::out ? "standard output" : "standard error", errno);
    }
  }
  return {};
}

void catch_interrupts() {
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction inherited{};
    ::sigaction(number, nullptr, &inherited);
    if (number == SIGHUP && inherited.sa_handler == SIG_IGN) continue;  // Under nohup.
    set_handler(number, remember_signal);
  }
  set_handler(SIGALRM, stop_waiting);
  set_handler(SIGPIPE, SIG_IGN);
  set_handler(SIGXFSZ, SIG_IGN);
}

GentleCtrlC::GentleCtrlC() {
  ctrl_c_pressed = false;
  set_handler(SIGINT, [](int /*number*/) { ctrl_c_pressed = true; });
}

GentleCtrlC::~GentleCtrlC() { set_handler(SIGINT, remember_signal); }

bool GentleCtrlC::pressed() { return ctrl_c_pressed; }

void allow_many_open_files() {
  rlimit files{};
  if (::getrlimit(RLIMIT_NOFILE, &files) != 0) return;
  files.rlim_cur = std::max(files.rlim_cur, std::min<rlim_t>(files.rlim_max, 1 << 17));
  ::setrlimit(RLIMIT_NOFILE, &files);
}

Status check_interrupt() {
  const int number = caught_signal.load(std::memory_order_relaxed);
  if (number == 0) return {};
  return failure(Code::interrupted, "stopped by a signal", {{"signal", number}});
}

void interrupt_for_closed_pipe() {
  int none = 0;
  caught_signal.compare_exchange_strong(none, SIGPIPE);
}

void reraise_interrupt() {
  const int number = caught_signal;
  if (number == 0) return;
  set_handler(number, SIG_DFL);
  std::raise(number);
}

}  // namespace plumb
