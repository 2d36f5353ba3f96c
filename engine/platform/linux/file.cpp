#include "platform/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "platform/file_findings.h"
#include "platform/file_guard.h"
#include "platform/linux/change_watch.h"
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
  FileSource(std::string path, Descriptor file, const struct stat& facts)
      : path_(std::move(path)),
        file_(std::move(file)),
        size_(facts.st_size),
        watch_(file_.get(), facts) {}

  std::string name() const override { return path_; }
  uint64_t size() const override { return size_; }

  Status read_at(uint64_t offset, std::span<std::byte> out) const override {
    const uint64_t end = offset + out.size();
    while (!out.empty()) {
      const ssize_t got = ::pread(file_.get(), out.data(), out.size(), static_cast<off_t>(offset));
      if (got < 0 && errno == EINTR) continue;
      if (got < 0) return read_failure(path_, errno);
      if (got == 0) break;
      offset += got;
      out = out.subspan(got);
    }
    // A write sets the file's times before its bytes, so this detects any write that the read saw.
    struct stat now{};
    if (::fstat(file_.get(), &now) != 0) return read_failure(path_, errno);
    const auto size_now = static_cast<uint64_t>(now.st_size);
    // A file that is emptied is being written anew.
    const bool is_cut = size_now != 0 && size_now < size_;
    if (!is_cut && watch_.was_written(now)) return changed_while_read(path_);
    if (is_cut || !out.empty()) return cut_while_read(path_, size_now, std::max(size_, end));
    return {};
  }

 private:
  std::string path_;
  Descriptor file_;
  uint64_t size_;
  ChangeWatch watch_;
};

}  // namespace

Result<SourcePtr> open_unguarded(const std::string& path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer for ever.
  Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat facts{};
  if (!file.valid() || ::fstat(file.get(), &facts) != 0) return read_failure(path, errno);
  if (!S_ISREG(facts.st_mode)) return not_a_regular_file(path);
  return std::make_shared<FileSource>(path, std::move(file), facts);
}

Result<std::string> read_stream(const std::string& path, uint64_t limit) {
  TRY(guard_reading(path));
  const Descriptor file(path == "-" ? ::dup(STDIN_FILENO)
                                    : ::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat before{};
  if (!file.valid() || ::fstat(file.get(), &before) != 0) return read_failure(path, errno);
  const bool is_file = path != "-" && S_ISREG(before.st_mode);
  if (is_file && static_cast<uint64_t>(before.st_size) > limit) return stream_too_long(path, limit);
  std::string bytes;
  std::string chunk(64 << 10, '\0');
  for (ssize_t got = -1; got != 0;) {
    TRY(check_interrupt());
    got = ::read(file.get(), chunk.data(), chunk.size());
    if (got < 0 && errno != EINTR) return read_failure(path, errno);
    if (got > 0) bytes.append(chunk, 0, got);
    if (bytes.size() > limit) return stream_too_long(path, limit);
  }
  struct stat after{};
  if (is_file && ::fstat(file.get(), &after) == 0 && has_other_content(before, after)) {
    return changed_while_read(path);
  }
  return bytes;
}

bool path_exists(const std::string& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

bool is_directory(const std::string& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

bool is_read_only(const std::string& path) {
  struct stat facts{};
  if (::stat(path.c_str(), &facts) != 0) return false;
  return (facts.st_mode & 0222) == 0 || ::access(path.c_str(), W_OK) != 0;
}

bool is_standard_input(const std::string& path) { return is_open_as(path, STDIN_FILENO); }
bool is_standard_output(const std::string& path) { return is_open_as(path, STDOUT_FILENO); }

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
