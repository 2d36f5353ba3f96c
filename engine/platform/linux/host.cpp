#include "platform/host.h"

#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>

#include "base/strings.h"
#include "platform/linux/descriptor.h"
#include "platform/linux/system_files.h"

namespace plumb {

// Boards flashed from one image share a host name, and separate containers share a boot id.
std::string host_identity() {
  return host_name() + " " + read_system_file("/proc/sys/kernel/random/boot_id");
}

std::string host_name() {
  return std::string(trimmed(read_system_file("/proc/sys/kernel/hostname")));
}

std::string affinity_list() {
  const std::string status = read_system_file("/proc/self/status");
  return std::string(find_field(status, "Cpus_allowed_list").value_or(""));
}

void log_if_possible(std::string_view line) {
  constexpr size_t atomic_bytes = 512;  // A writable pipe takes this many without blocking.
  pollfd error{.fd = STDERR_FILENO, .events = POLLOUT};
  if (::poll(&error, 1, 0) != 1 || error.revents != POLLOUT) return;
  const std::string text = shortened(line, atomic_bytes - 8) + "\n";
  [[maybe_unused]] const ssize_t written = ::write(STDERR_FILENO, text.data(), text.size());
}

uint64_t raise_descriptor_limit(uint64_t wanted) {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit raised{std::clamp<rlim_t>(wanted, limit.rlim_cur, limit.rlim_max), limit.rlim_max};
  return ::setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : limit.rlim_cur;
}

uint64_t resident_memory() {
  const std::string status = read_system_file("/proc/self/status");
  return leading_count(find_field(status, "VmRSS").value_or("")).value_or(0) * 1024;
}

double seconds_without_a_core() {
  const std::string times = read_system_file("/proc/thread-self/schedstat");  // RUN WAIT SLICES
  const std::string_view rest =
      std::string_view(times).substr(std::min(times.find(' '), times.size()));
  return 1e-9 * static_cast<double>(leading_count(trimmed(rest)).value_or(0));
}

void release_freed_memory() {
#ifdef __GLIBC__
  // Beside another allocator, the first of these calls sets up glibc's heap, without a lock.
  static std::mutex trimming;
  const std::lock_guard lock(trimming);
  ::malloc_trim(0);
#endif
}

void restart_memory_count() {
  release_freed_memory();
  const Descriptor counters(::open("/proc/self/clear_refs", O_WRONLY | O_CLOEXEC));
  // Where this is refused, the peak is that of the whole process, which is still an upper bound.
  [[maybe_unused]] const ssize_t written = ::write(counters.get(), "5", 1);
}

}  // namespace plumb
