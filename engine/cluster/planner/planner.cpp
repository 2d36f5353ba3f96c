#include "cluster/planner/planner.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "cluster/planner/likeness.h"
#include "cluster/planner/offload.h"
#include "cluster/planner/packing.h"
#include "transport/mesh_group.h"

namespace plumb {
namespace {

Share empty_share(const Problem& problem, Replication replication) {
  return {.layers = {0, problem.config().layers.size()}, .end = 0, .replication = replication};
}

// Speeds within noise of each other are made equal, since needlessly unequal shares are slower.
std::vector<double> relative_speeds(const Problem& problem, const std::vector<size_t>& members,
                                    Split split) {
  const std::vector<NodeFacts>& nodes = problem.cluster_profile.nodes;
  double alike = noise_ratio(nodes[0], nodes[0]);
  for (const size_t rank : members) alike = std::min(alike, noise_ratio(nodes[0], nodes[rank]));
  const bool mostly_prompt = split == Split::layers || problem.job.work().generated_tokens == 0;
  std::vector<double> speeds;
  speeds.reserve(members.size());
  for (const size_t rank : members) {
    const NodeSpeed speed = speed_among(problem.cluster_profile, members, rank);
    speeds.push_back(mostly_prompt ? speed.products_per_second : speed.bytes_per_second);
  }
  std::vector<size_t> order = all_ranks(speeds.size());
  std::ranges::sort(order, {}, [&](size_t i) { return speeds[i]; });
  for (auto first = order.begin(); first != order.end();) {
    const double limit = alike * speeds[*first];
    const auto last = std::find_if(first, order.end(), [&](size_t i) { return speeds[i] > limit; });
    const double middle = speeds[first[(last - first) / 2]];
    for (; first != last; ++first) speeds[*first] = middle;
  }
  return speeds;
}

// What is replicated takes a slow node longer, which leaves it less time for its share of the rest.
std::vector<double> speeds_left(const Problem& problem, std::vector<double> speeds,
                                Replication replication) {
  if (replication == Replication::none) return speeds;
  const auto work = [&](const Share& share) {
    return problem.job.work().generated_tokens == 0 ? problem.profile.products(share)
                                                    : problem.profile.bytes_read(share);
  };
  const double replicated = work(empty_share(problem, replication));
  const double of_all =
      work(Share::whole(problem.config())) + static_cast<double>(speeds.size() - 1) * replicated;
  const double taken = std::accumulate(speeds.begin(), speeds.end(), 0.0) * replicated / of_all;
  for (double& speed : speeds) speed = std::max(speed - taken, speed / 1000);
  return speeds;
}

// Fractions that sum to 1, in proportion to `speeds`, with none above its cap. If the caps sum to
// less than 1, in proportion to the caps.
std::vector<double> fill_up_to(const std::vector<double>& caps, const std::vector<double>& speeds) {
  std::vector<size_t> order = all_ranks(speeds.size());
  std::ranges::sort(order, {}, [&](size_t i) { return caps[i] / speeds[i]; });
  double left = 1;
  double speed_left = std::accumulate(speeds.begin(), speeds.end(), 0.0);
  std::vector<double> parts(speeds.size());
  for (const size_t i : order) {
    parts[i] = std::clamp(left * speeds[i] / speed_left, 0.0, caps[i]);
    left -= parts[i];
    speed_left = std::max(speed_left - speeds[i], 1e-9);
  }
  const double sum = std::accumulate(parts.begin(), parts.end(), 0.0);
  if (sum == 0) return fill_up_to(std::vector<double>(caps.size(), 1), speeds);
  for (double& part : parts) part /= sum;
  return parts;
}

// A prompt keeps all stages busy at once, but they take turns on a generated token.
enum class Favour : uint8_t { prompt, tokens };

// In layers. Sequences that generate together keep all stages busy too, and then the root also has
// the output matrix, which a prompt hardly uses. Counting half of it serves both.
double extra_work_of_root(const Problem& problem) {
  if (problem.settings.sequences == 1) return 0;
  const uint64_t layers = problem.config().layers.size();
  const double in_layers = problem.profile.bytes_read({{0, layers}, false});
  return 0.5 * static_cast<double>(layers) * problem.profile.bytes_read({{0, 0}, true}) / in_layers;
}

// Deals layers one by one among the nodes with room. Favour::tokens picks the fastest node.
// Favour::prompt gives each node one first, and then picks the one that would finish soonest.
std::vector<double> deal_layers(const std::vector<double>& caps, const std::vector<double>& speeds,
                                const Problem& problem, Favour favour) {
  const uint64_t layers = problem.config().layers.size();
  const double on_root = favour == Favour::prompt ? extra_work_of_root(problem) : 0;
  const auto all = static_cast<double>(layers);
  std::vector<double> counts(speeds.size());
  const auto objection = [&](size_t i) {
    const double beyond = std::max(0.0, counts[i] + 1 - (caps[i] * all + 1e-6));
    const double held = favour == Favour::prompt ? counts[i] : 0;
    return std::tuple(beyond, held != 0, (held + 1 + (i == 0 ? on_root : 0)) / speeds[i]);
  };
  const std::vector<size_t> nodes = all_ranks(speeds.size());
  for (uint64_t layer = 0; layer < layers; ++layer)
    ++counts[std::ranges::min(nodes, {}, objection)];
  for (double& count : counts) count /= all;
  return counts;
}

bool is_better(const Plan& a, const Plan& b, double margin = 1) {
  if (!a.fits() || !b.fits()) return a.shortfall() < b.shortfall();
  return a.job_seconds * margin < b.job_seconds;
}

// Shares come in whole heads, blocks and layers, so what fits is found by trying.
Plan share_by(const Problem& problem, const std::vector<size_t>& members, Split split,
              const std::vector<double>& speeds, Favour favour,
              Replication replication = Replication::none) {
  constexpr int most_attempts = 12;
  const Plan whole = assess(problem, {0}, Split::rows, {1});
  const double one_layer = 1 / static_cast<double>(problem.config().layers.size());
  Share all_layers = whole.nodes[0].share;
  all_layers.embeds = split == Split::rows;
  const double divisible = problem.profile.weight_bytes(all_layers) +
                           static_cast<double>(whole.nodes[0].need.cache_bytes);

  std::vector<double> caps(members.size(), 1);
  std::optional<Plan> best;
  for (int attempt = 0; attempt < most_attempts && !(best && best->fits()); ++attempt) {
    Plan plan = assess(problem, members, split,
                       split == Split::rows ? fill_up_to(caps, speeds)
                                            : deal_layers(caps, speeds, problem, favour),
                       replication);
    for (size_t i = 0; i < members.size(); ++i) {
      const double excess = static_cast<double>(plan.nodes[i].shortfall()) / divisible;
      if (excess == 0) continue;
      const double least_step = split == Split::rows ? 0.002 * (attempt + 1) : one_layer;
      caps[i] =
          std::max(0.0, std::min(caps[i], plan.proportions[i] - std::max(excess, least_step)));
    }
    if (!best || is_better(plan, *best)) best = std::move(plan);
  }
  return std::move(best.value());
}

// `plain`, or the fastest that `plan_with` makes by replicating more, unless the user has chosen.
Plan with_best_replication(const Problem& problem, Plan plain,
                           const std::function<Plan(Replication)>& plan_with) {
  constexpr double worth_the_memory = 1.01;
  if (problem.replication || plain.nodes.size() == 1 || !plain.fits()) return plain;
  Plan best = std::move(plain);
  for (const Replication replication : {Replication::output, Replication::mixer}) {
    const double bytes =
        problem.profile.weight_bytes(empty_share(problem, replication), WeightPart::others);
    const auto is_too_small = [&](const PlannedNode& node) {
      return static_cast<double>(node.budget.value_or(UINT64_MAX)) < bytes;
    };
    if (std::ranges::any_of(best.nodes, is_too_small)) break;
    Plan plan = plan_with(replication);
    if (is_better(plan, best, best.replication == Replication::none ? worth_the_memory : 1))
      best = std::move(plan);
  }
  return best;
}

// From the root alone to all nodes, each time with the node that helps most.
void grow(const Problem& problem, Split split, std::vector<Plan>& plans) {
  const size_t all = problem.cluster_profile.nodes.size();
  std::vector<size_t> members = {0};
  std::vector<size_t> waiting = all_ranks(all);
  waiting.erase(waiting.begin());
  std::ranges::sort(waiting, {}, [&](size_t rank) {
    return std::pair(problem.cluster_profile.links[0][rank].seconds, rank);
  });
  while (!waiting.empty()) {
    // Large plans are costly to assess, and one node more or less changes little in them.
    const size_t most_tried = std::clamp<size_t>(64 / members.size(), 1, 8);
    std::optional<Plan> best;
    for (const size_t rank : std::span(waiting).first(std::min(waiting.size(), most_tried))) {
      std::vector<size_t> more = members;
      more.insert(std::ranges::upper_bound(more, rank), rank);
      Plan plan = share_out(problem, more, split);
      if (!best || is_better(plan, *best)) best = std::move(plan);
    }
    members = best.value().members();
    std::erase_if(waiting, [&](size_t rank) { return std::ranges::binary_search(members, rank); });
    plans.push_back(std::move(*best));
  }
}

// Growing can take in a node early that suits the root but not the others. So also go back from all
// nodes, each time without an end of the worst link. `by_size` starts with the root alone.
void prune(const Problem& problem, std::span<Plan> by_size) {
  constexpr size_t most_dropped = 8;
  Plan plan = by_size.back();
  for (size_t dropped = 0; dropped < most_dropped && plan.nodes.size() > 2; ++dropped) {
    const bool by_latency = plan.latency_seconds >= plan.transfer_seconds;
    const auto [a, b] = by_latency ? plan.slowest_link : plan.narrowest_link;
    const auto without = [&, members = plan.members()](size_t rank) {
      std::vector<size_t> fewer = members;
      std::erase(fewer, rank);
      return share_out(problem, fewer, Split::rows);
    };
    plan = without(b);
    if (a != 0) {
      if (Plan other = without(a); is_better(other, plan)) plan = std::move(other);
    }
    Plan& grown = by_size[plan.nodes.size() - 1];
    if (is_better(plan, grown)) grown = plan;
  }
}

bool is_allowed(const Problem& problem, const Plan& plan) {
  const size_t all = problem.cluster_profile.nodes.size();
  if ((problem.split || problem.use_every_node) && plan.nodes.size() != all) return false;
  const auto is_idle = [](const PlannedNode& node) { return node.share.layers.empty(); };
  if (problem.use_every_node && !problem.split && std::ranges::any_of(plan.nodes, is_idle))
    return false;
  return all == 1 || plan.split == problem.split.value_or(plan.split);
}

Plan with_given_shares(const Problem& problem) {
  const std::vector<size_t> all = all_ranks(problem.cluster_profile.nodes.size());
  const auto rows_with = [&](Replication replication) {
    return assess(problem, all, Split::rows, problem.proportions, replication);
  };
  Plan by_rows = with_best_replication(problem, rows_with(Replication::none), rows_with);
  Plan by_layers = assess(problem, all, Split::layers, problem.proportions);
  const bool rows_win = !is_better(by_layers, by_rows);
  return (problem.split ? problem.split == Split::rows : rows_win) ? by_rows : by_layers;
}

}  // namespace

bool PlanOutline::is_sound(size_t nodes) const {
  const auto is_part = [](double part) { return part >= 0 && part <= 1; };
  return split <= Split::layers && replication <= Replication::mixer && !members.empty() &&
         members.front() == 0 && members.back() < nodes &&
         std::ranges::adjacent_find(members, std::greater_equal<>()) == members.end() &&
         proportions.size() == members.size() && std::ranges::all_of(proportions, is_part) &&
         std::ranges::max(proportions) > 1e-9;
}

Plan share_out(const Problem& problem, const std::vector<size_t>& members, Split split) {
  const std::vector<double> speeds = relative_speeds(problem, members, split);
  const auto plan_with = [&](Replication replication) {
    return share_by(problem, members, split, speeds_left(problem, speeds, replication),
                    Favour::prompt, replication);
  };
  Plan plan = plan_with(split == Split::rows ? problem.least_replication() : Replication::none);
  if (!plan.fits()) {
    const auto packed = pack(problem, members, split);
    return packed ? assess(problem, members, split, *packed) : plan;
  }
  if (split == Split::rows) return with_best_replication(problem, std::move(plan), plan_with);
  const bool unequal = std::ranges::min(speeds) < std::ranges::max(speeds);
  if (!unequal || problem.split || problem.use_every_node) return plan;
  Plan for_tokens = share_by(problem, members, split, speeds, Favour::tokens);
  return is_better(for_tokens, plan) ? for_tokens : plan;
}

Decision decide(const Problem& problem, const std::optional<PlanOutline>& last) {
  constexpr double worth_a_node = 1.03;
  constexpr double worth_new_weights = 1.25;
  Decision decision;
  decision.considered = {assess(problem, {0}, Split::rows, {1})};
  for (const Split split : {Split::rows, Split::layers}) grow(problem, split, decision.considered);
  prune(problem, std::span(decision.considered).first(problem.cluster_profile.nodes.size()));

  if (problem.gpu_layers) {
    decision.chosen = with_gpu_layers(problem, *problem.gpu_layers);
    for (Plan& plan : decision.considered) {
      if (plan.split == Split::layers && plan.nodes.size() == decision.chosen.nodes.size())
        plan = decision.chosen;
    }
    return decision;
  }
  if (!problem.proportions.empty()) {
    decision.chosen = with_given_shares(problem);
    return decision;
  }

  const Plan* best = nullptr;
  for (const Plan& plan : decision.considered) {
    if (!is_allowed(problem, plan)) continue;
    const bool larger = best != nullptr && plan.nodes.size() > best->nodes.size();
    if (best == nullptr || is_better(plan, *best, larger ? worth_a_node : 1)) best = &plan;
  }
  decision.chosen = best != nullptr ? *best : decision.considered.front();
  if (const auto packing = decision.chosen.fits() ? std::nullopt : any_packing(problem)) {
    decision.chosen = share_out(problem, packing->members, packing->split);
  }
  if (!last || !last->is_sound(problem.cluster_profile.nodes.size())) return decision;
  Plan kept = assess(problem, {last->members.begin(), last->members.end()}, last->split,
                     last->proportions, last->replication);
  decision.kept = kept.fits() && is_allowed(problem, kept) &&
                  kept.replication == last->replication &&
                  !is_better(decision.chosen, kept, worth_new_weights);
  if (decision.kept) decision.chosen = std::move(kept);
  return decision;
}

}  // namespace plumb
