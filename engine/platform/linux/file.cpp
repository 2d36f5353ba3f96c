#include "platform/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "platform/file_findings.h"
#include "platform/linux/descriptor.h"
#include "platform/process.h"

namespace plumb {
namespace {

namespace fs = std::filesystem;

static_assert(sizeof(off_t) == 8, "a 32-bit system needs _FILE_OFFSET_BITS=64");

Finding read_failure(const std::string& path, int error) {
  return cannot_read(path, std::generic_category().message(error),
                     error == ENOENT || error == ENOTDIR);
}

class FileSource final : public ByteSource {
 public:
  FileSource(std::string path, Descriptor file, uint64_t size)
      : path_(std::move(path)), file_(std::move(file)), size_(size) {}

  std::string name() const override { return path_; }
  uint64_t size() const override { return size_; }

  Status read_at(uint64_t offset, std::span<std::byte> out) const override {
    while (!out.empty()) {
      const ssize_t got = ::pread(file_.get(), out.data(), out.size(), static_cast<off_t>(offset));
      if (got < 0 && errno == EINTR) continue;
      if (got < 0) return read_failure(path_, errno);
      if (got == 0) return shrank(offset + out.size());
      offset += got;
      out = out.subspan(got);
    }
    return {};
  }

 private:
  Finding shrank(uint64_t wanted_end) const {
    struct stat now{};
    ::fstat(file_.get(), &now);
    return cut_while_read(path_, now.st_size, std::max(size_, wanted_end));
  }

  std::string path_;
  Descriptor file_;
  uint64_t size_;
};

}  // namespace

Result<SourcePtr> open_file(const std::string& path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer for ever.
  Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat facts{};
  if (!file.valid() || ::fstat(file.get(), &facts) != 0) return read_failure(path, errno);
  if (!S_ISREG(facts.st_mode)) return not_a_regular_file(path);
  return std::make_shared<FileSource>(path, std::move(file), facts.st_size);
}

Result<std::string> read_stream(const std::string& path, uint64_t limit) {
  const Descriptor file(path == "-" ? ::dup(STDIN_FILENO)
                                    : ::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.valid()) return read_failure(path, errno);
  std::string bytes;
  std::string chunk(64 << 10, '\0');
  std::error_code has_no_size;  // As a pipe has not.
  const bool too_long = path != "-" && fs::file_size(path, has_no_size) > limit && !has_no_size;
  while (!too_long && bytes.size() <= limit) {
    TRY(check_interrupt());
    const ssize_t got = ::read(file.get(), chunk.data(), chunk.size());
    if (got == 0) return bytes;
    if (got > 0) bytes.append(chunk, 0, got);
    if (got < 0 && errno != EINTR) return read_failure(path, errno);
  }
  return stream_too_long(path, limit);
}

bool path_exists(const std::string& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

bool is_directory(const std::string& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

bool same_file(const std::string& a, const std::string& b) {
  std::error_code ignored;
  return fs::equivalent(a, b, ignored);
}

std::optional<std::string> follow_link(const std::string& path) {
  std::error_code not_a_link;
  const fs::path target = fs::read_symlink(path, not_a_link);
  if (not_a_link) return std::nullopt;
  return (fs::path(path).parent_path() / target).string();
}

std::vector<std::string> list_directory(const std::string& path) {
  std::vector<std::string> names;
  // Not fs::directory_iterator, which allocates inside a noexcept function.
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(::opendir(path.c_str()), ::closedir);
  if (!folder) return names;
  while (const dirent* entry = ::readdir(folder.get())) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  std::sort(names.begin(), names.end());
  return names;
}

}  // namespace plumb
