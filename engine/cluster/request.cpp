#include "cluster/request.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/strings.h"
#include "platform/host.h"
#include "platform/resolve.h"
#include "transport/address.h"

namespace plumb {
namespace {

// Resolve names up front: ZeroMQ would block its I/O thread on DNS, and so stall the heartbeats.
Result<std::string> resolved(const Address& address, double timeout) {
  const std::optional<std::string> host = resolve_host(address.host, timeout);
  if (host) return Address{*host, address.port}.text();
  return failure(Code::worker_unreachable,
                 fmt::format("worker {} cannot be reached: the name is unknown", address.text()),
                 {{"worker", address.text()}}, "check the name, or give the IP address");
}

}  // namespace

PlacementRequest as_of_now(PlacementRequest request) {
  release_freed_memory();
  request.resident_bytes = std::max(request.resident_bytes, resident_memory());
  return request;
}

Result<std::vector<WorkerAddress>> named_workers(const std::vector<std::string>& lists,
                                                 double timeout) {
  std::vector<WorkerAddress> workers;
  std::set<std::string> seen;
  for (const std::string_view list : lists) {
    for (size_t at = list.find_first_not_of(", \t\r\n"); at != std::string_view::npos;) {
      const std::string_view word = list.substr(at, list.find_first_of(", \t\r\n", at) - at);
      at = list.find_first_not_of(", \t\r\n", at + word.size());
      const std::optional<Address> address = Address::parse(word);
      if (!address) {
        return failure(Code::bad_usage, "--workers takes addresses such as 10.0.0.2:9998",
                       {{"found", shortened(word, 80)}},
                       "write HOST:PORT for each, and put MODEL before --workers");
      }
      const std::string numeric = TRY(resolved(*address, timeout));
      if (!seen.insert(numeric).second) {
        return failure(Code::bad_usage, "--workers names a worker twice", {{"worker", word}});
      }
      workers.push_back({address->text(), numeric});
    }
  }
  if (workers.empty()) return failure(Code::bad_usage, "--workers names no worker");
  return workers;
}

}  // namespace plumb
