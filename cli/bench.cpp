#include <fmt/core.h>

#include "base/hash.h"
#include "base/strings.h"
#include "base/version.h"
#include "cli/commands.h"
#include "cli/inputs.h"
#include "cli/nodes.h"
#include "cli/token_times.h"
#include "platform/cpu.h"
#include "platform/host.h"

namespace plumb {
namespace {

std::string speed_line(std::string_view part, uint64_t tokens, const Speed& speed) {
  if (tokens == 0) return "";
  return fmt::format("{:10} {:5} tokens {:9.1f} tokens/s  ({:.1f} to {:.1f})\n", part, tokens,
                     speed.median, speed.slowest, speed.fastest);
}

std::string nodes_lines(const Placement& placement, const BenchRun& run) {
  if (placement.nodes.size() == 1) return "";
  std::string text = fmt::format("{} split on {} nodes, over {}{}\n", split_name(placement.split),
                                 placement.nodes.size(), placement.network,
                                 placement.one_host ? " on loopback" : "");
  if (run.tokens.empty()) return text;
  Timing sum;
  for (const Timing& token : run.tokens) sum.add(token);
  return text + nodes_table(sum, run.tokens.size(), placement.node_names());
}

Json memory_json(const Placement& placement, std::span<const uint64_t> peaks) {
  Json::Array nodes;
  for (size_t i = 0; i < peaks.size(); ++i) {
    nodes.emplace_back(Json::Object{{"name", placement.nodes[i].name},
                                    {"planned_bytes", placement.nodes[i].memory_bytes},
                                    {"peak_bytes", peaks[i]}});
  }
  return nodes;
}

Result<Json> bench_once(const Model& model, const Options& options, Console& console) {
  const BenchPlan& plan = options.bench;
  const JobSize job{plan.positions(), 0, Workload{plan.prompt_tokens, plan.steps}};
  const auto engine = TRY(start_engine(model, job, options, console));
  const Placement& placement = engine->placement();
  const BenchRun run = TRY(run_bench(*engine, model.shape.vocabulary, plan));
  const std::vector<uint64_t> peaks = TRY(engine->peak_memory_by_node());

  const Shape& shape = model.shape;  // The cache takes memory only as it fills.
  const CacheShape used{
      {0, shape.kv_heads}, shape.head_size, plan.positions(), placement.cache_type};
  const uint64_t cache = shape.layers * used.bytes();
  Json::Object fields = {{"nodes", placement.nodes.size()},
                         {"split", split_name(placement.split)},
                         {"loopback", placement.nodes.size() > 1 && placement.one_host},
                         {"placement", to_json(placement)},
                         {"threads", placement.threads},
                         {"depth", plan.depth},
                         {"prompt_tokens", plan.prompt_tokens},
                         {"repeats", plan.repeats},
                         {"weight_bytes", model.weight_bytes()},
                         {"cache_bytes", cache},
                         {"peak_memory_bytes", peaks.front()},
                         {"memory", memory_json(placement, peaks)}};
  std::ranges::move(to_json(run), std::back_inserter(fields));
  TRY(console.print(
      fmt::format("{}, {} threads, {}, {}, depth {}; median of {}\n", printable(cpu_name()),
                  placement.threads, placement.isa.name, precision_name(placement.precision),
                  plan.depth, plan.repeats) +
      speed_line("prompt", plan.prompt_tokens, run.prompt) +
      speed_line("generation", plan.steps, run.generation) + nodes_lines(placement, run) +
      fmt::format("peak memory {}, for {} of weights and {} of cache\nlogits hash {}\n",
                  comma_list(peaks, format_byte_size), format_byte_size(model.weight_bytes()),
                  format_byte_size(cache), format_hash(run.logits_hash))));
  return fields;
}

}  // namespace

Status bench_command(const Options& options, Console& console) {
  if (options.bench.prompt_tokens + options.bench.steps == 0) {
    return failure(Code::bad_usage, "--prompt-tokens and --steps are both 0");
  }
  if (options.recover) {
    return failure(Code::bad_usage,
                   "bench does not take --recover, which would mix two clusters' times");
  }
  auto files = TRY(open_files(options, console));
  const Model model = TRY(checked_model(*files, console.findings()));
  files.reset();
  console.set("version", version());
  console.set("cpu", cpu_name());

  Json::Array runs;
  for (size_t i = 0; i < std::max<size_t>(1, options.node_counts.size()); ++i) {
    Options each = options;
    if (!options.node_counts.empty()) {
      each.placement = on_first_nodes(options.placement, options.node_counts[i]);
    }
    each.placement.use_every_node = true;
    if (i != 0) restart_memory_count();
    runs.push_back(TRY(bench_once(model, each, console)));
    console.set("runs", runs);
  }
  return {};
}

}  // namespace plumb
