#include "platform/process.h"

#include <atomic>
#include <csignal>

#include "base/byte_source.h"
#include "platform/windows/win32.h"

namespace plumb {
namespace {

// Windows has no signals, so findings give the numbers that these events have on Linux.
constexpr int closed_pipe = 13;
std::atomic<int> caught_event;
std::atomic<bool> ctrl_c_is_gentle;
std::atomic<bool> ctrl_c_pressed;

// Windows calls this on a thread of its own, and ends the process when it returns FALSE.
BOOL WINAPI remember_event(DWORD event) {
  constexpr DWORD grace_milliseconds = 5000;
  if (event == CTRL_C_EVENT && ctrl_c_is_gentle) {
    ctrl_c_pressed = true;
    return TRUE;
  }
  caught_event = event == CTRL_C_EVENT || event == CTRL_BREAK_EVENT ? SIGINT : SIGTERM;
  ::Sleep(grace_milliseconds);
  return FALSE;
}

HANDLE handle_of(Stream stream) {
  return ::GetStdHandle(stream == Stream::out ? STD_OUTPUT_HANDLE : STD_ERROR_HANDLE);
}

std::optional<DWORD> console_mode(Stream stream) {
  DWORD mode = 0;
  if (!::GetConsoleMode(handle_of(stream), &mode)) return std::nullopt;
  return mode;
}

}  // namespace

std::optional<std::string> environment_variable(const char* name) {
  const std::wstring key = win32::wide(name);
  const std::wstring value = win32::text_from(
      [&](wchar_t* out, DWORD room) { return ::GetEnvironmentVariableW(key.c_str(), out, room); });
  if (!value.empty()) return win32::narrow(value);
  return key == L"HOME" ? environment_variable("USERPROFILE") : std::nullopt;
}

// A console counts only if it will act on escape sequences.
bool is_terminal(Stream stream) {
  const std::optional<DWORD> mode = console_mode(stream);
  return mode && ::SetConsoleMode(handle_of(stream), *mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
}

Status write_stream(Stream stream, std::string_view text) {
  const std::string name = stream == Stream::out ? "standard output" : "standard error";
  if (!console_mode(stream)) return win32::write_all(handle_of(stream), name, bytes_of(text));
  // A console would take bytes to be in its own code page.
  const std::wstring characters = win32::wide(text);
  for (std::wstring_view rest = characters; !rest.empty();) {
    DWORD written = 0;
    if (!::WriteConsoleW(handle_of(stream), rest.data(), win32::transfer_size(rest.size()),
                         &written, nullptr) ||
        written == 0) {
      return win32::last_write_failure(name);
    }
    rest.remove_prefix(written);
  }
  return {};
}

void catch_interrupts() { ::SetConsoleCtrlHandler(remember_event, TRUE); }

GentleCtrlC::GentleCtrlC() {
  ctrl_c_pressed = false;
  ctrl_c_is_gentle = true;
}

GentleCtrlC::~GentleCtrlC() { ctrl_c_is_gentle = false; }

bool GentleCtrlC::pressed() { return ctrl_c_pressed; }

void allow_many_open_files() {}  // Handles have no such limit.

Status check_interrupt() {
  const int number = caught_event.load(std::memory_order_relaxed);
  if (number == 0) return {};
  return failure(Code::interrupted, "stopped by a signal", {{"signal", number}});
}

void interrupt_for_closed_pipe() {
  int none = 0;
  caught_event.compare_exchange_strong(none, closed_pipe);
}

void reraise_interrupt() {
  if (caught_event != 0) ::ExitProcess(STATUS_CONTROL_C_EXIT);
}

}  // namespace plumb
