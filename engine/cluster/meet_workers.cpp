#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "base/limits.h"
#include "cluster/messages.h"
#include "cluster/profile_backends.h"
#include "cluster/profiling.h"
#include "platform/pause.h"
#include "platform/process.h"
#include "transport/address.h"

namespace plumb {
namespace {

// Retries busy workers: one takes a moment to notice that its last root has gone, and may then have
// a layer to finish, or memory to give back.
Status await_welcomes(Mesh& mesh, Hello hello, std::vector<NodeFacts>& nodes) {
  constexpr double noticing_seconds = 1.5;
  const double start = monotonic_seconds();
  for (size_t missing = mesh.size() - 1; missing > 0;) {
    const size_t rank = hello.rank = TRY(mesh.await_any());
    const Message answer = TRY(mesh.receive(rank));
    if (answer.kind != Kind::busy) {
      const bool again = !nodes[rank].name.empty();
      nodes[rank] = TRY(mesh.decode<NodeFacts>(rank, answer, Kind::reply));
      if (again || !is_sound(nodes[rank]))
        return mesh.bad_message(rank, "it sent an invalid description of itself");
      nodes[rank].name = mesh.name(rank);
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

// A worker's own --threads comes first, then the root's; else the nodes of a host share its cores.
void share_hosts(std::vector<NodeFacts>& nodes, std::optional<uint64_t> threads) {
  for (NodeFacts& node : nodes) {
    const uint64_t sharing = std::ranges::count_if(
        nodes, [&](const NodeFacts& other) { return other.shares_cores_with(node); });
    const uint64_t own_cores = std::clamp<uint64_t>(node.cores / sharing, 1, limits::threads);
    if (node.threads == 0) node.threads = threads.value_or(own_cores);
  }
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
                                           const Backend& backend,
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
  cluster_profile.nodes.resize(mesh->size());
  TRY(await_welcomes(*mesh, hello, cluster_profile.nodes));
  // Last, since the workers of this host have only now let go of their earlier shares.
  cluster_profile.nodes.front() =
      on_backend(this_node(request.memory_limit, request.resident_bytes), backend);
  if (cluster.link) TRY(check_one_clock(cluster_profile.nodes));
  share_hosts(cluster_profile.nodes, request.threads);
  TRY(link_workers(*mesh, cluster.workers));
  return mesh;
}

}  // namespace plumb
