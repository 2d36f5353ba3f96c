#include "platform/file_lock.h"

#include "platform/windows/win32.h"

namespace plumb {
namespace {

class WindowsLock final : public FileLock {
 public:
  explicit WindowsLock(win32::Handle file) : file_(std::move(file)) {}

 private:
  win32::Handle file_;
};

}  // namespace

// Python locks the first byte. It removes the file as it lets go, which our handle forbids.
Result<std::unique_ptr<FileLock>> try_lock_file(const std::string& path) {
  win32::Handle file(::CreateFileW(win32::native_path(path).c_str(), GENERIC_READ,
                                   FILE_SHARE_READ | FILE_SHARE_WRITE, nullptr, OPEN_ALWAYS, 0,
                                   nullptr));
  if (!file.valid() && ::GetLastError() == ERROR_SHARING_VIOLATION) return nullptr;
  if (!file.valid()) return win32::last_write_failure(path);
  if (!::LockFile(file.get(), 0, 0, 1, 0) && ::GetLastError() == ERROR_LOCK_VIOLATION)
    return nullptr;
  return std::make_unique<WindowsLock>(std::move(file));
}

}  // namespace plumb
