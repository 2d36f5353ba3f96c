#include "platform/spawn.h"

#include <fmt/core.h>

#include <array>
#include <atomic>

#include "platform/windows/child_command.h"
#include "platform/windows/win32.h"

// After windows.h, which it needs.
#include <psapi.h>

namespace plumb {
namespace {

constexpr DWORD pipe_bytes = 64 << 10;

Finding last_refusal_to_start() { return refusal_to_start(win32::error_text(::GetLastError())); }

// A named pipe, since only those can be waited for with a deadline.
class Pipe {
 public:
  Pipe() = default;
  Pipe(const Pipe&) = delete;
  Pipe& operator=(const Pipe&) = delete;

  ~Pipe() {
    if (!is_pending_) return;
    ::CancelIoEx(ours_->get(), &request_);
    outcome(true);  // Until then the system may write to the buffer.
  }

  // Returns the child's end. `direction` is ours: PIPE_ACCESS_INBOUND or PIPE_ACCESS_OUTBOUND.
  Result<win32::Handle> open(DWORD direction) {
    static std::atomic<uint64_t> serial;
    const std::wstring name = win32::wide(fmt::format(
        R"(\\.\pipe\plumb-{}-{}-{})", ::GetCurrentProcessId(), ::GetTickCount64(), serial++));
    ours_.emplace(::CreateNamedPipeW(
        name.c_str(), direction | FILE_FLAG_OVERLAPPED | FILE_FLAG_FIRST_PIPE_INSTANCE,
        PIPE_REJECT_REMOTE_CLIENTS, 1, pipe_bytes, pipe_bytes, 0, nullptr));
    if (!ours_->valid() || !done_.valid()) return last_refusal_to_start();
    SECURITY_ATTRIBUTES inherited{sizeof(inherited), nullptr, TRUE};
    const DWORD access = direction == PIPE_ACCESS_INBOUND ? GENERIC_WRITE | FILE_READ_ATTRIBUTES
                                                          : GENERIC_READ | FILE_WRITE_ATTRIBUTES;
    win32::Handle theirs(
        ::CreateFileW(name.c_str(), access, 0, &inherited, OPEN_EXISTING, 0, nullptr));
    if (!theirs.valid()) return last_refusal_to_start();
    is_open_ = true;
    return theirs;
  }

  bool is_open() const { return is_open_; }
  HANDLE event() const { return done_.get(); }

  void start_reading() {
    if (!is_open_ || is_pending_) return;
    note_start(::ReadFile(ours_->get(), buffer_.data(), pipe_bytes, nullptr, fresh_request()));
  }

  std::string take_read() { return {buffer_.data(), outcome(false)}; }

  // A write that is not over stays pending, so the next call must have the same bytes.
  size_t write(std::string_view bytes, int milliseconds) {
    if (is_open_ && !is_pending_) {
      const auto count = static_cast<DWORD>(bytes.copy(buffer_.data(), pipe_bytes));
      note_start(::WriteFile(ours_->get(), buffer_.data(), count, nullptr, fresh_request()));
    }
    if (is_pending_) ::WaitForSingleObject(event(), milliseconds);
    return outcome(false);
  }

 private:
  OVERLAPPED* fresh_request() {
    request_ = {};
    request_.hEvent = event();
    return &request_;
  }

  void note_start(BOOL is_done) {
    is_open_ = is_pending_ = is_done || ::GetLastError() == ERROR_IO_PENDING;
  }

  // The bytes that the pending request has moved; 0 while it goes on.
  size_t outcome(bool waits) {
    if (!is_pending_) return 0;
    DWORD count = 0;
    const bool is_done = ::GetOverlappedResult(ours_->get(), &request_, &count, waits);
    is_pending_ = !is_done && ::GetLastError() == ERROR_IO_INCOMPLETE;
    is_open_ = is_done || is_pending_;
    return is_done ? count : 0;
  }

  std::optional<win32::Handle> ours_;
  const win32::Handle done_{::CreateEventW(nullptr, TRUE, FALSE, nullptr)};
  OVERLAPPED request_{};
  std::array<char, pipe_bytes> buffer_{};
  bool is_open_ = false;
  bool is_pending_ = false;
};

// Invalid if this process has none.
win32::Handle inheritable_copy(HANDLE handle) {
  HANDLE copy = nullptr;
  ::DuplicateHandle(::GetCurrentProcess(), handle, ::GetCurrentProcess(), &copy, 0, TRUE,
                    DUPLICATE_SAME_ACCESS);
  return win32::Handle(copy);
}

win32::Handle null_device() {
  return inheritable_copy(win32::open(R"(\\.\NUL)", GENERIC_READ | GENERIC_WRITE).get());
}

win32::Handle own_errors() {
  win32::Handle errors = inheritable_copy(::GetStdHandle(STD_ERROR_HANDLE));
  return errors.valid() ? std::move(errors) : null_device();
}

// A program that crashes prints nothing, and leaves the exception as its status.
std::string ending_of(DWORD status) {
  constexpr std::pair<DWORD, std::string_view> names[] = {{0xC0000005, "access violation"},
                                                          {0xC000001D, "illegal instruction"},
                                                          {0xC0000094, "integer division by zero"},
                                                          {0xC00000FD, "stack overflow"},
                                                          {0xC0000135, "a DLL is missing"},
                                                          {0xC0000139, "a DLL lacks a function"},
                                                          {0xC000013A, "interrupted"},
                                                          {0xC0000374, "heap corruption"},
                                                          {0xC0000409, "aborted"},
                                                          {0x80000003, "breakpoint"},
                                                          {0xE06D7363, "uncaught in C++"}};
  if (status == 0) return "";
  const bool is_exception = status >> 24 == 0xC0 || status >> 24 == 0x80 || status == 0xE06D7363;
  if (!is_exception) return fmt::format("exit status {}", status);
  const auto* named = std::ranges::find(names, status, &std::pair<DWORD, std::string_view>::first);
  return fmt::format("exception 0x{:X}{}", status,
                     named == std::end(names) ? "" : fmt::format(" ({})", named->second));
}

// The child and all that it starts are in a job, which ends when our handle to it closes.
class WindowsChild final : public Spawned {
 public:
  ~WindowsChild() override {
    if (!process_) return;
    ::TerminateJobObject(job_.get(), 1);
    // Until they are gone they hold their ports, and files that are about to be removed.
    JOBOBJECT_BASIC_ACCOUNTING_INFORMATION job{};
    for (const ULONGLONG deadline = ::GetTickCount64() + 10'000;
         ::QueryInformationJobObject(job_.get(), JobObjectBasicAccountingInformation, &job,
                                     sizeof(job), nullptr) &&
         job.ActiveProcesses != 0 && ::GetTickCount64() < deadline;)
      ::Sleep(5);
    ::WaitForSingleObject(process_->get(), 10'000);
  }

  Status start(win32::ChildCommand command, Kind kind) {
    const win32::Handle input =
        kind == Kind::interactive ? TRY(input_.open(PIPE_ACCESS_OUTBOUND)) : null_device();
    const win32::Handle output = TRY(output_.open(PIPE_ACCESS_INBOUND));
    const win32::Handle errors =
        kind == Kind::own ? own_errors() : TRY(errors_.open(PIPE_ACCESS_INBOUND));
    std::array streams = {input.get(), output.get(), errors.get()};

    SIZE_T bytes = 0;
    ::InitializeProcThreadAttributeList(nullptr, 1, 0, &bytes);
    std::vector<std::byte> attributes(bytes);
    STARTUPINFOEXW startup{{.cb = sizeof(startup),
                            .dwFlags = STARTF_USESTDHANDLES,
                            .hStdInput = streams[0],
                            .hStdOutput = streams[1],
                            .hStdError = streams[2]},
                           reinterpret_cast<LPPROC_THREAD_ATTRIBUTE_LIST>(attributes.data())};
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits{};
    limits.BasicLimitInformation.LimitFlags =
        JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION;
    // Children inherit this. A crash or a missing DLL would otherwise wait in a dialog.
    ::SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX);
    // In a group of its own it gets no Ctrl-C: it is for the parent to say what that ends.
    constexpr DWORD flags = CREATE_SUSPENDED | CREATE_NEW_PROCESS_GROUP |
                            CREATE_UNICODE_ENVIRONMENT | EXTENDED_STARTUPINFO_PRESENT;
    PROCESS_INFORMATION started{};
    if (!::InitializeProcThreadAttributeList(startup.lpAttributeList, 1, 0, &bytes))
      return last_refusal_to_start();
    const std::unique_ptr<_PROC_THREAD_ATTRIBUTE_LIST, decltype(&::DeleteProcThreadAttributeList)>
        list(startup.lpAttributeList, ::DeleteProcThreadAttributeList);
    if (!::UpdateProcThreadAttribute(list.get(), 0, PROC_THREAD_ATTRIBUTE_HANDLE_LIST,
                                     streams.data(), sizeof(streams), nullptr, nullptr) ||
        !::SetInformationJobObject(job_.get(), JobObjectExtendedLimitInformation, &limits,
                                   sizeof(limits)) ||
        !::CreateProcessW(command.program.c_str(), command.line.data(), nullptr, nullptr, TRUE,
                          flags, command.environment.data(), nullptr, &startup.StartupInfo,
                          &started))
      return last_refusal_to_start();
    process_.emplace(started.hProcess);
    const win32::Handle thread(started.hThread);
    if (!::AssignProcessToJobObject(job_.get(), started.hProcess)) {
      Finding refusal = last_refusal_to_start();
      ::TerminateProcess(started.hProcess, 1);
      return refusal;
    }
    ::ResumeThread(thread.get());
    return {};
  }

  std::optional<std::string> ending() const override {
    if (::WaitForSingleObject(process_->get(), 0) == WAIT_TIMEOUT) return std::nullopt;
    DWORD status = 0;
    return ::GetExitCodeProcess(process_->get(), &status) ? ending_of(status) : "it vanished";
  }

  // Without a console there is no Ctrl-Break.
  bool ask_to_end() const override {
    return ending() ||
           ::GenerateConsoleCtrlEvent(CTRL_BREAK_EVENT, ::GetProcessId(process_->get()));
  }

  uint64_t peak_memory() const override {
    PROCESS_MEMORY_COUNTERS counters{};
    ::GetProcessMemoryInfo(process_->get(), &counters, sizeof(counters));
    return counters.PeakWorkingSetSize;
  }

  Printed read(int milliseconds) override {
    std::vector<HANDLE> events;
    for (Pipe* pipe : {&output_, &errors_}) {
      pipe->start_reading();
      if (pipe->is_open()) events.push_back(pipe->event());
    }
    if (!events.empty())
      ::WaitForMultipleObjects(static_cast<DWORD>(events.size()), events.data(), FALSE,
                               milliseconds);
    return {output_.take_read(), errors_.take_read(), !output_.is_open() && !errors_.is_open()};
  }

  std::optional<size_t> write(std::string_view bytes, int milliseconds) override {
    const size_t taken = input_.write(bytes, milliseconds);
    return input_.is_open() ? std::optional(std::min(taken, bytes.size())) : std::nullopt;
  }

 private:
  const win32::Handle job_{::CreateJobObjectW(nullptr, nullptr)};
  std::optional<win32::Handle> process_;
  Pipe input_;
  Pipe output_;
  Pipe errors_;
};

}  // namespace

Result<std::unique_ptr<Spawned>> Spawned::start(const std::vector<std::string>& words, Kind kind) {
  auto child = std::make_unique<WindowsChild>();
  TRY(child->start(TRY(win32::ChildCommand::of(words, kind)), kind));
  return child;
}

}  // namespace plumb
