#include "platform/cache_files.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include "platform/file.h"
#include "platform/output_file.h"
#include "platform/process.h"

namespace plumb {

namespace fs = std::filesystem;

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
  std::string nearest = folder;
  while (!path_exists(nearest) && nearest != parent_path(nearest)) nearest = parent_path(nearest);
  return is_directory(nearest) && ::access(nearest.c_str(), W_OK | X_OK) == 0;
}

void remove_file(const std::string& path) { ::unlink(path.c_str()); }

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
