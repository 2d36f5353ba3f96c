#include "platform/child_process.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <system_error>
#include <utility>

#include "platform/linux/descriptor.h"
#include "platform/linux/system_files.h"
#include "platform/process.h"

namespace plumb {
namespace {

Finding child_failure(std::string message, std::string reason) {
  return failure(Code::worker_unreachable, std::move(message), {{"reason", std::move(reason)}},
                 "use fewer --nodes, or raise the limits on processes and open files");
}

Finding refusal_to_start(int error) {
  return child_failure("the system refused to start a process",
                       std::generic_category().message(error));
}

struct Pipe {
  static Result<Pipe> open() {
    int ends[2];
    if (::pipe2(ends, O_CLOEXEC) != 0) return refusal_to_start(errno);
    return Pipe{Descriptor(ends[0]), Descriptor(ends[1])};
  }

  Descriptor reading;
  Descriptor writing;
};

// Whether there was anything. A pipe that has ended is watched no more.
bool collect(pollfd& pipe, std::string& text) {
  constexpr size_t kept_bytes = 4 << 20;
  if (pipe.revents == 0) return false;
  char bytes[16 << 10];
  const ssize_t count = ::read(pipe.fd, bytes, sizeof(bytes));
  if (count == 0) pipe.fd = -1;
  if (count > 0) text.append(bytes, count);
  if (text.size() > 2 * kept_bytes) text.erase(0, text.size() - kept_bytes);
  return count > 0;
}

class LinuxChild final : public ChildProcess {
 public:
  LinuxChild(Descriptor output, Descriptor errors)
      : output_(std::move(output)), errors_(std::move(errors)) {}

  // With its group, since another program may be a script that has children of its own.
  ~LinuxChild() override {
    if (pid <= 0) return;
    ::kill(has_group ? -pid : pid, SIGKILL);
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

  Result<ProcessEnd> finish(double seconds) override {
    const double deadline = monotonic_seconds() + seconds;
    ProcessEnd end{.problem = "timed out"};
    pollfd pipes[] = {{.fd = output_.get(), .events = POLLIN},
                      {.fd = errors_.get(), .events = POLLIN}};
    while (monotonic_seconds() < deadline) {
      TRY(check_interrupt());
      end.peak_memory_bytes = std::max(end.peak_memory_bytes, peak_so_far());
      const std::optional<std::string> problem = ending();
      pipes[0].revents = pipes[1].revents = 0;
      ::poll(pipes, 2, problem ? 0 : 50);
      const bool printed = collect(pipes[0], end.output);
      const bool complained = collect(pipes[1], end.errors);
      if (!problem || printed || complained) continue;
      end.problem = *problem;
      break;
    }
    return end;
  }

  pid_t pid = -1;
  bool has_group = false;

 private:
  // What wait4() reports would include this process's own memory, from before the exec.
  uint64_t peak_so_far() const {
    const std::string status = read_system_file(fmt::format("/proc/{}/status", pid));
    return 1024 * leading_count(find_field(status, "VmHWM").value_or("")).value_or(0);
  }

  // It is left to be reaped, so that its number cannot go to another process before it is killed.
  std::optional<std::string> ending() const {
    siginfo_t how{};
    if (::waitid(P_PID, pid, &how, WEXITED | WNOHANG | WNOWAIT) != 0) return "it vanished";
    if (how.si_pid == 0) return std::nullopt;
    if (how.si_code != CLD_EXITED) return fmt::format("signal {}", how.si_status);
    return how.si_status == 0 ? "" : fmt::format("exit status {}", how.si_status);
  }

  Descriptor output_;
  Descriptor errors_;
};

// Between fork() and exec() nothing may allocate.
bool set_up_child(pid_t parent, bool foreign, const Pipe& output, const Pipe& errors) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::getppid() != parent || ::dup2(output.writing.get(), STDOUT_FILENO) < 0) return false;
  if (!foreign) return true;
  ::signal(SIGPIPE, SIG_DFL);
  return ::setpgid(0, 0) == 0 && ::dup2(errors.writing.get(), STDERR_FILENO) >= 0 &&
         ::dup2(::open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO) >= 0;
}

Result<std::unique_ptr<ChildProcess>> start_child(const std::string& program,
                                                  const std::vector<std::string>& words,
                                                  bool foreign) {
  std::vector<const char*> pointers(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) pointers[i] = words[i].c_str();
  Pipe output = TRY(Pipe::open());
  Pipe errors = foreign ? TRY(Pipe::open()) : Pipe{Descriptor(-1), Descriptor(-1)};
  Pipe outcome = TRY(Pipe::open());
  auto child = std::make_unique<LinuxChild>(std::move(output.reading), std::move(errors.reading));
  const pid_t parent = ::getpid();
  child->pid = ::fork();
  if (child->pid < 0) return refusal_to_start(errno);
  if (child->pid == 0) {
    if (set_up_child(parent, foreign, output, errors)) {
      ::execvp(program.c_str(), const_cast<char**>(pointers.data()));
    }
    const int error = errno;
    ::_exit(::write(outcome.writing.get(), &error, sizeof(error)) < 0 ? 126 : 127);
  }
  {
    const Descriptor closed = std::move(outcome.writing);
  }
  constexpr int starting_ms = 60'000;
  pollfd wait{.fd = outcome.reading.get(), .events = POLLIN};
  int error = 0;
  if (::poll(&wait, 1, starting_ms) > 0 && ::read(wait.fd, &error, sizeof(error)) > 0) {
    return refusal_to_start(error);
  }
  child->has_group = foreign && ::getpgid(child->pid) == child->pid;
  return child;
}

}  // namespace

Result<std::unique_ptr<ChildProcess>> start_this_program(
    const std::vector<std::string>& arguments) {
  std::vector<std::string> words = {"plumb"};
  words.insert(words.end(), arguments.begin(), arguments.end());
  // By its own name if it still has one, so that `ps` shows it.
  std::string program(4096, '\0');
  program.resize(
      std::max<ssize_t>(0, ::readlink("/proc/self/exe", program.data(), program.size())));
  if (::access(program.c_str(), X_OK) != 0) program = "/proc/self/exe";
  return start_child(program, words, false);
}

Result<std::unique_ptr<ChildProcess>> start_program(const std::vector<std::string>& words) {
  return start_child(words.front(), words, true);
}

}  // namespace plumb
