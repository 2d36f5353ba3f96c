#include "platform/thread_places.h"

#include <algorithm>

namespace plumb {

ThreadPlaces place_threads(size_t threads, std::span<const CoreGroup> groups) {
  ThreadPlaces unbound{std::vector<std::vector<unsigned>>(threads), {{{0, threads}}}};
  const size_t cores = cores_in(groups);
  // Several small pools, as of the nodes on one host, would all crowd into the same groups.
  const bool is_even = std::ranges::all_of(
      groups, [&](const CoreGroup& group) { return threads * group.cores % cores == 0; });
  if (groups.size() <= 1 || threads > cores || (!is_even && 2 * threads <= cores)) return unbound;

  ThreadPlaces places;
  size_t cores_so_far = 0;
  for (const CoreGroup& group : groups) {
    cores_so_far += group.cores;
    const Range own{places.cpus.size(), divide_up(threads * cores_so_far, cores)};
    if (own.empty()) continue;
    places.cpus.resize(static_cast<size_t>(own.end), group.cpus);
    if (places.nodes.empty() || places.nodes.back().numa_node != group.numa_node)
      places.nodes.push_back({own, group.numa_node});
    places.nodes.back().threads.end = own.end;
  }
  if (places.nodes.size() == 1) places.nodes = unbound.nodes;
  // The caller's thread is not bound, so alone it would not stay with its node's memory.
  return places.nodes.front().threads.size() == 1 ? unbound : places;
}

}  // namespace plumb
