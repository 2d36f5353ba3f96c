#include <algorithm>

#include "cluster/profiling.h"
#include "cluster/speed_probe.h"
#include "transport/mesh_group.h"

namespace plumb {
namespace {

// Measures all of `ranks` at the same time.
Result<std::vector<NodeSpeed>> speeds_of(Mesh& mesh, SpeedProbe& own,
                                         std::span<const size_t> ranks) {
  for (const size_t rank : ranks) {
    if (rank != 0) TRY(mesh.send(rank, Kind::measure_speed, {}));
  }
  std::vector<NodeSpeed> speeds;
  for (const size_t rank : ranks) {
    speeds.push_back(rank == 0 ? own.measure()
                               : TRY(mesh.receive_as<NodeSpeed>(rank, Kind::reply)));
    if (!is_sound(speeds.back())) return mesh.bad_message(rank, "it reported an invalid speed");
  }
  return speeds;
}

// Noise slows one measurement, and a real handicap slows all. So keep the best, and repeat while
// the measurements or the nodes differ.
Result<std::vector<NodeSpeed>> settled_speeds(
    const std::function<Result<std::vector<NodeSpeed>>()>& look) {
  constexpr int most_looks = 4;
  constexpr double alike = 1.15;
  std::vector<NodeSpeed> best = TRY(look());
  bool differ = !best.empty();
  for (int looks = 1; differ && looks < most_looks; ++looks) {
    const std::vector<NodeSpeed> seen = TRY(look());
    differ = false;
    for (const auto rate : {&NodeSpeed::bytes_per_second, &NodeSpeed::products_per_second}) {
      for (size_t i = 0; i < best.size(); ++i) {
        differ |= seen[i].*rate > alike * best[i].*rate;
        best[i].*rate = std::max(best[i].*rate, seen[i].*rate);
      }
      differ |=
          std::ranges::max(best, {}, rate).*rate > alike * std::ranges::min(best, {}, rate).*rate;
    }
  }
  return best;
}

// Nodes of one host slow each other down. By how much is measured on the first of them.
Status measure_speeds(Mesh& mesh, SpeedProbe& own, std::vector<NodeFacts>& nodes) {
  const std::vector<NodeSpeed> together =
      TRY(settled_speeds([&] { return speeds_of(mesh, own, all_ranks(mesh.size())); }));
  std::vector<size_t> firsts;
  for (size_t rank = 0; rank < nodes.size(); ++rank) {
    NodeFacts& node = nodes[rank];
    node.speed = node.speed_alone = together[rank];
    if (&*std::ranges::find(nodes, node.host, &NodeFacts::host) == &node &&
        std::ranges::count(nodes, node.host, &NodeFacts::host) > 1) {
      firsts.push_back(rank);
    }
  }
  const std::vector<NodeSpeed> alone =
      TRY(settled_speeds([&] { return speeds_of(mesh, own, firsts); }));
  for (size_t i = 0; i < firsts.size(); ++i) {
    for (const auto rate : {&NodeSpeed::bytes_per_second, &NodeSpeed::products_per_second}) {
      const double gain = std::max(1.0, alone[i].*rate / together[firsts[i]].*rate);
      for (NodeFacts& node : nodes) {
        if (node.host == nodes[firsts[i]].host) node.speed_alone.*rate *= gain;
      }
    }
  }
  return {};
}

Status measure_links(Mesh& mesh, SpeedProbe& own, Problem& problem) {
  const size_t count = mesh.size();
  const double in_a_batch = exchanged_bytes(problem) * static_cast<double>(problem.settings.batch);
  const auto largest = static_cast<uint64_t>(std::min(in_a_batch / 4, 0x1p30));
  for (size_t rank = 1; rank < count; ++rank) {
    TRY(mesh.send(rank, Kind::measure_links, to_wire(largest)));
  }
  std::vector<LinkReport> reports;
  reports.push_back(TRY(
      probe_links(*mesh_group(mesh, all_ranks(count)), largest, [&] { own.simulate_compute(); })));
  for (size_t rank = 1; rank < count; ++rank) {
    reports.push_back(TRY(mesh.receive_as<LinkReport>(rank, Kind::reply)));
    if (!is_sound(reports.back(), rank, count))
      return mesh.bad_message(rank, "it reported an invalid link measurement");
  }
  ClusterProfile& cluster_profile = problem.cluster_profile;
  cluster_profile.links.assign(count, std::vector<Link>(count));
  for (size_t a = 0; a < count; ++a) {
    cluster_profile.all_at_once_seconds +=
        reports[a].all_at_once_seconds / static_cast<double>(count);
    for (size_t b = 0; b < count; ++b) {
      if (a == b) continue;
      const Link& there = reports[a].links[b];
      const Link& back = reports[b].links[a];
      cluster_profile.links[a][b] = {(there.seconds + back.seconds) / 2,
                                     std::min(there.bytes_per_second, back.bytes_per_second)};
    }
  }
  return {};
}

}  // namespace

Status measure_nodes(Mesh& mesh, Problem& problem, const std::string& isa, const Backend& backend) {
  std::vector<NodeFacts>& nodes = problem.cluster_profile.nodes;
  const auto order = [&](size_t rank) {
    return SpeedProbe::order_for(problem, nodes[rank].threads, isa);
  };
  for (size_t rank = 1; rank < nodes.size(); ++rank) {
    TRY(mesh.send(rank, Kind::prepare_probe, to_wire(order(rank))));
  }
  SpeedProbe own = TRY(SpeedProbe::create(order(0), nodes.front(), backend));
  for (size_t rank = 1; rank < nodes.size(); ++rank)
    TRY(mesh.receive_as<Nothing>(rank, Kind::reply));
  TRY(measure_speeds(mesh, own, nodes));
  return measure_links(mesh, own, problem);
}

Result<NodeSpeed> measure_alone(const Problem& problem, const NodeFacts& root,
                                const std::string& isa, const Backend& backend) {
  SpeedProbe probe =
      TRY(SpeedProbe::create(SpeedProbe::order_for(problem, root.threads, isa), root, backend));
  const auto look = [&]() -> Result<std::vector<NodeSpeed>> {
    return std::vector{probe.measure()};
  };
  return TRY(settled_speeds(look)).front();
}

}  // namespace plumb
