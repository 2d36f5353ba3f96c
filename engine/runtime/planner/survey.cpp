#include "runtime/planner/survey.h"

#include "platform/cpu.h"
#include "platform/host.h"
#include "platform/memory.h"

namespace plumb {

std::optional<uint64_t> NodeFacts::budget(size_t sharing) const {
  if (memory_limit || !available_bytes) return memory_limit;
  return *available_bytes / sharing + resident_bytes;
}

NodeFacts this_node(std::optional<uint64_t> memory_limit, uint64_t resident_bytes) {
  return {.name = "root",
          .host = host_identity(),
          .cpu = cpu_name(),
          .affinity = affinity_list(),
          .cores = usable_cores(),
          .memory_limit = memory_limit,
          .available_bytes = available_memory(),
          .resident_bytes = resident_bytes};
}

}  // namespace plumb
