#include "cluster/planner/plan.h"

#include <algorithm>
#include <cmath>

#include "cluster/planner/likeness.h"
#include "compute/logit_blocks.h"
#include "transport/mesh_group.h"

namespace plumb {
namespace {

size_t in_same_memory(const ClusterProfile& cluster_profile, const std::vector<size_t>& members,
                      size_t rank) {
  return std::ranges::count_if(members, [&](size_t other) {
    return cluster_profile.nodes[other].shares_memory_with(cluster_profile.nodes[rank]);
  });
}

struct Work {
  double token_seconds = 0;
  double prompt_token_seconds = 0;
};

// The CPU's time for a GPU's routed experts, with the residual's way there and back in each layer.
// The nodes of a host share its CPU, except while they take turns on a token.
Work work_of_host_experts(const Problem& problem, const Plan& plan, const PlannedNode& node) {
  const std::vector<NodeFacts>& nodes = problem.cluster_profile.nodes;
  const NodeFacts& facts = nodes[node.rank];
  const auto crowd = static_cast<double>(std::ranges::count_if(
      plan.nodes, [&](const PlannedNode& other) { return nodes[other.rank].host == facts.host; }));
  const auto layers = static_cast<double>(problem.profile.mixture_layers(node.share));
  const double copying = layers * static_cast<double>(problem.config().d_model * sizeof(float)) /
                         facts.to_host.bytes_per_second;
  const double waiting = layers * facts.to_host.seconds;
  const double bytes = problem.profile.bytes_read(node.share, WeightPart::routed_experts);
  const double products = problem.profile.products(node.share, WeightPart::routed_experts);
  return {(plan.split == Split::rows ? crowd : 1) * bytes / facts.host_speed.bytes_per_second +
              copying + waiting,
          crowd * products / facts.host_speed.products_per_second + copying +
              waiting / static_cast<double>(problem.settings.batch)};
}

Work work_of(const Problem& problem, const Plan& plan, const PlannedNode& node, NodeSpeed for_token,
             NodeSpeed for_prompt) {
  const ModelProfile& profile = problem.profile;
  const Share& share = node.share;
  const bool has_host_experts = problem.has_host_experts(problem.cluster_profile.nodes[node.rank]);
  const WeightPart part = has_host_experts ? WeightPart::others : WeightPart::all;
  const Work on_host = has_host_experts ? work_of_host_experts(problem, plan, node) : Work();
  const Workload job = problem.job.work();
  const uint64_t context = problem.settings.context;
  const auto depth =
      static_cast<double>(std::min(context, job.depth.value_or(problem.job.required) +
                                                std::min(job.generated_tokens, context) / 2));
  // A token of the prompt sees half of it on average.
  const double prompt_depth =
      static_cast<double>(job.prompt_tokens + 2 * job.depth.value_or(0)) / 2;
  const double bytes =
      profile.bytes_read(share, part) + profile.state_bytes_read(share, problem.settings, depth);
  const double products =
      profile.products(share, part) + profile.state_products(share, problem.settings, prompt_depth);
  return {bytes / for_token.bytes_per_second + on_host.token_seconds,
          products / for_prompt.products_per_second + on_host.prompt_token_seconds};
}

void note_use_of_link(const ClusterProfile& cluster_profile, size_t a, size_t b, Plan& plan) {
  const std::pair link = {std::min(a, b), std::max(a, b)};
  if (plan.slowest_link.second == 0) plan.slowest_link = plan.narrowest_link = link;
  if (cluster_profile.link(link).seconds > cluster_profile.link(plan.slowest_link).seconds)
    plan.slowest_link = link;
  if (cluster_profile.link(link).bytes_per_second <
      cluster_profile.link(plan.narrowest_link).bytes_per_second) {
    plan.narrowest_link = link;
  }
}

// An all-gather's latency: the slowest pair's, plus a part of the overhead measured with all nodes.
double gather_seconds(const ClusterProfile& cluster_profile, const Plan& plan) {
  const double of_a_pair = cluster_profile.link(plan.slowest_link).seconds;
  const size_t all = cluster_profile.nodes.size();
  if (all == 2) return of_a_pair;
  double slowest_of_all = 0;
  for (const std::vector<Link>& links : cluster_profile.links) {
    slowest_of_all = std::max(slowest_of_all, std::ranges::max(links, {}, &Link::seconds).seconds);
  }
  const double crowding = std::max(0.0, cluster_profile.all_at_once_seconds - slowest_of_all);
  return of_a_pair +
         crowding * static_cast<double>(plan.nodes.size() - 2) / static_cast<double>(all - 2);
}

// A job without a prompt is told the speed of a full batch.
double prompt_length(const Problem& problem) {
  const uint64_t tokens = problem.job.work().prompt_tokens;
  return static_cast<double>(tokens != 0 ? tokens : problem.settings.batch);
}

// All nodes work at once, and the slowest node and link set the pace.
void predict_rows(const Problem& problem, Plan& plan) {
  const std::vector<size_t> members = plan.members();
  const ClusterProfile& cluster_profile = problem.cluster_profile;
  const ModelConfig& config = problem.config();
  double busiest = 0;  // As a part of all that is exchanged.
  for (const PlannedNode& node : plan.nodes) {
    const NodeSpeed speed = members.size() == 1 ? cluster_profile.node(0, 1).speed_alone
                                                : speed_among(cluster_profile, members, node.rank);
    const Work work = work_of(problem, plan, node, speed, speed);
    plan.eval_seconds = std::max(plan.eval_seconds, work.token_seconds);
    plan.prompt_token_seconds = std::max(plan.prompt_token_seconds, work.prompt_token_seconds);
    const double part = node.share.end - node.share.begin;
    busiest = std::max({busiest, 1 - part, part * static_cast<double>(members.size() - 1)});
    for (const size_t other : members) {
      if (other < node.rank) note_use_of_link(cluster_profile, other, node.rank, plan);
    }
  }
  if (members.size() == 1) return;
  const ModelProfile::Gathers& of_a_token = problem.profile.gathers(plan.replication);
  const ModelProfile::Gathers& of_a_prompt = problem.profile.prompt_gathers(plan.replication);
  // Plus the command, and the query about the logits with its answer.
  plan.exchanges = of_a_token.count + 3;
  const double latency = gather_seconds(cluster_profile, plan);
  plan.latency_seconds = static_cast<double>(plan.exchanges) * latency;
  const bool rounds_residual = std::ranges::all_of(plan.nodes, [&](const PlannedNode& node) {
    return !cluster_profile.nodes[node.rank].is_gpu() &&
           problem.profile.keeps_residual_blocks(node.share);
  });
  const double bandwidth = cluster_profile.link(plan.narrowest_link).bytes_per_second;
  const uint64_t of_workers =
      config.vocabulary - plan.nodes[0].share.rows_of(config.vocabulary_split()).size();
  const auto answers =
      static_cast<double>(divide_up(of_workers, logit_block_size) * sizeof(BlockSummary));
  plan.transfer_seconds =
      (busiest * exchanged_bytes(problem, of_a_token, rounds_residual) + answers) / bandwidth;

  // Every batch waits for its exchanges, however few tokens it has. The last has a token's.
  const double tokens = prompt_length(problem);
  const double earlier_batches =
      std::ceil(tokens / static_cast<double>(problem.settings.batch)) - 1;
  const double waiting =
      earlier_batches * static_cast<double>(of_a_prompt.count) * latency + plan.latency_seconds;
  const double moving =
      (tokens - 1) * busiest * exchanged_bytes(problem, of_a_prompt, rounds_residual) / bandwidth +
      plan.transfer_seconds;
  plan.prompt_token_seconds += (waiting + moving) / tokens;
}

// Ignores a lead over the root that is within noise, which would make a hop seem worthwhile.
NodeSpeed speed_of_stage(const ClusterProfile& cluster_profile, size_t rank) {
  const NodeFacts& root = cluster_profile.nodes[0];
  const NodeFacts& node = cluster_profile.nodes[rank];
  const double ratio = node.speed_alone.bytes_per_second / root.speed_alone.bytes_per_second;
  return ratio > 1 && ratio <= noise_ratio(root, node) ? root.speed_alone : node.speed_alone;
}

// A token visits the stages in turn. A prompt keeps them all busy, except while the pipeline fills
// and drains.
void predict_layers(const Problem& problem, Plan& plan) {
  const ClusterProfile& cluster_profile = problem.cluster_profile;
  std::vector<const PlannedNode*> stages;
  std::vector<size_t> ranks;
  for (const PlannedNode& node : plan.nodes) {
    if (node.rank != 0 && node.share.layers.empty()) continue;
    stages.push_back(&node);
    ranks.push_back(node.rank);
  }
  double in_turn = 0;
  double slowest = 0;
  for (size_t i = 0; i < stages.size(); ++i) {
    const Work work = work_of(problem, plan, *stages[i], speed_of_stage(cluster_profile, ranks[i]),
                              speed_among(cluster_profile, ranks, ranks[i]));
    double hop = 0;
    if (stages.size() > 1) {
      const size_t next = ranks[(i + 1) % ranks.size()];
      const Link& link = cluster_profile.links[ranks[i]][next];
      note_use_of_link(cluster_profile, ranks[i], next, plan);
      const uint64_t values = problem.config().residual_width() +
                              (next != 0 ? problem.config().layer_input_width() : 0);
      hop = static_cast<double>(values * sizeof(float)) / link.bytes_per_second;
      plan.latency_seconds += link.seconds;
      ++plan.exchanges;
    }
    plan.eval_seconds += work.token_seconds;
    plan.transfer_seconds += hop;
    if (i + 1 == stages.size()) hop = 0;  // Only a prompt's last token goes back to the root.
    in_turn += work.prompt_token_seconds + hop;
    slowest = std::max({slowest, work.prompt_token_seconds, hop});
  }
  const double tokens = prompt_length(problem);
  const auto count = static_cast<double>(stages.size());
  const double batches = std::max(std::clamp(tokens / 48, 1.0, 4 * count),
                                  tokens / static_cast<double>(problem.settings.batch));
  const double flowing = slowest + (in_turn - slowest) / batches + plan.latency_seconds / tokens;
  // About a batch for each stage is under way, so on a long link the root waits for their return.
  const double in_rounds = in_turn / std::min(batches, count) +
                           std::ceil(batches / count) * plan.latency_seconds / tokens;
  plan.prompt_token_seconds = std::max(flowing, in_rounds);
}

// The host's memory, less what else the plan puts there. A budget that the user gave the CPU holds
// for these experts too.
std::optional<uint64_t> expert_budget_of(const ClusterProfile& cluster_profile, const Plan& plan,
                                         const PlannedNode& node) {
  const NodeFacts& facts = cluster_profile.nodes[node.rank];
  uint64_t on_host = 0;  // These two include its own experts.
  uint64_t on_cpus = 0;
  for (const PlannedNode& other : plan.nodes) {
    const NodeFacts& theirs = cluster_profile.nodes[other.rank];
    const uint64_t bytes = other.need.new_host_bytes(theirs);
    if (facts.shares_host_bytes_with(theirs)) on_host += bytes;
    if (facts.shares_process_with(theirs))
      on_cpus += theirs.is_gpu() ? other.need.expert_bytes : bytes;
  }
  std::optional<uint64_t> budget;
  const auto hold_to = [&](uint64_t limit, uint64_t used) {
    const uint64_t left = limit - std::min(limit, used - node.need.expert_bytes);
    budget = std::min(left, budget.value_or(left));
  };
  if (facts.available_bytes) hold_to(*facts.available_bytes, on_host);
  for (const NodeFacts& other : cluster_profile.nodes) {
    if (!other.is_gpu() && other.memory_limit && facts.shares_process_with(other))
      hold_to(*other.memory_limit, on_cpus + other.resident_bytes);
  }
  return budget;
}

// A number of GPU layers gives an integrated GPU and its CPU unequal parts of the same memory. So
// each may have what the other devices of its process leave.
std::optional<uint64_t> pooled_budget_of(const ClusterProfile& cluster_profile, const Plan& plan,
                                         const PlannedNode& node) {
  NodeFacts facts = cluster_profile.nodes[node.rank];
  if (facts.has_own_memory || !facts.available_bytes) return node.budget;
  uint64_t sharing = 0;
  uint64_t pooled = 0;
  size_t on_same_gpu = 0;
  uint64_t used = 0;
  for (const PlannedNode& other : plan.nodes) {
    const NodeFacts& theirs = cluster_profile.nodes[other.rank];
    if (theirs.shares_gpu_with(facts)) ++on_same_gpu;
    if (!theirs.shares_memory_with(facts) || !facts.shares_host_bytes_with(theirs)) continue;
    ++sharing;
    if (!theirs.shares_process_with(facts)) continue;
    ++pooled;
    if (other.rank != node.rank) used += other.need.new_host_bytes(theirs);
  }
  const uint64_t pool = *facts.available_bytes / std::max<uint64_t>(sharing, 1) * pooled;
  facts.available_bytes = pool - std::min(pool, used);
  return facts.budget(1, on_same_gpu);
}

}  // namespace

double Plan::shortfall() const {
  double sum = 0;
  for (const PlannedNode& node : nodes) sum += static_cast<double>(node.shortfall());
  return sum;
}

std::vector<size_t> Plan::members() const {
  std::vector<size_t> ranks;
  ranks.reserve(nodes.size());
  for (const PlannedNode& node : nodes) ranks.push_back(node.rank);
  return ranks;
}

Plan assess(const Problem& problem, const std::vector<size_t>& members, Split split,
            std::vector<double> proportions, Replication replication) {
  Plan plan{split, std::move(proportions)};
  if (split == Split::rows && members.size() > 1)
    plan.replication = problem.replication.value_or(replication);
  const Layout layout = lay_out(problem.config(), split, plan.proportions, plan.replication);
  for (size_t i = 0; i < members.size(); ++i) {
    const NodeFacts& node = problem.cluster_profile.node(members[i], members.size());
    plan.nodes.push_back({members[i], layout.shares[i], memory_need(problem, layout, i, node),
                          budget_among(problem.cluster_profile, members, members[i])});
    plan.cpu_moe |= problem.has_host_experts(node);
  }
  for (PlannedNode& node : plan.nodes) {
    if (problem.gpu_layers) node.budget = pooled_budget_of(problem.cluster_profile, plan, node);
    if (node.need.expert_bytes != 0)
      node.expert_budget = expert_budget_of(problem.cluster_profile, plan, node);
  }
  (split == Split::rows ? predict_rows : predict_layers)(problem, plan);
  const Workload job = problem.job.work();
  const uint64_t passes = std::clamp<uint64_t>(job.generated_tokens, 1, problem.settings.context);
  plan.job_seconds = static_cast<double>(job.prompt_tokens) * plan.prompt_token_seconds +
                     static_cast<double>(passes) * plan.token_seconds();
  return plan;
}

std::optional<uint64_t> budget_among(const ClusterProfile& cluster_profile,
                                     const std::vector<size_t>& members, size_t rank) {
  const NodeFacts& node = cluster_profile.nodes[rank];
  const auto on_same_gpu = [&](size_t other) {
    return cluster_profile.nodes[other].shares_gpu_with(node);
  };
  const auto in_same_budget = [&](size_t other) {
    const NodeFacts& theirs = cluster_profile.nodes[other];
    return theirs.shares_memory_with(node) && node.shares_host_bytes_with(theirs);
  };
  return node.budget(std::ranges::count_if(members, in_same_budget),
                     std::ranges::count_if(members, on_same_gpu));
}

NodeSpeed speed_among(const ClusterProfile& cluster_profile, const std::vector<size_t>& members,
                      size_t rank) {
  const NodeFacts& node = cluster_profile.nodes[rank];
  const auto neighbours =
      in_same_memory(cluster_profile, all_ranks(cluster_profile.nodes.size()), rank) - 1;
  if (neighbours == 0) return node.speed;
  const double crowded = static_cast<double>(in_same_memory(cluster_profile, members, rank) - 1) /
                         static_cast<double>(neighbours);
  const auto between = [&](double NodeSpeed::* rate) {
    return 1 / std::lerp(1 / node.speed_alone.*rate, 1 / node.speed.*rate, crowded);
  };
  return {between(&NodeSpeed::bytes_per_second), between(&NodeSpeed::products_per_second)};
}

}  // namespace plumb
