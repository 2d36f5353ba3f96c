#include "platform/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "base/sizes.h"
#include "platform/linux/system_files.h"

namespace plumb {
namespace {

constexpr size_t huge_page = 2 << 20;

std::optional<uint64_t> count_field(std::string_view text, std::string_view key) {
  return leading_count(find_field(text, key).value_or(""));
}

std::optional<uint64_t> cgroup_headroom(const std::string& folder) {
  struct Names {
    const char* limits[2];
    const char* usage;
    std::string_view cache[2];
  };
  // Above memory.high a group is not killed, but is throttled almost to a halt.
  constexpr Names versions[] = {
      {{"/memory.max", "/memory.high"}, "/memory.current", {"active_file", "inactive_file"}},
      {{"/memory.limit_in_bytes", nullptr},
       "/memory.usage_in_bytes",
       {"total_active_file", "total_inactive_file"}},
  };
  for (const Names& names : versions) {
    std::optional<uint64_t> limit;
    for (const char* file : names.limits) {
      const auto bytes =
          file != nullptr ? leading_count(read_system_file(folder + file)) : std::nullopt;
      if (bytes) limit = std::min(*bytes, limit.value_or(*bytes));
    }
    if (!limit) continue;
    uint64_t used = leading_count(read_system_file(folder + names.usage)).value_or(0);
    // Page cache is charged to the group, but given back on demand.
    const std::string stat = read_system_file(folder + "/memory.stat");
    for (const auto key : names.cache) used -= std::min(used, count_field(stat, key).value_or(0));
    return *limit - std::min(*limit, used);
  }
  return std::nullopt;
}

}  // namespace

void Pages::map(size_t bytes, Use use) {
  // Huge pages need an aligned start, so map more and give the ends back.
  const size_t slack = bytes >= huge_page ? huge_page : 0;
  const auto size = static_cast<size_t>(round_up(bytes, ::sysconf(_SC_PAGESIZE)));
  void* mapped =
      ::mmap(nullptr, size + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return;
  data_ = static_cast<std::byte*>(mapped);
  size_ = size;
  if (slack != 0) {
    const auto address = reinterpret_cast<uintptr_t>(mapped);
    const auto head = static_cast<size_t>(round_up(address, huge_page) - address);
    data_ += head;
    if (head != 0) ::munmap(mapped, head);
    ::munmap(data_ + size, slack - head);
    ::madvise(data_, size, use == Use::dense ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
  }
}

Pages::~Pages() {
  if (data_ != nullptr) ::munmap(data_, size_);
}

std::optional<uint64_t> available_memory(const std::string& root) {
  std::optional<uint64_t> available;
  if (const auto kib = count_field(read_system_file(root + "/proc/meminfo"), "MemAvailable")) {
    available = *kib * 1024;
  }
  for (const std::string& folder : cgroup_folders(root, "memory")) {
    if (const auto room = cgroup_headroom(folder)) {
      available = std::min(*room, available.value_or(*room));
    }
  }
  return available;
}

uint64_t peak_memory() {
  // Not getrusage: its figure starts at the peak of the process that forked us.
  return count_field(read_system_file("/proc/self/status"), "VmHWM").value_or(0) * 1024;
}

}  // namespace plumb
