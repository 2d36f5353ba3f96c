#include "platform/spawn.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <system_error>

#include "platform/linux/descriptor.h"
#include "platform/linux/system_files.h"

namespace plumb {
namespace {

Finding refusal_with(int error) { return refusal_to_start(std::generic_category().message(error)); }

struct Pipe {
  static Result<Pipe> open(bool wanted = true) {
    int ends[2] = {-1, -1};
    if (wanted && ::pipe2(ends, O_CLOEXEC) != 0) return refusal_with(errno);
    return Pipe{Descriptor(ends[0]), Descriptor(ends[1])};
  }

  Descriptor reading;
  Descriptor writing;
};

// Other programs must not inherit the variables that hold our API keys.
std::vector<char*> environment_for(Spawned::Kind kind) {
  std::vector<char*> kept;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (kind == Spawned::Kind::own || !holds_api_key(*entry)) kept.push_back(*entry);
  }
  kept.push_back(nullptr);
  return kept;
}

// Between fork() and exec() nothing may allocate.
bool set_up_child(pid_t parent, const Pipe& input, const Pipe& output, const Pipe& errors) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::getppid() != parent || ::dup2(output.writing.get(), STDOUT_FILENO) < 0) return false;
  if (!errors.writing.valid()) {
    // A terminal sends Ctrl-C to the whole job, and it is for the parent to say what that ends.
    sigset_t ctrl_c;
    ::sigemptyset(&ctrl_c);
    ::sigaddset(&ctrl_c, SIGINT);
    return ::sigprocmask(SIG_BLOCK, &ctrl_c, nullptr) == 0;
  }
  ::signal(SIGPIPE, SIG_DFL);
  const int source =
      input.reading.valid() ? input.reading.get() : ::open("/dev/null", O_RDONLY | O_CLOEXEC);
  return ::setpgid(0, 0) == 0 && ::dup2(errors.writing.get(), STDERR_FILENO) >= 0 &&
         ::dup2(source, STDIN_FILENO) >= 0;
}

// A pipe at its end is no longer polled.
std::string read_ready(pollfd& pipe) {
  if (pipe.revents == 0) return {};
  char bytes[64 << 10];
  const ssize_t count = ::read(pipe.fd, bytes, sizeof(bytes));
  if (count == 0) pipe.fd = -1;
  return {bytes, static_cast<size_t>(std::max<ssize_t>(count, 0))};
}

class LinuxChild final : public Spawned {
 public:
  LinuxChild(Descriptor input, Descriptor output, Descriptor errors)
      : input_(std::move(input)), output_(std::move(output)), errors_(std::move(errors)) {
    if (input_.valid()) ::fcntl(input_.get(), F_SETFL, O_NONBLOCK);
  }

  ~LinuxChild() override {
    if (pid <= 0) return;
    send(SIGKILL);
    while (::waitpid(pid, nullptr, 0) < 0 && errno == EINTR) {
    }
  }

  // Does not reap the child, so that its process id cannot be reused before it is killed.
  std::optional<std::string> ending() const override {
    siginfo_t how{};
    if (::waitid(P_PID, pid, &how, WEXITED | WNOHANG | WNOWAIT) != 0) return "it vanished";
    if (how.si_pid == 0) return std::nullopt;
    if (how.si_code != CLD_EXITED) {
      return fmt::format("signal {} ({})", how.si_status, ::strsignal(how.si_status));
    }
    return how.si_status == 0 ? "" : fmt::format("exit status {}", how.si_status);
  }

  bool ask_to_end() const override {
    send(SIGTERM);
    return true;
  }

  // What wait4() reports would include this process's own memory, from before the exec.
  uint64_t peak_memory() const override {
    const std::string status = read_system_file(fmt::format("/proc/{}/status", pid));
    return 1024 * leading_count(find_field(status, "VmHWM").value_or("")).value_or(0);
  }

  Printed read(int milliseconds) override {
    Printed printed;
    const auto is_open = [this] { return pipes_[0].fd >= 0 || pipes_[1].fd >= 0; };
    if (is_open() && ::poll(pipes_, 2, milliseconds) > 0)
      printed = {read_ready(pipes_[0]), read_ready(pipes_[1])};
    printed.is_last = !is_open();
    return printed;
  }

  std::optional<size_t> write(std::string_view bytes, int milliseconds) override {
    pollfd wait{.fd = input_.get(), .events = POLLOUT};
    if (::poll(&wait, 1, milliseconds) <= 0) return 0;
    if ((wait.revents & POLLERR) != 0) return std::nullopt;
    return std::max<ssize_t>(::write(wait.fd, bytes.data(), bytes.size()), 0);
  }

  pid_t pid = -1;
  bool has_group = false;

 private:
  // To its process group, since another program may be a script that has children of its own.
  void send(int signal) const { ::kill(has_group ? -pid : pid, signal); }

  Descriptor input_;
  Descriptor output_;
  Descriptor errors_;
  pollfd pipes_[2] = {{.fd = output_.get(), .events = POLLIN},
                      {.fd = errors_.get(), .events = POLLIN}};
};

// By its own name if it still has one, so that `ps` shows it.
std::string this_program() {
  std::string path(4096, '\0');
  path.resize(std::max<ssize_t>(0, ::readlink("/proc/self/exe", path.data(), path.size())));
  return ::access(path.c_str(), X_OK) == 0 ? path : "/proc/self/exe";
}

}  // namespace

Result<std::unique_ptr<Spawned>> Spawned::start(const std::vector<std::string>& words, Kind kind) {
  const std::string program = kind == Kind::own ? this_program() : words.front();
  std::vector<const char*> pointers;
  pointers.reserve(words.size() + 3);
  if (kind == Kind::own) pointers.push_back("plumb");
  // The tarball's launcher may have run the dynamic loader, which is then the executable.
  if (kind == Kind::own && ::getauxval(AT_BASE) == 0) pointers.push_back(program_invocation_name);
  for (const std::string& word : words) pointers.push_back(word.c_str());
  pointers.push_back(nullptr);
  const std::vector<char*> variables = environment_for(kind);
  Pipe in = TRY(Pipe::open(kind == Kind::interactive));
  Pipe out = TRY(Pipe::open());
  Pipe log = TRY(Pipe::open(kind != Kind::own));
  Pipe outcome = TRY(Pipe::open());
  auto child = std::make_unique<LinuxChild>(std::move(in.writing), std::move(out.reading),
                                            std::move(log.reading));
  const pid_t parent = ::getpid();
  child->pid = ::fork();
  if (child->pid < 0) return refusal_with(errno);
  if (child->pid == 0) {
    if (set_up_child(parent, in, out, log)) {
      ::execvpe(program.c_str(), const_cast<char**>(pointers.data()), variables.data());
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
    return refusal_with(error);
  }
  child->has_group = kind != Kind::own && ::getpgid(child->pid) == child->pid;
  return child;
}

}  // namespace plumb
