#pragma once

#include <functional>
#include <vector>

#include "transport/group.h"

namespace plumb {

struct Link {
  double seconds = 0;  // For one exchange of a small message.
  double bytes_per_second = 0;
};

struct LinkReport {
  std::vector<Link> links;         // To each shard; a shard's own is unused.
  double all_at_once_seconds = 0;  // For a small all-gather.
};

// Every shard calls this. Exchanges alternate with `work`, which should keep all of a node's
// threads busy for a moment, since links that are quick between idle machines may not be so under
// load. Bandwidth is tried with messages of up to about `largest_bytes`.
Result<LinkReport> probe_links(Group& group, uint64_t largest_bytes,
                               const std::function<void()>& work);

}  // namespace plumb
