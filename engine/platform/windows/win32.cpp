#include "platform/windows/win32.h"

#include <fmt/core.h>

#include <array>

#include "base/strings.h"
#include "platform/file.h"
#include "platform/output_file.h"
#include "platform/process.h"

namespace plumb::win32 {

std::wstring wide(std::string_view text) {
  const auto convert = [&](wchar_t* out, size_t room) {
    return ::MultiByteToWideChar(CP_UTF8, 0, text.data(), static_cast<int>(text.size()), out,
                                 static_cast<int>(room));
  };
  std::wstring result(convert(nullptr, 0), L'\0');
  convert(result.data(), result.size());
  return result;
}

std::string narrow(std::wstring_view text) {
  const auto convert = [&](char* out, size_t room) {
    return ::WideCharToMultiByte(CP_UTF8, 0, text.data(), static_cast<int>(text.size()), out,
                                 static_cast<int>(room), nullptr, nullptr);
  };
  std::string result(convert(nullptr, 0), '\0');
  convert(result.data(), result.size());
  return result;
}

std::wstring absolute_path(std::string_view path) {
  return text_from([given = wide(path)](wchar_t* out, DWORD room) {
    return ::GetFullPathNameW(given.c_str(), room, out, nullptr);
  });
}

std::wstring native_path(std::string_view path) {
  // The prefix below turns off the handling of "/" and "..", so this comes first.
  std::wstring full = absolute_path(path);
  if (full.empty() || full.starts_with(LR"(\\?\)") || full.starts_with(LR"(\\.\)")) return full;
  return full.starts_with(LR"(\\)") ? LR"(\\?\UNC)" + full.substr(1) : LR"(\\?\)" + full;
}

Handle open(const std::string& path, DWORD access, DWORD disposition, DWORD flags) {
  constexpr DWORD sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
  if (disposition == OPEN_EXISTING) flags |= FILE_FLAG_BACKUP_SEMANTICS;
  return Handle(::CreateFileW(native_path(path).c_str(), access, sharing, nullptr, disposition,
                              flags, nullptr));
}

bool is_regular(const Handle& file) {
  BY_HANDLE_FILE_INFORMATION facts{};
  return ::GetFileType(file.get()) == FILE_TYPE_DISK &&
         ::GetFileInformationByHandle(file.get(), &facts) &&
         (facts.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) == 0;
}

Status write_all(HANDLE file, const std::string& name, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    DWORD written = 0;
    if (!::WriteFile(file, bytes.data(), transfer_size(bytes.size()), &written, nullptr)) {
      return last_write_failure(name);
    }
    if (written == 0) {  // Some parents hand down pipes that do not wait.
      TRY(check_interrupt());
      ::Sleep(10);
    }
    bytes = bytes.subspan(written);
  }
  return {};
}

Status replace_file(const std::wstring& fresh, const std::string& path) {
  const auto move = [](const std::wstring& from, const std::wstring& to) {
    // A virus scanner opens a file for a moment, as soon as it is written.
    for (const ULONGLONG deadline = ::GetTickCount64() + 2000;; ::Sleep(50)) {
      if (::MoveFileExW(from.c_str(), to.c_str(),
                        MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH))
        return true;
      if (::GetLastError() != ERROR_SHARING_VIOLATION || ::GetTickCount64() > deadline)
        return false;
    }
  };
  const std::wstring target = native_path(path);
  const std::wstring aside = fresh + L".old";
  if (move(fresh, target)) return {};
  const auto error = static_cast<int>(::GetLastError());
  // A file that is open cannot be replaced, but its readers may allow it to be moved away.
  if (error != ERROR_ACCESS_DENIED || is_directory(path) || !move(target, aside)) {
    return write_failure(path, error);
  }
  if (!move(fresh, target)) {
    move(aside, target);
    return write_failure(path, error);
  }
  ::DeleteFileW(aside.c_str());
  return {};
}

std::string temporary_path() {
  return narrow(text_from([](wchar_t* out, DWORD room) { return ::GetTempPathW(room, out); }));
}

std::string error_text(DWORD error) {
  std::array<wchar_t, 512> text{};
  const DWORD length = ::FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS,
                                        nullptr, error, 0, text.data(), text.size(), nullptr);
  // The words are in the user's language, so the number is what can be searched for.
  return fmt::format("{} (Windows error {})", trimmed(narrow({text.data(), length})), error);
}

Finding last_write_failure(const std::string& path) {
  return write_failure(path, static_cast<int>(::GetLastError()));
}

}  // namespace plumb::win32
