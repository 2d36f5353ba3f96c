#include "platform/cache_files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include "platform/file.h"
#include "platform/linux/partial_entry.h"
#include "platform/output_file.h"
#include "platform/partial_names.h"
#include "platform/process.h"

namespace plumb {

namespace fs = std::filesystem;

namespace {

// Returns errno, or 0.
int write_whole(const Descriptor& file, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(file.get(), bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return errno;
    if (written > 0) bytes.remove_prefix(written);
  }
  return 0;
}

}  // namespace

std::optional<uint64_t> regular_file_size(const std::string& path) {
  struct stat facts{};
  if (::stat(path.c_str(), &facts) != 0 || !S_ISREG(facts.st_mode)) return std::nullopt;
  return facts.st_size;
}

Status make_folders(const std::string& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) return write_failure(path, error.value());
  return {};
}

bool can_write_in(const std::string& folder) {
  const std::string nearest = nearest_existing(folder);
  return is_directory(nearest) && ::access(nearest.c_str(), W_OK | X_OK) == 0;
}

void remove_file(const std::string& path) { ::unlink(path.c_str()); }

Status write_cache_file(const std::string& path, std::string_view bytes) {
  const std::string folder = parent_path(path);
  clear_abandoned_partials_once(folder);
  const PartialEntry draft = TRY(create_partial_file(folder, path));
  int reason = write_whole(draft.handle, bytes);
  if (reason == 0 && std::rename(draft.path.c_str(), path.c_str()) != 0) reason = errno;
  if (reason == 0) return {};
  remove_file(draft.path);
  return write_failure(path, reason);
}

Status write_secret_file(const std::string& path, std::string_view bytes) {
  const Descriptor file(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file.valid()) return write_failure(path, errno);
  int reason = write_whole(file, bytes);
  if (reason == 0 && ::fsync(file.get()) != 0) reason = errno;
  if (reason == 0) return {};
  remove_file(path);
  return write_failure(path, reason);
}

int64_t modification_time(const std::string& path) {
  struct stat facts{};
  return ::stat(path.c_str(), &facts) == 0 ? facts.st_mtime : 0;
}

void mark_as_modified(const std::string& path) { ::utimensat(AT_FDCWD, path.c_str(), nullptr, 0); }

std::optional<std::string> user_cache_folder(std::string_view name) {
  std::string caches = environment_variable("XDG_CACHE_HOME").value_or("~/.cache");
  if (caches.starts_with("~/")) {
    const std::optional<std::string> home = environment_variable("HOME");
    if (!home) return std::nullopt;
    caches = join_path(*home, caches.substr(2));
  }
  return join_path(join_path(caches, "plumbline"), name);
}

Status link_file(const std::string& target, const std::string& link) {
  const std::string folder = parent_path(link);
  std::error_code error;
  // Only the folders are resolved: a target that is itself a link stays the target.
  const fs::path route = fs::relative(parent_path(target), folder, error) / file_name(target);
  if (error) return write_failure(link, error.value());

  static std::atomic<uint64_t> serial;
  const std::string fresh =
      join_path(folder, fmt::format(".plumb-{}-{}.link", ::getpid(), serial++));
  remove_file(fresh);
  const bool linked = ::symlink(route.c_str(), fresh.c_str()) == 0;
  if (!linked && errno != EPERM && errno != ENOSYS && errno != EOPNOTSUPP) {
    return write_failure(link, errno);
  }
  if (std::rename((linked ? fresh : target).c_str(), link.c_str()) == 0) return {};
  const int reason = errno;
  remove_file(fresh);
  return write_failure(link, reason);
}

Result<std::string> private_temporary_folder() {
  std::string usual = join_path(environment_variable("TMPDIR").value_or("/tmp"),
                                fmt::format("plumbline-{}", ::geteuid()));
  ::mkdir(usual.c_str(), 0700);
  struct stat facts{};
  if (::lstat(usual.c_str(), &facts) == 0 && S_ISDIR(facts.st_mode) &&
      facts.st_uid == ::geteuid() && (facts.st_mode & 0077) == 0) {
    return usual;
  }
  std::string unique = usual + "-XXXXXX";
  if (::mkdtemp(unique.data()) == nullptr) return write_failure(usual, errno);
  return unique;
}

}  // namespace plumb
