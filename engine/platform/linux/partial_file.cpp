#include "platform/partial_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdio>

#include "platform/linux/descriptor.h"
#include "platform/output_file.h"

namespace plumb {
namespace {

class PosixPartial final : public PartialFile {
 public:
  PosixPartial(std::string path, Descriptor file, uint64_t size)
      : path_(std::move(path)), file_(std::move(file)), size_(size) {}

  ~PosixPartial() override {
    if (size_ == 0) ::unlink(path_.c_str());
  }

  uint64_t size() const override { return size_; }

  Status write(std::span<const std::byte> bytes) override {
    while (!bytes.empty()) {
      const ssize_t written =
          ::pwrite(file_.get(), bytes.data(), bytes.size(), static_cast<off_t>(size_));
      if (written < 0 && errno == EINTR) continue;
      if (written < 0) return write_failure(path_, errno);
      size_ += written;
      bytes = bytes.subspan(written);
    }
    return {};
  }

  Status clear() override {
    if (::ftruncate(file_.get(), 0) != 0) return write_failure(path_, errno);
    size_ = 0;
    return {};
  }

  Status commit(const std::string& path) override {
    // Without the sync, a crash can leave a file of the right name and size that is all zeros.
    if (::fsync(file_.get()) != 0 && errno != EINVAL) return write_failure(path_, errno);
    if (std::rename(path_.c_str(), path.c_str()) != 0) return write_failure(path, errno);
    return {};
  }

 private:
  std::string path_;
  Descriptor file_;
  uint64_t size_;
};

}  // namespace

Result<std::unique_ptr<PartialFile>> open_partial(const std::string& path) {
  Descriptor file(
      ::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0666));
  struct stat facts{};
  if (!file.valid() || ::fstat(file.get(), &facts) != 0) return write_failure(path, errno);
  return std::make_unique<PosixPartial>(path, std::move(file), facts.st_size);
}

}  // namespace plumb
