#include "platform/output_file.h"

#include <cstring>

#include "platform/cache_files.h"
#include "platform/file.h"
#include "platform/file_findings.h"
#include "platform/file_guard.h"
#include "platform/partial_names.h"
#include "platform/process.h"
#include "platform/standard_output.h"
#include "platform/windows/win32.h"

// After windows.h, which it needs.
#include <winioctl.h>

namespace plumb {
namespace {

class WindowsOutput final : public OutputFile {
 public:
  // `temporary` is empty when writing straight to a pipe or device.
  WindowsOutput(std::string path, std::wstring temporary, win32::Handle file)
      : path_(std::move(path)), temporary_(std::move(temporary)), file_(std::move(file)) {}

  ~WindowsOutput() override {
    file_.close();
    if (!temporary_.empty()) ::DeleteFileW(temporary_.c_str());
  }

  Status write(std::span<const std::byte> bytes) override {
    TRY(stop_if_interrupted());
    if (!leaves_holes_ || bytes.size() < 2 || bytes[0] != std::byte() ||
        std::memcmp(bytes.data(), &bytes[1], bytes.size() - 1) != 0) {
      return win32::write_all(file_.get(), path_, bytes);
    }
    const LARGE_INTEGER hole{.QuadPart = static_cast<LONGLONG>(bytes.size())};
    if (::SetFilePointerEx(file_.get(), hole, nullptr, FILE_CURRENT) && ::SetEndOfFile(file_.get()))
      return {};
    return win32::last_write_failure(path_);
  }

  Status sync() override {
    if (temporary_.empty()) return {};
    TRY(guard_writing(path_));
    // A full network disk may only say so now. ERROR_INVALID_FUNCTION: this one cannot flush.
    if (::FlushFileBuffers(file_.get()) || ::GetLastError() == ERROR_INVALID_FUNCTION) return {};
    return win32::last_write_failure(path_);
  }

  Status commit() override {
    if (temporary_.empty()) return {};
    TRY(sync());
    file_.close();
    TRY(win32::replace_file(temporary_, path_));
    temporary_.clear();
    return {};
  }

  // Where a file cannot be sparse, the system fills its holes with zeros.
  void leave_holes() override {
    leaves_holes_ = !temporary_.empty();
    DWORD unused = 0;
    if (leaves_holes_)
      ::DeviceIoControl(file_.get(), FSCTL_SET_SPARSE, nullptr, 0, nullptr, 0, &unused, nullptr);
  }

 private:
  std::string path_;
  std::wstring temporary_;
  win32::Handle file_;
  bool leaves_holes_ = false;
};

Result<std::unique_ptr<OutputFile>> output_to_stream(const std::string& path) {
  HANDLE copy = nullptr;
  if (!::DuplicateHandle(::GetCurrentProcess(), ::GetStdHandle(STD_OUTPUT_HANDLE),
                         ::GetCurrentProcess(), &copy, 0, FALSE, DUPLICATE_SAME_ACCESS)) {
    return win32::last_write_failure(path);
  }
  return std::make_unique<WindowsOutput>(path, L"", win32::Handle(copy));
}

}  // namespace

Result<std::unique_ptr<OutputFile>> create_output(const std::string& path,
                                                  uint64_t expected_bytes) {
  TRY(guard_writing(path));
  if (path == standard_output) return output_to_stream(path);
  if (is_directory(path)) return write_failure(path, ERROR_ACCESS_DENIED);
  // A regular file is replaced, not written to, which its readers would forbid.
  win32::Handle existing =
      win32::open(path, regular_file_size(path) ? FILE_READ_ATTRIBUTES : GENERIC_WRITE);
  // A name that can never be given should fail now, and not after all the work.
  if (!existing.valid() && (::GetLastError() != ERROR_FILE_NOT_FOUND || path.empty())) {
    return win32::last_write_failure(path);
  }
  if (existing.valid() && !win32::is_regular(existing)) {
    return std::make_unique<WindowsOutput>(path, L"", std::move(existing));
  }

  // Writing to a link replaces the file that it points to, and the link stays.
  const std::string target = follow_link(path).value_or(path);
  const std::string folder = parent_path(target);
  clear_abandoned_partials(folder);
  TRY(check_free_space(folder, expected_bytes));
  while (true) {
    const std::string temporary = partial_path(folder, ::GetCurrentProcessId());
    const std::wstring native = win32::native_path(temporary);
    win32::Handle file = win32::open(temporary, GENERIC_WRITE, CREATE_NEW);
    if (!file.valid() && ::GetLastError() == ERROR_FILE_EXISTS) continue;
    if (!file.valid()) return win32::last_write_failure(path);
    try {
      return std::make_unique<WindowsOutput>(target, native, std::move(file));
    } catch (const std::bad_alloc&) {
      ::DeleteFileW(native.c_str());
      throw;
    }
  }
}

Finding write_failure(const std::string& path, int error) {
  if (error == ERROR_BROKEN_PIPE || error == ERROR_NO_DATA) interrupt_for_closed_pipe();
  constexpr int quota_exceeded = 1295;  // MinGW has no name for it.
  const bool full = error == ERROR_DISK_FULL || error == ERROR_HANDLE_DISK_FULL ||
                    error == quota_exceeded || error == ERROR_FILE_TOO_LARGE;
  return cannot_write(path, win32::error_text(error), full);
}

Status check_free_space(const std::string& folder, uint64_t bytes) {
  ULARGE_INTEGER available{};
  ULARGE_INTEGER total{};
  // A share is only understood with a separator at its end, and some report no size at all.
  const std::wstring native = win32::native_path(join_path(folder, ""));
  if (!::GetDiskFreeSpaceExW(native.c_str(), &available, &total, nullptr) || total.QuadPart == 0)
    return {};
  return check_room(folder, bytes, available.QuadPart);
}

}  // namespace plumb
