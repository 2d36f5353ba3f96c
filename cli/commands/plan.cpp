#include <fmt/core.h>

#include <algorithm>

#include "base/strings.h"
#include "cli/commands/commands.h"
#include "cli/estimate.h"
#include "cli/inputs.h"
#include "cluster/start.h"

namespace plumb {
namespace {

Json range_json(Range range) { return Json::Array{range.begin, range.end}; }

Json node_json(const PlannedNode& node, double share, const NodeFacts& facts,
               const ModelConfig& config) {
  const auto* attention = config.first<AttentionConfig>();
  const Range heads =
      attention != nullptr ? node.share.of_mixer().heads_of(attention->query_split()) : Range();
  return Json::Object{{"name", facts.name},
                      {"memory_bytes", node.need.total()},
                      {"budget_bytes", node.budget ? Json(*node.budget) : Json()},
                      {"weight_bytes", node.need.weight_bytes},
                      {"cache_bytes", node.need.cache_bytes},
                      {"working_bytes", node.need.working_bytes + node.need.resident_bytes},
                      {"expert_bytes", node.need.expert_bytes},
                      {"device", facts.device},
                      {"threads", facts.threads},
                      {"share", share},
                      {"layers", range_json(node.share.layers)},
                      {"heads", range_json(heads)},
                      {"weight_bytes_per_s", facts.speed.bytes_per_second}};
}

Json::Object prediction_json(const Plan& plan) {
  return {{"split", split_name(plan.split)},
          {"replicate", replication_name(plan.replication)},
          {"cpu_moe", plan.cpu_moe},
          {"predicted_ms_per_token", 1000 * plan.token_seconds()},
          {"predicted_eval_ms", 1000 * plan.eval_seconds},
          {"predicted_sync_ms", 1000 * (plan.latency_seconds + plan.transfer_seconds)},
          {"predicted_prompt_tokens_per_s", 1 / plan.prompt_token_seconds},
          {"exchanges_per_token", plan.exchanges}};
}

Status show_nodes(const Plan& plan, const Problem& problem, Console& console) {
  Json::Array nodes;
  std::string text = fmt::format("{:24} {:>7} {:>6} {:>11} {:>11} {:>12}\n", "node", "threads",
                                 "share", "memory", "budget", "speed");
  for (size_t i = 0; i < plan.nodes.size(); ++i) {
    const PlannedNode& node = plan.nodes[i];
    const NodeFacts& facts = problem.cluster_profile.node(node.rank, plan.nodes.size());
    nodes.push_back(node_json(node, plan.proportions[i], facts, problem.config()));
    text +=
        fmt::format("{:24} {:7} {:5.0f}% {:>11} {:>11} {:7.1f} GB/s\n", printable(facts.name),
                    facts.threads, 100 * plan.proportions[i], format_byte_size(node.need.total()),
                    node.budget ? format_byte_size(*node.budget) : "unknown",
                    facts.speed.bytes_per_second / 1e9);
    if (node.need.expert_bytes == 0) continue;
    text += fmt::format("{:24} {:7} {:6} {:>11} {:>11} {:7.1f} GB/s\n", "  its experts, on the CPU",
                        facts.threads, "", format_byte_size(node.need.expert_bytes),
                        node.expert_budget ? format_byte_size(*node.expert_budget) : "unknown",
                        facts.host_speed.bytes_per_second / 1e9);
  }
  console.set("nodes", std::move(nodes));
  return console.print(text);
}

Status show_links(const ClusterProfile& cluster_profile, Console& console) {
  Json::Array links;
  std::string text;
  for (size_t a = 0; a < cluster_profile.nodes.size(); ++a) {
    for (size_t b = a + 1; b < cluster_profile.nodes.size(); ++b) {
      const Link& link = cluster_profile.links[a][b];
      const Json::Array ends = {cluster_profile.nodes[a].name, cluster_profile.nodes[b].name};
      links.emplace_back(Json::Object{{"between", ends},
                                      {"exchange_ms", 1000 * link.seconds},
                                      {"bytes_per_s", link.bytes_per_second}});
      text += fmt::format(
          "{:44} {:9.2f} ms {:7.1f} MB/s\n",
          printable(cluster_profile.nodes[a].name + " - " + cluster_profile.nodes[b].name),
          1000 * link.seconds, link.bytes_per_second / 1e6);
    }
  }
  console.set("links", std::move(links));
  if (text.empty()) return {};
  return console.print(
      fmt::format("\n{:44} {:>12} {:>12}\n{}", "link, under load", "exchange", "bandwidth", text));
}

Status show_choices(const Planning& planning, Console& console) {
  const Decision& decision = planning.decision;
  Json::Array choices;
  std::string text = fmt::format("\n{:>5} {:6} {:>12} {:>9} {:>9} {:>16}\n", "nodes", "split",
                                 "ms per token", "eval", "sync", "prompt tokens/s");
  const auto add = [&](const Plan& plan, const Problem& problem, bool is_chosen) {
    std::vector<std::string> names;
    names.reserve(plan.nodes.size());
    for (const PlannedNode& node : plan.nodes)
      names.push_back(problem.cluster_profile.nodes[node.rank].name);
    Json::Object choice = prediction_json(plan);
    choice.insert(
        choice.end(),
        {{"nodes", plan.nodes.size()}, {"node_names", Json::list(names)}, {"fits", plan.fits()}});
    choices.emplace_back(std::move(choice));
    std::string mark = is_chosen ? "  chosen" : "";
    if (!plan.fits()) mark = "  does not fit";
    if (plan.replication != Replication::none)
      mark.insert(0, fmt::format("  with --replicate {}", replication_name(plan.replication)));
    if (plan.cpu_moe) mark.insert(0, "  with --cpu-moe");
    if (!planning.passed_over.empty())
      mark.insert(0, "  " + printable(comma_list(names, std::identity())));
    text += fmt::format("{:5} {:6} {:12.2f} {:9.2f} {:9.2f} {:16.0f}{}\n", plan.nodes.size(),
                        plan.nodes.size() > 1 ? split_name(plan.split) : "",
                        1000 * plan.token_seconds(), 1000 * plan.eval_seconds,
                        1000 * (plan.latency_seconds + plan.transfer_seconds),
                        1 / plan.prompt_token_seconds, mark);
  };
  // A CPU that the planner has added gets only what the GPUs have no room for.
  const bool fills_gpus = planning.problem.gpu_layers && !planning.passed_over.empty();
  for (const Plan& plan : decision.considered) {
    const bool is_chosen =
        plan.split == decision.chosen.split && plan.nodes.size() == decision.chosen.nodes.size();
    if (is_chosen || !fills_gpus)
      add(is_chosen ? decision.chosen : plan, planning.problem, is_chosen);
  }
  for (const DecidedProblem& other : planning.passed_over)
    add(other.decision.chosen, other.problem, false);
  console.set("choices", std::move(choices));
  if (decision.kept) text += "the shares of the last start are kept, for the workers' caches\n";
  return console.print(text);
}

std::string verdict_on(const Planning& planning) {
  const Plan& plan = planning.decision.chosen;
  const Plan& alone = planning.decision.considered.front();
  const ClusterProfile& cluster_profile = planning.problem.cluster_profile;
  std::string fits = fmt::format("\nIt fits with a context of {}: about {:.1f} tokens/s.\n",
                                 planning.placement.context, 1 / plan.token_seconds());
  if (plan.cpu_moe) fits += "The routed experts run on the CPU.\n";
  if (plan.replication != Replication::none) {
    fits += fmt::format(
        "Every node computes {} in full, which leaves {} exchanges for a token.\n",
        plan.replication == Replication::mixer ? "the mixers" : "the mixers' output matrices",
        plan.exchanges);
  }
  if (const std::optional<uint64_t> on_gpus = planning.problem.gpu_layers) {
    return fits + fmt::format("Of its {} layers, {} on a GPU.\n",
                              planning.problem.config().layers.size(),
                              *on_gpus == 1 ? "1 is" : fmt::format("{} are", *on_gpus));
  }
  if (cluster_profile.nodes.size() == 1) return fits;
  const char* kind = cluster_profile.of_devices ? "devices" : "nodes";
  if (plan.nodes.size() == 1) return fits + fmt::format("The other {} would not help.\n", kind);
  const std::string gain =
      alone.fits()
          ? fmt::format("Against one, generation is {:.2f} times as fast, and prompts {:.2f}.",
                        alone.token_seconds() / plan.token_seconds(),
                        alone.prompt_token_seconds / plan.prompt_token_seconds)
          : "The first alone is too small.";
  return fits + fmt::format("That takes {} of the {} {}. {}\n", plan.nodes.size(),
                            cluster_profile.nodes.size(), kind, gain);
}

}  // namespace

Status plan_command(const Options& options, Console& console) {
  console.treat_findings_as_output();
  console.count_traffic();
  auto files = TRY(open_files(options, console, Wanted::headers));
  const JobSize job{options.planned_prompt, options.steps};
  Findings found;
  Result<Model> checked = checked_model(*files, found);
  if (!checked.ok()) found.insert(found.begin(), checked.finding());
  std::ranges::copy(found, std::back_inserter(console.findings()));
  if (!checked.ok()) {
    // The errors among the findings fail the command, with or without an estimate.
    const InspectedModel inspected = inspect_model(*files);
    if (!can_estimate(inspected, found)) return {};
    return show_estimate(inspected, options.placement, job, console);
  }
  const Model model = checked.take();
  // Match the memory of a real run, which holds the tokenizer and has freed the header.
  Findings unused;
  const auto tokenizer = files->has_vocabulary() ? open_tokenizer(*files, unused) : nullptr;
  files.reset();
  Findings remarks;
  PlacementRequest request = as_of_now(options.placement);
  request.wants_prediction = true;
  const Planning planning = TRY(plan_job(model, request, job, remarks));
  const Plan& plan = planning.decision.chosen;
  const ClusterProfile& cluster_profile = planning.problem.cluster_profile;
  console.set("placement", to_json(planning.placement));
  for (auto& [name, value] : prediction_json(plan)) {
    console.set(name, name == "split" ? split_name(planning.placement.split) : std::move(value));
  }
  TRY(show_nodes(plan, planning.problem, console));
  TRY(show_links(cluster_profile, console));
  TRY(show_choices(planning, console));
  std::ranges::move(remarks, std::back_inserter(console.findings()));
  if (!plan.fits()) return planning.refusal();
  return console.print(verdict_on(planning));
}

}  // namespace plumb
