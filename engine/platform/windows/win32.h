#pragma once

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include <algorithm>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "base/result.h"

// What the files of this folder share.
namespace plumb::win32 {

class Handle {
 public:
  explicit Handle(HANDLE handle) : handle_(handle) {}
  Handle(Handle&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  Handle& operator=(Handle&&) = delete;
  ~Handle() { close(); }

  // Some calls fail with null, and some with INVALID_HANDLE_VALUE.
  bool valid() const { return handle_ != nullptr && handle_ != INVALID_HANDLE_VALUE; }
  HANDLE get() const { return handle_; }

  void close() {
    if (valid()) ::CloseHandle(std::exchange(handle_, nullptr));
  }

 private:
  HANDLE handle_;
};

// Between UTF-8 and UTF-16. What is not valid becomes U+FFFD.
std::wstring wide(std::string_view text);
std::string narrow(std::wstring_view text);

std::wstring absolute_path(std::string_view path);
// Absolute, and spelled so that the limit of 260 characters does not apply.
std::wstring native_path(std::string_view path);

// Folders too. Others may read, write and delete it meanwhile.
Handle open(const std::string& path, DWORD access, DWORD disposition = OPEN_EXISTING,
            DWORD flags = 0);

bool is_regular(const Handle& file);

// A count is a 32-bit DWORD, and network shares refuse far less than that at once.
inline DWORD transfer_size(size_t bytes) {
  return static_cast<DWORD>(std::min<size_t>(bytes, 16 << 20));
}

Status write_all(HANDLE file, const std::string& name, std::span<const std::byte> bytes);

// Renames the native path `fresh` to `path`, even if a file that is being read has that name.
Status replace_file(const std::wstring& fresh, const std::string& path);

std::string temporary_path();  // %TMP%, which is the user's own.

std::string error_text(DWORD error);
Finding last_write_failure(const std::string& path);

// For the calls that take a buffer and its size, and return the size that they need if it is more.
template <class Fill>
std::wstring text_from(const Fill& fill) {
  std::wstring text(MAX_PATH, L'\0');
  while (true) {
    const DWORD length = fill(text.data(), static_cast<DWORD>(text.size()));
    const bool fits = length < text.size();
    text.resize(fits ? length : length + 1);
    if (fits) return text;
  }
}

}  // namespace plumb::win32
