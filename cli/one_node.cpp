#include "cli/one_node.h"

#include <algorithm>

#include "base/strings.h"

namespace plumb {

Status check_one_node(const Options& options) {
  const uint64_t nodes = std::max<uint64_t>(options.most_nodes, options.workers.size() + 1);
  if (nodes > 1) {
    return failure(Code::unsupported_feature, "Plumbline runs on one node only", {{"nodes", nodes}},
                   "leave out --nodes and --workers");
  }
  if (lower_case(options.devices) == "cpu") return {};
  return failure(Code::device_unavailable, "Plumbline runs on one CPU device only",
                 {{"devices", options.devices}}, "leave out --devices and --gpu-index");
}

}  // namespace plumb
