#include "platform/topology.h"

#include <map>
#include <thread>
#include <tuple>

#include "platform/windows/processor_groups.h"

namespace plumb {
namespace {

using ProcessorRecord = SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX;
constexpr unsigned cpus_in_a_group = 64;

bool overlap(const GROUP_AFFINITY& a, const GROUP_AFFINITY& b) {
  return a.Group == b.Group && (a.Mask & b.Mask) != 0;
}

// Nothing unless the user has narrowed it, as with `start /affinity`. A process starts in one
// group, but may put its threads in any.
std::optional<GROUP_AFFINITY> narrowed_affinity() {
  DWORD_PTR allowed = 0;
  DWORD_PTR present = 0;
  GROUP_AFFINITY affinity{};
  if (!::GetProcessAffinityMask(::GetCurrentProcess(), &allowed, &present) || allowed == present ||
      !::GetThreadGroupAffinity(::GetCurrentThread(), &affinity))
    return std::nullopt;
  affinity.Mask = allowed;
  return affinity;
}

}  // namespace

std::vector<CoreGroup> win32::core_groups_in(std::span<const std::byte> records,
                                             const std::optional<GROUP_AFFINITY>& allowed) {
  std::vector<GROUP_AFFINITY> cores;
  std::vector<GROUP_AFFINITY> caches;
  std::vector<NUMA_NODE_RELATIONSHIP> nodes;
  while (!records.empty()) {
    const auto& record = *reinterpret_cast<const ProcessorRecord*>(records.data());
    if (record.Relationship == RelationProcessorCore)
      cores.push_back(record.Processor.GroupMask[0]);
    if (record.Relationship == RelationNumaNode) nodes.push_back(record.NumaNode);
    if (record.Relationship == RelationCache && record.Cache.Level == 3)
      caches.push_back(record.Cache.GroupMask);
    records = records.subspan(record.Size);
  }
  // A thread's affinity cannot span processor groups, so neither does a CoreGroup.
  std::map<std::tuple<unsigned, WORD, ptrdiff_t>, CoreGroup> by_place;
  for (GROUP_AFFINITY core : cores) {
    if (allowed && !overlap(core, *allowed)) continue;
    if (allowed) core.Mask &= allowed->Mask;
    const auto has_it = [&](const GROUP_AFFINITY& part) { return overlap(part, core); };
    const auto node =
        std::ranges::find_if(nodes, [&](auto& each) { return has_it(each.GroupMask); });
    const unsigned number = node == nodes.end() ? 0 : node->NodeNumber;
    CoreGroup& group =
        by_place[{number, core.Group, std::ranges::find_if(caches, has_it) - caches.begin()}];
    group.numa_node = number;
    ++group.cores;
    for (unsigned bit = 0; bit < cpus_in_a_group; ++bit) {
      if ((core.Mask >> bit & 1) != 0) group.cpus.push_back(cpus_in_a_group * core.Group + bit);
    }
  }
  std::vector<CoreGroup> groups;
  for (auto& [place, group] : by_place) groups.push_back(std::move(group));
  return groups;
}

std::vector<CoreGroup> core_groups() {
  DWORD bytes = 0;
  ::GetLogicalProcessorInformationEx(RelationAll, nullptr, &bytes);
  std::vector<std::byte> records(bytes);
  std::vector<CoreGroup> groups;
  if (::GetLogicalProcessorInformationEx(
          RelationAll, reinterpret_cast<ProcessorRecord*>(records.data()), &bytes))
    groups = win32::core_groups_in(std::span(records).first(bytes), narrowed_affinity());
  if (groups.empty()) groups.push_back({std::max(std::thread::hardware_concurrency(), 1U)});
  return groups;
}

void bind_this_thread(std::span<const unsigned> cpus) {
  if (cpus.empty()) return;
  GROUP_AFFINITY affinity{.Group = static_cast<WORD>(cpus.front() / cpus_in_a_group)};
  for (const unsigned cpu : cpus) affinity.Mask |= KAFFINITY{1} << cpu % cpus_in_a_group;
  ::SetThreadGroupAffinity(::GetCurrentThread(), &affinity, nullptr);
}

// Windows takes a preference only when memory is reserved. Pages go to the thread that first
// touches them.
void prefer_numa_node(std::span<std::byte> /*pages*/, unsigned /*node*/) {}

}  // namespace plumb
