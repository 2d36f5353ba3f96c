#include "platform/cpu.h"

#include <algorithm>

#include "base/sizes.h"
#include "platform/linux/system_files.h"
#include "platform/topology.h"

namespace plumb {
namespace {

std::optional<uint64_t> quota_in_cores(const std::string& folder) {
  const std::string both = read_system_file(folder + "/cpu.max");  // QUOTA PERIOD
  const bool unified = !both.empty();
  const auto quota = leading_count(unified ? both : read_system_file(folder + "/cpu.cfs_quota_us"));
  const auto period = leading_count(unified ? both.substr(both.find(' ') + 1)
                                            : read_system_file(folder + "/cpu.cfs_period_us"));
  if (!quota || !period || *period == 0) return std::nullopt;
  return divide_up(*quota, *period);
}

}  // namespace

std::string cpu_name() {
  const std::string info = read_system_file("/proc/cpuinfo");
  return std::string(
      find_field(info, "model name").value_or(find_field(info, "Model").value_or("unknown")));
}

size_t usable_cores(const std::string& root) {
  uint64_t cores = cores_in(core_groups());
  for (const std::string& folder : cgroup_folders(root, "cpu")) {
    cores = std::min(cores, quota_in_cores(folder).value_or(cores));
  }
  return static_cast<size_t>(std::max<uint64_t>(cores, 1));
}

}  // namespace plumb
