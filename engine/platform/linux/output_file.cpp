#include "platform/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <system_error>

#include "platform/file.h"
#include "platform/file_findings.h"
#include "platform/file_guard.h"
#include "platform/linux/partial_entry.h"
#include "platform/partial_names.h"
#include "platform/process.h"

namespace plumb {
namespace {

class PosixOutput final : public OutputFile {
 public:
  // `temporary` is empty when writing straight to a pipe or device.
  PosixOutput(std::string path, std::string temporary, Descriptor file)
      : path_(std::move(path)), temporary_(std::move(temporary)), file_(std::move(file)) {}

  ~PosixOutput() override {
    if (!temporary_.empty()) ::unlink(temporary_.c_str());
  }

  Status write(std::span<const std::byte> bytes) override {
    synced_ = false;
    if (leaves_holes_ && bytes.size() > 1 && bytes[0] == std::byte() &&
        std::memcmp(bytes.data(), &bytes[1], bytes.size() - 1) == 0) {
      const off_t end = ::lseek(file_.get(), static_cast<off_t>(bytes.size()), SEEK_CUR);
      if (end < 0 || ::ftruncate(file_.get(), end) != 0) return write_failure(path_, errno);
      return stop_if_interrupted();
    }
    while (!bytes.empty()) {
      TRY(stop_if_interrupted());
      const ssize_t written = ::write(file_.get(), bytes.data(), bytes.size());
      if (written < 0 && errno != EINTR) return write_failure(path_, errno);
      if (written > 0) bytes = bytes.subspan(written);
    }
    return {};
  }

  Status sync() override {
    if (temporary_.empty() || synced_) return {};
    TRY(guard_writing(path_));
    // A full network disk may only say so at the sync. EINVAL: this file system cannot sync.
    if (::fsync(file_.get()) != 0 && errno != EINVAL) return write_failure(path_, errno);
    synced_ = true;
    return {};
  }

  Status commit() override {
    if (temporary_.empty()) return {};
    TRY(sync());
    if (std::rename(temporary_.c_str(), path_.c_str()) != 0) return write_failure(path_, errno);
    temporary_.clear();
    return {};
  }

  void leave_holes() override { leaves_holes_ = !temporary_.empty(); }

 private:
  std::string path_;
  std::string temporary_;
  Descriptor file_;
  bool synced_ = false;
  bool leaves_holes_ = false;
};

// Writing to a link replaces or makes the file that it points to, and the link stays.
std::string link_target(std::string path) {
  for (int links = 0; links < most_links; ++links) {
    const std::optional<std::string> next = follow_link(path);
    if (!next) break;
    path = *next;
  }
  return path;
}

}  // namespace

Result<std::unique_ptr<OutputFile>> create_output(const std::string& path,
                                                  uint64_t expected_bytes) {
  struct stat existing{};
  const bool exists = ::stat(path.c_str(), &existing) == 0;
  // A name that can never be given should fail now, and not after all the work.
  if (!exists && (errno != ENOENT || path.empty())) return write_failure(path, errno);
  TRY(guard_writing(path));
  std::string target = link_target(path);
  // The shell has opened standard output, perhaps to append; and a link may lead to a deleted
  // file, which has no name to rename onto.
  const bool is_stdout = is_standard_output(path);
  if (is_stdout || (exists && (!S_ISREG(existing.st_mode) || !same_file(path, target)))) {
    Descriptor file(is_stdout ? ::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
                              : ::open(path.c_str(), O_WRONLY | O_TRUNC | O_CLOEXEC));
    if (!file.valid()) return write_failure(path, errno);
    return std::make_unique<PosixOutput>(path, "", std::move(file));
  }

  const std::string folder = parent_path(target);
  clear_abandoned_partials(folder);
  TRY(check_free_space(folder, expected_bytes));
  PartialEntry partial = TRY(create_partial_file(folder, path));
  if (exists) ::fchmod(partial.handle.get(), existing.st_mode & 0777);
  try {
    return std::make_unique<PosixOutput>(std::move(target), partial.path,
                                         std::move(partial.handle));
  } catch (const std::bad_alloc&) {
    ::unlink(partial.path.c_str());
    throw;
  }
}

Finding write_failure(const std::string& path, int error) {
  if (error == EPIPE) interrupt_for_closed_pipe();
  const bool full = error == ENOSPC || error == EDQUOT || error == EFBIG;
  return cannot_write(path, std::generic_category().message(error), full);
}

Status check_free_space(const std::string& folder, uint64_t bytes) {
  struct statvfs disk{};
  // Some network and virtual file systems report no size at all.
  if (::statvfs(folder.c_str(), &disk) != 0 || disk.f_blocks == 0) return {};
  return check_room(folder, bytes, uint64_t{disk.f_bavail} * disk.f_frsize);
}

}  // namespace plumb
