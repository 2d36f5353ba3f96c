#include "platform/file_lock.h"

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>

#include "platform/linux/descriptor.h"
#include "platform/output_file.h"

namespace plumb {
namespace {

class PosixLock final : public FileLock {
 public:
  explicit PosixLock(Descriptor file) : file_(std::move(file)) {}

 private:
  Descriptor file_;
};

int open_lock(const std::string& path) {
  constexpr int flags = O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
  const int number = ::open(path.c_str(), O_RDWR | O_CREAT | flags, 0666);
  // In a shared cache the file may be another user's; reading is enough to lock it.
  const bool foreign = number < 0 && errno == EACCES;
  if (!foreign) return number;
  const int for_reading = ::open(path.c_str(), O_RDONLY | flags);
  if (for_reading < 0) errno = EACCES;
  return for_reading;
}

}  // namespace

Result<std::unique_ptr<FileLock>> try_lock_file(const std::string& path) {
  Descriptor file(open_lock(path));
  if (!file.valid()) return write_failure(path, errno);
  if (::flock(file.get(), LOCK_EX | LOCK_NB) != 0 && (errno == EWOULDBLOCK || errno == EINTR)) {
    return nullptr;
  }
  // Some holders remove the file as they let go, and a lock on a removed file excludes nobody.
  if (!is_open_as(path, file.get())) return nullptr;
  return std::make_unique<PosixLock>(std::move(file));
}

}  // namespace plumb
