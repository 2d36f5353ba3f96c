#include "platform/child_process.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "platform/linux/spawn.h"
#include "platform/linux/system_files.h"
#include "platform/process.h"

namespace plumb {
namespace {

// Returns whether anything was read. A pipe at its end is no longer polled.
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
  explicit LinuxChild(std::unique_ptr<Spawned> child) : child_(std::move(child)) {}

  Result<std::string> read_line(double seconds) override {
    constexpr size_t longest_line = 4096;
    const double deadline = monotonic_seconds() + seconds;
    std::string line;
    while (monotonic_seconds() < deadline && line.size() < longest_line) {
      TRY(check_interrupt());
      pollfd wait{.fd = child_->output.get(), .events = POLLIN};
      if (::poll(&wait, 1, 100) <= 0) continue;
      char byte = 0;
      if (::read(child_->output.get(), &byte, 1) == 0) {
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
    pollfd pipes[] = {{.fd = child_->output.get(), .events = POLLIN},
                      {.fd = child_->errors.get(), .events = POLLIN}};
    while (monotonic_seconds() < deadline) {
      TRY(check_interrupt());
      end.peak_memory_bytes = std::max(end.peak_memory_bytes, peak_so_far());
      const std::optional<std::string> problem = child_->ending();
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

 private:
  // What wait4() reports would include this process's own memory, from before the exec.
  uint64_t peak_so_far() const {
    const std::string status = read_system_file(fmt::format("/proc/{}/status", child_->pid));
    return 1024 * leading_count(find_field(status, "VmHWM").value_or("")).value_or(0);
  }

  std::unique_ptr<Spawned> child_;
};

}  // namespace

Result<std::unique_ptr<ChildProcess>> start_this_program(
    const std::vector<std::string>& arguments) {
  std::vector<std::string> words = {"plumb"};
  // The tarball's launcher may have run the dynamic loader, which is then the executable.
  if (::getauxval(AT_BASE) == 0) words.emplace_back(program_invocation_name);
  words.insert(words.end(), arguments.begin(), arguments.end());
  // By its own name if it still has one, so that `ps` shows it.
  std::string program(4096, '\0');
  program.resize(
      std::max<ssize_t>(0, ::readlink("/proc/self/exe", program.data(), program.size())));
  if (::access(program.c_str(), X_OK) != 0) program = "/proc/self/exe";
  return std::make_unique<LinuxChild>(TRY(Spawned::start(program, words, Spawned::Kind::own)));
}

Result<std::unique_ptr<ChildProcess>> start_program(const std::vector<std::string>& words) {
  return std::make_unique<LinuxChild>(
      TRY(Spawned::start(words.front(), words, Spawned::Kind::foreign)));
}

}  // namespace plumb
