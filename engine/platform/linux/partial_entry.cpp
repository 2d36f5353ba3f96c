#include "platform/linux/partial_entry.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "platform/file.h"
#include "platform/output_file.h"
#include "platform/partial_names.h"

namespace plumb {
namespace {

// A file system without locks grants every one.
bool take_lock(const Descriptor& entry, int kind) {
  return ::flock(entry.get(), kind | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

bool is_open_in(uint32_t process, const Descriptor& entry) {
  const std::string folder = fmt::format("/proc/{}/fd", process);
  const bool is_ours = process == static_cast<uint32_t>(::getpid());
  return std::ranges::any_of(list_directory(folder), [&](const std::string& number) {
    return !(is_ours && number == std::to_string(entry.get())) &&
           is_open_as(join_path(folder, number), entry.get());
  });
}

// `make` returns a descriptor, or -1 with errno set.
template <class Make>
Result<PartialEntry> create_entry(const std::string& folder, const std::string& output,
                                  const Make& make) {
  while (true) {
    std::string path = partial_path(folder, ::getpid());
    Descriptor entry(make(path.c_str()));
    if (!entry.valid() && errno != EEXIST) return write_failure(output, errno);
    // Until it is locked, another run may clear it away.
    if (entry.valid() && take_lock(entry, LOCK_EX) && is_open_as(path, entry.get())) {
      return PartialEntry{std::move(path), std::move(entry)};
    }
  }
}

}  // namespace

Result<PartialEntry> create_partial_file(const std::string& folder, const std::string& output) {
  return create_entry(folder, output, [](const char* path) {
    return ::open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  });
}

Result<PartialEntry> create_partial_folder(const std::string& parent) {
  return create_entry(parent, parent, [](const char* path) {
    if (::mkdir(path, 0700) != 0) return -1;
    return ::open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  });
}

// The lock detects runs in other containers and on other machines, and /proc does without
// locks. A process id alone may have been reused.
void remove_if_abandoned(const std::string& path, uint32_t process) {
  const Descriptor entry(::open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  struct stat facts{};
  if (!entry.valid() || ::fstat(entry.get(), &facts) != 0) return;
  if (is_open_in(process, entry) || !take_lock(entry, LOCK_SH)) return;
  if (!is_open_as(path, entry.get())) return;
  std::error_code ignored;
  if (S_ISREG(facts.st_mode)) ::unlink(path.c_str());
  // Another user could swap what is in a folder of theirs for links while it is removed.
  if (S_ISDIR(facts.st_mode) && facts.st_uid == ::geteuid())
    std::filesystem::remove_all(path, ignored);
}

}  // namespace plumb
