#include <fmt/core.h>

#include <algorithm>

#include "base/strings.h"
#include "cluster/planner/advice.h"

namespace plumb {
namespace {

// Slower than any healthy wired link.
constexpr double slow_exchange_seconds = 1e-3;

// Gives the time for a token, or for the whole job if the prompt reverses the two plans' order.
std::string described(const Plan& plan, const Plan& other) {
  const bool by_token =
      (plan.token_seconds() > other.token_seconds()) == (plan.job_seconds > other.job_seconds);
  const std::string time = by_token ? fmt::format("{:.3g} ms a token", 1000 * plan.token_seconds())
                                    : fmt::format("{:.3g} s for this job", plan.job_seconds);
  if (plan.nodes.size() == 1) return fmt::format("one node ({})", time);
  return fmt::format("the {} split on {} nodes ({})", split_name(plan.split), plan.nodes.size(),
                     time);
}

Finding blame_link(const Problem& problem, const Plan& slow, const Plan& fast, bool avoided) {
  const ClusterProfile& cluster_profile = problem.cluster_profile;
  const bool by_latency = slow.latency_seconds >= slow.transfer_seconds;
  const auto [a, b] = by_latency ? slow.slowest_link : slow.narrowest_link;
  const Link& link = cluster_profile.links[a][b];
  const std::string cause =
      by_latency ? fmt::format("each of its {} exchanges takes {:.3g} ms", slow.exchanges,
                               1000 * link.seconds)
                 : fmt::format("its data moves at {:.3g} MB/s", link.bytes_per_second / 1e6);
  Finding finding =
      warning(Code::slow_link,
              fmt::format("{} is no faster than {}: {} between {} and {}", described(slow, fast),
                          described(fast, slow), cause, cluster_profile.nodes[a].name,
                          cluster_profile.nodes[b].name),
              {{"link", Json::Array{cluster_profile.nodes[a].name, cluster_profile.nodes[b].name}},
               {"cause", by_latency ? "latency" : "bandwidth"},
               {"exchange_ms", 1000 * link.seconds},
               {"bytes_per_second", static_cast<uint64_t>(link.bytes_per_second)},
               {"exchanges_per_token", slow.exchanges},
               {"split", split_name(slow.split)},
               {"predicted_ms_per_token", 1000 * slow.token_seconds()},
               {"faster_nodes", fast.nodes.size()},
               {"faster_ms_per_token", 1000 * fast.token_seconds()}},
              avoided ? "the faster way is used; more nodes would need a quicker link, such as a "
                        "cable with power saving off, or a larger model"
                      : "");
  const bool link_is_sound = link.seconds < slow_exchange_seconds && link.bytes_per_second > 50e6;
  if (link_is_sound) finding.severity = Severity::note;
  if (link_is_sound && cluster_profile.nodes[a].host == cluster_profile.nodes[b].host) {
    finding.fix = "nodes of one machine share its cores, so this is to be expected";
  }
  return finding;
}

Finding blame_work(const Problem& problem, const Plan& slow, const Plan& fast, bool avoided) {
  const ClusterProfile& cluster_profile = problem.cluster_profile;
  const size_t slowest = std::ranges::min(slow.members(), {}, [&](size_t rank) {
    return cluster_profile.nodes[rank].speed.bytes_per_second;
  });
  const std::string cause =
      slow.split == Split::layers
          ? "its nodes take turns on a token"
          : "its nodes are too unequal, or share one machine's cores and memory";
  return note(Code::slow_node,
              fmt::format("{} is no faster than {}: {}", described(slow, fast),
                          described(fast, slow), cause),
              {{"slowest_node", cluster_profile.nodes[slowest].name},
               {"predicted_ms_per_token", 1000 * slow.token_seconds()},
               {"faster_nodes", fast.nodes.size()},
               {"faster_ms_per_token", 1000 * fast.token_seconds()}},
              avoided ? "nothing to do; the faster way is used" : "use --split auto");
}

Finding comparison(const Problem& problem, const Plan& slow, const Plan& fast, bool avoided) {
  const double exchanging = slow.latency_seconds + slow.transfer_seconds;
  const bool by_link = exchanging > (slow.token_seconds() - fast.token_seconds()) / 2 &&
                       exchanging > slow.token_seconds() / 20;
  return (by_link ? blame_link : blame_work)(problem, slow, fast, avoided);
}

Findings remarks_on_devices(const Problem& problem, const Decision& decision) {
  const std::vector<size_t> used = decision.chosen.members();
  std::vector<std::string> idle;
  for (size_t rank = 0; rank < problem.cluster_profile.nodes.size(); ++rank) {
    if (!std::ranges::binary_search(used, rank))
      idle.push_back(problem.cluster_profile.nodes[rank].name);
  }
  if (idle.empty()) return {};
  return {note(
      Code::slow_link,
      fmt::format("the model fits without {}, and is faster so", comma_list(idle, std::identity())),
      {{"idle_devices", Json::list(idle)},
       {"predicted_ms_per_token", 1000 * decision.chosen.token_seconds()}},
      "nothing to do; --split rows or --split layers uses every device")};
}

}  // namespace

Findings plan_warnings(const Problem& problem, const Decision& decision) {
  const size_t all = problem.cluster_profile.nodes.size();
  const Plan& chosen = decision.chosen;
  if (all == 1 || problem.gpu_layers) return {};
  if (problem.cluster_profile.of_devices) return remarks_on_devices(problem, decision);
  const Plan& alone = decision.considered.front();
  if (chosen.nodes.size() > 1 && alone.fits() && 1.1 * alone.job_seconds < chosen.job_seconds) {
    return {comparison(problem, chosen, alone, false)};
  }
  const Plan& all_by_rows = decision.considered[all - 1];
  const bool passed_over = chosen.split != Split::rows || chosen.nodes.size() < all;
  if (problem.split || !problem.proportions.empty() || !passed_over || !all_by_rows.fits())
    return {};
  const bool idles_nodes = chosen.nodes.size() < all && !decision.kept;
  if (all_by_rows.job_seconds <= chosen.job_seconds && !idles_nodes) return {};
  return {comparison(problem, all_by_rows, chosen, true)};
}

}  // namespace plumb
