#include "platform/topology.h"

#include <hwloc.h>

#include <algorithm>
#include <map>
#include <memory>
#include <set>
#include <thread>

namespace plumb {
namespace {

struct FreeBitmap {
  void operator()(hwloc_bitmap_t bitmap) const { hwloc_bitmap_free(bitmap); }
};
using Bitmap = std::unique_ptr<hwloc_bitmap_s, FreeBitmap>;

// Null without memory.
Bitmap bitmap_of(std::span<const unsigned> numbers) {
  Bitmap bitmap(hwloc_bitmap_alloc());
  if (!bitmap) return bitmap;
  for (const unsigned number : numbers) hwloc_bitmap_set(bitmap.get(), number);
  return bitmap;
}

// Null if it cannot be read. It is never freed, since threads may use it until the process ends.
hwloc_topology_t topology() {
  static auto* const loaded = []() -> hwloc_topology_t {
    hwloc_topology_t own = nullptr;
    if (hwloc_topology_init(&own) != 0) return nullptr;
    // Or it would visit every CPU, which takes long on a busy machine.
    hwloc_topology_set_flags(own, HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
    if (hwloc_topology_load(own) == 0) return own;
    hwloc_topology_destroy(own);
    return nullptr;
  }();
  return loaded;
}

}  // namespace

std::vector<CoreGroup> core_groups() {
  auto* const machine = topology();
  const Bitmap allowed = bitmap_of({});
  std::map<std::pair<unsigned, unsigned>, CoreGroup> by_node_and_cache;
  std::set<hwloc_obj_t> cores;
  if (machine != nullptr && allowed &&
      hwloc_get_cpubind(machine, allowed.get(), HWLOC_CPUBIND_THREAD) == 0) {
    for (hwloc_obj_t cpu = hwloc_get_obj_by_type(machine, HWLOC_OBJ_PU, 0); cpu != nullptr;
         cpu = cpu->next_cousin) {
      if (hwloc_bitmap_isset(allowed.get(), cpu->os_index) == 0) continue;
      const auto node = static_cast<unsigned>(std::max(0, hwloc_bitmap_first(cpu->nodeset)));
      const auto* cache = hwloc_get_ancestor_obj_by_type(machine, HWLOC_OBJ_L3CACHE, cpu);
      auto* core = hwloc_get_ancestor_obj_by_type(machine, HWLOC_OBJ_CORE, cpu);
      CoreGroup& group = by_node_and_cache[{node, cache != nullptr ? cache->logical_index + 1 : 0}];
      group.numa_node = node;
      group.cpus.push_back(cpu->os_index);
      if (cores.insert(core != nullptr ? core : cpu).second) ++group.cores;
    }
  }
  if (cores.empty()) return {{std::max(std::thread::hardware_concurrency(), 1U)}};
  std::vector<CoreGroup> groups;
  groups.reserve(by_node_and_cache.size());
  for (auto& [place, group] : by_node_and_cache) groups.push_back(std::move(group));
  return groups;
}

void bind_this_thread(std::span<const unsigned> cpus) {
  if (const Bitmap set = bitmap_of(cpus); set && topology() != nullptr)
    hwloc_set_cpubind(topology(), set.get(), HWLOC_CPUBIND_THREAD);
}

void prefer_numa_node(std::span<std::byte> pages, unsigned node) {
  hwloc_membind_policy_t policy = HWLOC_MEMBIND_DEFAULT;
  const Bitmap before = bitmap_of({});
  const Bitmap wanted = bitmap_of({&node, 1});
  if (topology() == nullptr || !before || !wanted ||
      hwloc_get_membind(topology(), before.get(), &policy,
                        HWLOC_MEMBIND_THREAD | HWLOC_MEMBIND_BYNODESET) != 0 ||
      policy != HWLOC_MEMBIND_FIRSTTOUCH)
    return;
  // Without HWLOC_MEMBIND_STRICT, pages go elsewhere when that node is full.
  hwloc_set_area_membind(topology(), pages.data(), pages.size(), wanted.get(), HWLOC_MEMBIND_BIND,
                         HWLOC_MEMBIND_BYNODESET);
}

}  // namespace plumb
