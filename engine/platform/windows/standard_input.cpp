#include "platform/standard_input.h"

#include <array>
#include <vector>

#include "platform/file_findings.h"
#include "platform/process.h"
#include "platform/windows/win32.h"

namespace plumb {
namespace {

HANDLE input_handle() { return ::GetStdHandle(STD_INPUT_HANDLE); }

// The events of a console include those of the mouse, and of keys that are let go.
bool a_character_waits() {
  DWORD count = 0;
  ::GetNumberOfConsoleInputEvents(input_handle(), &count);
  std::vector<INPUT_RECORD> events(count + 1);  // Wine listens to the keys only once we peek.
  if (!::PeekConsoleInputW(input_handle(), events.data(), count + 1, &count)) return false;
  return std::any_of(events.begin(), events.begin() + count, [](const INPUT_RECORD& event) {
    const KEY_EVENT_RECORD& key = event.Event.KeyEvent;
    return event.EventType == KEY_EVENT && key.bKeyDown && key.uChar.UnicodeChar != 0;
  });
}

bool input_has_arrived() {
  if (input_is_terminal()) return a_character_waits();
  DWORD bytes = 0;  // Peeking fails for a file and for a pipe that has ended, and neither blocks.
  return !::PeekNamedPipe(input_handle(), nullptr, 0, nullptr, &bytes, nullptr) || bytes != 0;
}

// Reads a line that the console lets the user edit. As UTF-16, since bytes would be in a code page.
Result<bool> read_console_line(std::string& text) {
  constexpr wchar_t ctrl_d = 4;
  constexpr wchar_t ctrl_z = 26;
  CONSOLE_READCONSOLE_CONTROL control{.nLength = sizeof(control), .dwCtrlWakeupMask = 1 << ctrl_d};
  std::wstring line;
  while (!line.ends_with(L'\n') && line.find(ctrl_d) == std::wstring::npos) {
    std::array<wchar_t, 8192> piece{};
    DWORD count = 0;
    if (!::ReadConsoleW(input_handle(), piece.data(), piece.size(), &count, &control) &&
        ::GetLastError() != ERROR_OPERATION_ABORTED) {
      return unreadable_input(win32::error_text(::GetLastError()));
    }
    if (count == 0) return true;  // Ctrl-C.
    line.append(piece.data(), count);
  }
  if (line.front() == ctrl_d || line.front() == ctrl_z) return false;
  text += win32::narrow(line.substr(0, line.find(ctrl_d)));
  return true;
}

}  // namespace

bool input_is_terminal() {
  DWORD mode = 0;
  return ::GetConsoleMode(input_handle(), &mode) != 0;
}

bool input_arrives_within(int milliseconds) {
  const double deadline = monotonic_seconds() + milliseconds / 1000.0;
  while (!input_has_arrived()) {
    if (monotonic_seconds() >= deadline) return false;
    ::Sleep(5);
  }
  return true;
}

Result<bool> read_arrived_input(std::string& text) {
  if (input_is_terminal()) return read_console_line(text);
  std::array<char, 4096> bytes{};
  DWORD count = 0;
  if (!::ReadFile(input_handle(), bytes.data(), bytes.size(), &count, nullptr)) {
    if (::GetLastError() == ERROR_BROKEN_PIPE || ::GetLastError() == ERROR_HANDLE_EOF) return false;
    return unreadable_input(win32::error_text(::GetLastError()));
  }
  text.append(bytes.data(), count);
  return count != 0;
}

}  // namespace plumb
