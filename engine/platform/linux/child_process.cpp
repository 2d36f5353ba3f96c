#include "platform/child_process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <system_error>

#include "platform/linux/descriptor.h"
#include "platform/process.h"

namespace plumb {
namespace {

Finding child_failure(std::string message, std::string reason) {
  return failure(Code::worker_unreachable, std::move(message), {{"reason", std::move(reason)}},
                 "use fewer --nodes, or raise the limits on processes and open files");
}

class LinuxChild final : public ChildProcess {
 public:
  explicit LinuxChild(Descriptor output) : output_(std::move(output)) {}

  ~LinuxChild() override {
    if (pid <= 0) return;
    ::kill(pid, SIGKILL);
    while (::waitpid(pid, nullptr, 0) < 0 && errno == EINTR) {
    }
  }

  Result<std::string> read_line(double seconds) override {
    constexpr size_t longest_line = 4096;
    const double deadline = monotonic_seconds() + seconds;
    std::string line;
    while (monotonic_seconds() < deadline && line.size() < longest_line) {
      TRY(check_interrupt());
      pollfd wait{.fd = output_.get(), .events = POLLIN};
      if (::poll(&wait, 1, 100) <= 0) continue;
      char byte = 0;
      if (::read(output_.get(), &byte, 1) == 0) {
        return child_failure("a process that we started has ended", "it closed its output");
      }
      if (byte == '\n') return line;
      line += byte;
    }
    return child_failure("a process that we started does not answer", "timed out");
  }

  pid_t pid = -1;

 private:
  Descriptor output_;
};

}  // namespace

Result<std::unique_ptr<ChildProcess>> start_this_program(
    const std::vector<std::string>& arguments) {
  const auto refusal = [] {
    return child_failure("the system refused to start a process",
                         std::generic_category().message(errno));
  };
  std::vector<const char*> words = {"plumb"};
  for (const std::string& argument : arguments) words.push_back(argument.c_str());
  words.push_back(nullptr);
  // By its own name if it still has one, so that `ps` shows it.
  std::string program(4096, '\0');
  program.resize(
      std::max<ssize_t>(0, ::readlink("/proc/self/exe", program.data(), program.size())));
  if (::access(program.c_str(), X_OK) != 0) program = "/proc/self/exe";

  int ends[2];
  if (::pipe2(ends, O_CLOEXEC) != 0) return refusal();
  const Descriptor write_end(ends[1]);
  auto child = std::make_unique<LinuxChild>(Descriptor(ends[0]));
  const pid_t parent = ::getpid();
  child->pid = ::fork();
  if (child->pid < 0) return refusal();
  if (child->pid != 0) return child;
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::getppid() == parent && ::dup2(write_end.get(), STDOUT_FILENO) >= 0) {
    ::execv(program.c_str(), const_cast<char**>(words.data()));
  }
  ::_exit(127);
}

}  // namespace plumb
