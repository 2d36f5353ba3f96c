#include "platform/linux/spawn.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <system_error>

namespace plumb {
namespace {

Finding refusal_to_start(int error) {
  return child_failure("the system refused to start a process",
                       std::generic_category().message(error));
}

struct Pipe {
  static Result<Pipe> open(bool wanted = true) {
    int ends[2] = {-1, -1};
    if (wanted && ::pipe2(ends, O_CLOEXEC) != 0) return refusal_to_start(errno);
    return Pipe{Descriptor(ends[0]), Descriptor(ends[1])};
  }

  Descriptor reading;
  Descriptor writing;
};

// Other programs must not inherit the variables that hold our API keys.
std::vector<char*> environment_for(Spawned::Kind kind) {
  std::vector<char*> kept;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view name(*entry, std::strcspn(*entry, "="));
    const bool is_key = name.starts_with("PLUMB_") && name.ends_with("_API_KEY");
    if (kind == Spawned::Kind::own || !is_key) kept.push_back(*entry);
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

}  // namespace

Finding child_failure(std::string message, std::string reason) {
  return failure(Code::worker_unreachable, std::move(message), {{"reason", std::move(reason)}},
                 "use fewer --nodes, or raise the limits on processes and open files");
}

Spawned::Spawned(Descriptor its_input, Descriptor its_output, Descriptor its_errors)
    : input(std::move(its_input)), output(std::move(its_output)), errors(std::move(its_errors)) {}

Spawned::~Spawned() {
  if (pid <= 0) return;
  send(SIGKILL);
  while (::waitpid(pid, nullptr, 0) < 0 && errno == EINTR) {
  }
}

// Signals its process group, since another program may be a script that has children of its own.
void Spawned::send(int signal) const { ::kill(has_group_ ? -pid : pid, signal); }

// Does not reap the child, so that its process id cannot be reused before it is killed.
std::optional<std::string> Spawned::ending() const {
  siginfo_t how{};
  if (::waitid(P_PID, pid, &how, WEXITED | WNOHANG | WNOWAIT) != 0) return "it vanished";
  if (how.si_pid == 0) return std::nullopt;
  if (how.si_code != CLD_EXITED) {
    return fmt::format("signal {} ({})", how.si_status, ::strsignal(how.si_status));
  }
  return how.si_status == 0 ? "" : fmt::format("exit status {}", how.si_status);
}

Result<std::unique_ptr<Spawned>> Spawned::start(const std::string& program,
                                                const std::vector<std::string>& words, Kind kind) {
  std::vector<const char*> pointers(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) pointers[i] = words[i].c_str();
  const std::vector<char*> variables = environment_for(kind);
  Pipe in = TRY(Pipe::open(kind == Kind::interactive));
  Pipe out = TRY(Pipe::open());
  Pipe log = TRY(Pipe::open(kind != Kind::own));
  Pipe outcome = TRY(Pipe::open());
  auto child = std::make_unique<Spawned>(std::move(in.writing), std::move(out.reading),
                                         std::move(log.reading));
  const pid_t parent = ::getpid();
  child->pid = ::fork();
  if (child->pid < 0) return refusal_to_start(errno);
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
    return refusal_to_start(error);
  }
  child->has_group_ = kind != Kind::own && ::getpgid(child->pid) == child->pid;
  return child;
}

}  // namespace plumb
