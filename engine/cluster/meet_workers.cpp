#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "base/limits.h"
#include "cluster/messages.h"
#include "cluster/profiling.h"
#include "platform/pause.h"
#include "platform/process.h"
#include "transport/address.h"

namespace plumb {
namespace {

using Devices = std::vector<NodeFacts>;  // Of one process.

// Retries busy workers: one takes a moment to notice that its last root has gone, and may then have
// a layer to finish, or memory to give back.
Status await_welcomes(Mesh& mesh, Hello hello, std::vector<Devices>& nodes) {
  constexpr double noticing_seconds = 1.5;
  const double start = monotonic_seconds();
  for (size_t missing = mesh.size() - 1; missing > 0;) {
    const size_t rank = hello.rank = TRY(mesh.await_any());
    const Message answer = TRY(mesh.receive(rank));
    if (answer.kind != Kind::busy) {
      const bool again = !nodes[rank].empty();
      nodes[rank] = TRY(mesh.decode<Devices>(rank, answer, Kind::reply));
      if (again || !is_sound(nodes[rank]))
        return mesh.bad_message(rank, "it sent an invalid description of itself");
      --missing;
      continue;
    }
    const bool soon_free = from_wire<bool>(answer.payload).value_or(false);
    if (monotonic_seconds() - start > noticing_seconds + (soon_free ? 10 * hello.timeout : 0)) {
      return failure(Code::worker_busy,
                     fmt::format("worker {} is busy with another root", mesh.name(rank)),
                     {{"worker", mesh.name(rank)}});
    }
    TRY(pause_for(0.02 / static_cast<double>(missing)));
    TRY(mesh.send(rank, Kind::hello, to_wire(hello)));
  }
  return {};
}

// Connects the workers pairwise. One with a loopback address dials out, since other machines cannot
// reach it there.
Status link_workers(Mesh& mesh, const std::vector<WorkerAddress>& workers) {
  const auto is_local = [&](size_t i) {
    const std::optional<Address> address = Address::parse(workers[i].address);
    return address && address->is_loopback();
  };
  for (size_t from = 0; from < workers.size(); ++from) {
    std::vector<Dial> dials;
    for (size_t to = 0; to < workers.size(); ++to) {
      const bool dials_it = is_local(from) != is_local(to) ? is_local(from) : from < to;
      if (dials_it) dials.push_back({to + 1, workers[to].address});
    }
    TRY(mesh.send(from + 1, Kind::link, to_wire(dials)));
  }
  for (size_t rank = 1; rank < mesh.size(); ++rank)
    TRY(mesh.receive_as<Nothing>(rank, Kind::reply));
  return {};
}

// A worker's own --threads comes first, then the root's; else the processes of a host share its
// cores, and each divides its own among its CPU shards.
void share_hosts(std::vector<Devices>& nodes, std::optional<uint64_t> threads) {
  for (Devices& devices : nodes) {
    const uint64_t sharing = std::ranges::count_if(nodes, [&](const Devices& other) {
      return other.front().shares_cores_with(devices.front());
    });
    const uint64_t cpus = std::ranges::count(devices, false, &NodeFacts::is_gpu);
    const uint64_t own_cores = std::clamp<uint64_t>(
        devices.front().cores / sharing / std::max<uint64_t>(cpus, 1), 1, limits::threads);
    for (NodeFacts& device : devices) {
      if (device.threads == 0) device.threads = threads.value_or(own_cores);
    }
  }
}

// A process's only device has its name.
Result<std::vector<NodeFacts>> all_devices(const Mesh& mesh, std::vector<Devices> nodes) {
  std::vector<NodeFacts> all;
  for (size_t rank = 0; rank < nodes.size(); ++rank) {
    const bool several = std::ranges::count(nodes[rank], false, &NodeFacts::reserve) > 1;
    for (size_t index = 0; index < nodes[rank].size(); ++index) {
      NodeFacts& device = all.emplace_back(std::move(nodes[rank][index]));
      device.process = rank;
      device.index = index;
      device.name = mesh.name(rank) + (several || device.reserve ? " " + device.name : "");
    }
  }
  const uint64_t named = std::ranges::count(all, false, &NodeFacts::reserve);
  if (named <= limits::nodes) return all;
  return failure(Code::limit_exceeded, "the nodes have more devices than the limit",
                 {{"devices", named}, {"limit", limits::nodes}}, "use fewer nodes or devices");
}

Status check_one_clock(const std::vector<NodeFacts>& nodes) {
  for (const NodeFacts& node : nodes) {
    if (node.host == nodes.front().host) continue;
    return failure(Code::bad_usage, "a link can be emulated only between nodes of one machine",
                   {{"worker", node.name}}, "leave out --link to measure the real one");
  }
  return {};
}

}  // namespace

Result<std::unique_ptr<Mesh>> meet_workers(const Cluster& cluster, const PlacementRequest& request,
                                           const std::function<Result<Devices>()>& describe_root,
                                           ClusterProfile& cluster_profile) {
  if (cluster.workers.size() >= limits::nodes) {
    return failure(Code::limit_exceeded, "there are more nodes than the limit",
                   {{"nodes", cluster.workers.size() + 1}, {"limit", limits::nodes}},
                   "use fewer nodes");
  }
  Hello hello{std::string(build_name()), 0, {"root"}, cluster.timeout, cluster.link};
  for (const WorkerAddress& worker : cluster.workers) hello.names.push_back(worker.name);
  auto mesh = TRY(Mesh::open(
      *cluster.transport, {std::random_device()(), 0, hello.names, cluster.timeout, cluster.link}));
  for (hello.rank = 1; hello.rank < mesh->size(); ++hello.rank) {
    TRY(mesh->dial(hello.rank, cluster.workers[hello.rank - 1].address));
    TRY(mesh->send(hello.rank, Kind::hello, to_wire(hello)));
  }
  std::vector<Devices> nodes(mesh->size());
  TRY(await_welcomes(*mesh, hello, nodes));
  // Last, since the workers of this host have only now let go of their earlier shares.
  nodes.front() = TRY(describe_root());
  share_hosts(nodes, request.threads);
  cluster_profile.nodes = TRY(all_devices(*mesh, std::move(nodes)));
  if (cluster.link) TRY(check_one_clock(cluster_profile.nodes));
  TRY(link_workers(*mesh, cluster.workers));
  return mesh;
}

}  // namespace plumb
