#include "api/hardware.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/limits.h"
#include "cluster/request.h"
#include "transport/transports.h"

namespace plumb::api {

Result<PlacementRequest> request_for(const plumbline::Hardware& hardware) {
  PlacementRequest request;
  TRY(check_range("threads", hardware.threads, limits::threads));
  if (hardware.threads != 0) request.threads = hardware.threads;
  if (!hardware.devices.empty()) {
    request.devices.names = TRY(parse_devices(fmt::to_string(fmt::join(hardware.devices, ","))));
  }
  std::optional<std::string> key_file;
  if (!hardware.cluster_key_file.empty()) key_file = hardware.cluster_key_file;
  std::optional<ClusterKey> key;
  if (key_file || !hardware.workers.empty()) key = TRY(find_cluster_key(key_file));
  if (!hardware.workers.empty()) {
    auto cluster = std::make_shared<Cluster>();
    cluster->transport = TRY(zeromq_dialer(key));
    cluster->workers = TRY(named_workers(hardware.workers, cluster->timeout));
    request.cluster = std::move(cluster);
  }
  return request;
}

Status check_range(std::string_view option, double value, double most) {
  if (value >= 0 && value <= most) return {};
  return failure(Code::bad_usage, fmt::format("{} is out of range", option),
                 {{"option", option}, {"value", value}}, fmt::format("give 0 to {}", most));
}

}  // namespace plumb::api
