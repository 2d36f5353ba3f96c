#include <algorithm>

#include "cluster/profile_backends.h"
#include "cluster/profiling.h"
#include "cluster/speed_probe.h"
#include "transport/mesh_group.h"

namespace plumb {
namespace {

struct ProbedProcess {
  std::span<NodeFacts> devices;
  bool with_host = false;

  size_t speeds() const { return devices.size() + (with_host ? 1 : 0); }
};

std::vector<ProbedProcess> processes_of(Problem& problem) {
  std::vector<ProbedProcess> processes;
  for (size_t rank = 0; rank < problem.cluster_profile.processes(); ++rank) {
    const std::span devices(
        std::ranges::equal_range(problem.cluster_profile.nodes, rank, {}, &NodeFacts::process));
    processes.push_back({devices, problem.config().has_experts() &&
                                      std::ranges::any_of(devices, &NodeFacts::is_gpu)});
  }
  return processes;
}

// Measures all of `ranks` at the same time, and gives their speeds one after another.
Result<std::vector<NodeSpeed>> speeds_of(Mesh& mesh, NodeProbe& own,
                                         std::span<const ProbedProcess> processes,
                                         std::span<const size_t> ranks) {
  for (const size_t rank : ranks) {
    if (rank != 0) TRY(mesh.send(rank, Kind::measure_speed, {}));
  }
  std::vector<NodeSpeed> all;
  for (const size_t rank : ranks) {
    const std::vector<NodeSpeed> speeds =
        rank == 0 ? own.measure() : TRY(mesh.receive_as<std::vector<NodeSpeed>>(rank, Kind::reply));
    if (speeds.size() != processes[rank].speeds() ||
        !std::ranges::all_of(speeds, [](const NodeSpeed& speed) { return is_sound(speed); }))
      return mesh.bad_message(rank, "it reported an invalid speed");
    all.insert(all.end(), speeds.begin(), speeds.end());
  }
  return all;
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

void scale_by_gain(NodeSpeed& speed, const NodeSpeed& alone, const NodeSpeed& together) {
  for (const auto rate : {&NodeSpeed::bytes_per_second, &NodeSpeed::products_per_second})
    speed.*rate *= std::max(1.0, alone.*rate / together.*rate);
}

// Processes of one host slow each other down. By how much is measured on the first of them.
Status measure_speeds(Mesh& mesh, NodeProbe& own, std::span<const ProbedProcess> processes) {
  const std::vector<NodeSpeed> together =
      TRY(settled_speeds([&] { return speeds_of(mesh, own, processes, all_ranks(mesh.size())); }));
  const auto host_of = [](const ProbedProcess& process) { return process.devices.front().host; };
  std::vector<std::span<const NodeSpeed>> seen;
  std::vector<size_t> firsts;
  std::span<const NodeSpeed> rest = together;
  for (const ProbedProcess& process : processes) {
    if (&*std::ranges::find(processes, host_of(process), host_of) == &process &&
        std::ranges::count(processes, host_of(process), host_of) > 1) {
      firsts.push_back(seen.size());
    }
    const std::span<const NodeSpeed> speeds = seen.emplace_back(rest.first(process.speeds()));
    rest = rest.subspan(speeds.size());
    for (NodeFacts& node : process.devices) {
      node.speed_alone = speeds[node.index];
      node.host_speed = speeds.back();
    }
    share_speeds(process.devices);
  }
  const std::vector<NodeSpeed> alone =
      TRY(settled_speeds([&] { return speeds_of(mesh, own, processes, firsts); }));
  rest = alone;
  for (const size_t first : firsts) {
    const std::span<const NodeSpeed> speeds = rest.first(seen[first].size());
    rest = rest.subspan(speeds.size());
    for (const ProbedProcess& process : processes) {
      if (host_of(process) != host_of(processes[first])) continue;
      for (NodeFacts& node : process.devices) {
        scale_by_gain(node.speed_alone, speeds.front(), seen[first].front());
        scale_by_gain(node.host_speed, speeds.back(), seen[first].back());
      }
    }
  }
  return {};
}

Status measure_links(Mesh& mesh, NodeProbe& own, Problem& problem) {
  const size_t count = mesh.size();
  const double in_a_batch = exchanged_bytes(problem, problem.profile.gathers(), false) *
                            static_cast<double>(problem.settings.batch);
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
  for (const LinkReport& report : reports)
    cluster_profile.all_at_once_seconds += report.all_at_once_seconds / static_cast<double>(count);
  const auto link_between = [&](const NodeFacts& a, const NodeFacts& b) {
    if (&a == &b) return Link();
    if (a.process == b.process) return link_through_host(a, b);
    const Link& there = reports[a.process].links[b.process];
    const Link& back = reports[b.process].links[a.process];
    return Link{(there.seconds + back.seconds) / 2,
                std::min(there.bytes_per_second, back.bytes_per_second)};
  };
  for (const NodeFacts& a : cluster_profile.nodes) {
    std::vector<Link>& links = cluster_profile.links.emplace_back();
    for (const NodeFacts& b : cluster_profile.nodes) links.push_back(link_between(a, b));
  }
  return {};
}

}  // namespace

Status measure_nodes(Mesh& mesh, Problem& problem, const std::string& isa,
                     std::span<const Backend> backends) {
  const std::vector<ProbedProcess> processes = processes_of(problem);
  const auto order = [&](size_t rank) {
    ProbeOrder made = SpeedProbe::order_for(problem, processes[rank].devices.front().threads, isa);
    made.with_host = processes[rank].with_host;
    return made;
  };
  for (size_t rank = 1; rank < processes.size(); ++rank) {
    TRY(mesh.send(rank, Kind::prepare_probe, to_wire(order(rank))));
  }
  NodeProbe own = TRY(NodeProbe::create(order(0), processes.front().devices, backends));
  for (size_t rank = 1; rank < processes.size(); ++rank)
    TRY(mesh.receive_as<Nothing>(rank, Kind::reply));
  TRY(measure_speeds(mesh, own, processes));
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
