#include <fmt/core.h>

#include "base/hash.h"
#include "base/strings.h"
#include "base/version.h"
#include "cli/commands.h"
#include "cli/inputs.h"
#include "platform/cpu.h"
#include "platform/memory.h"

namespace plumb {
namespace {

std::string speed_line(std::string_view part, uint64_t tokens, const Speed& speed) {
  if (tokens == 0) return "";
  return fmt::format("{:10} {:5} tokens {:9.1f} tokens/s  ({:.1f} to {:.1f})\n", part, tokens,
                     speed.median, speed.slowest, speed.fastest);
}

}  // namespace

Status bench_command(const Options& options, Console& console) {
  const BenchPlan& plan = options.bench;
  if (plan.prompt_tokens + plan.steps == 0) {
    return failure(Code::bad_usage, "--prompt-tokens and --steps are both 0");
  }
  auto files = TRY(open_files(options, console));
  const Model model = TRY(checked_model(*files, console.findings()));
  files.reset();
  const auto engine = TRY(start_engine(model, {plan.positions()}, options, console));
  const Placement& placement = engine->placement();
  const BenchRun run = TRY(run_bench(*engine, model.shape.vocabulary, plan));

  Placement used = placement;  // The cache takes memory only as it fills.
  used.context = plan.positions();
  const uint64_t cache = cache_bytes(model.shape, used);
  const uint64_t peak = peak_memory();
  Json::Object fields = {{"nodes", 1},
                         {"split", split_name(placement.split)},
                         {"threads", placement.threads},
                         {"depth", plan.depth},
                         {"prompt_tokens", plan.prompt_tokens},
                         {"repeats", plan.repeats},
                         {"weight_bytes", model.weight_bytes()},
                         {"cache_bytes", cache},
                         {"peak_memory_bytes", peak}};
  std::ranges::move(to_json(run), std::back_inserter(fields));
  console.set("version", version());
  console.set("cpu", cpu_name());
  console.set("runs", Json::Array{std::move(fields)});

  return console.print(
      fmt::format("{}, {} threads, {}, {}, depth {}; median of {}\n", printable(cpu_name()),
                  placement.threads, placement.isa.name, precision_name(placement.precision),
                  plan.depth, plan.repeats) +
      speed_line("prompt", plan.prompt_tokens, run.prompt) +
      speed_line("generation", plan.steps, run.generation) +
      fmt::format("peak memory {}, for {} of weights and {} of cache\nlogits hash {}\n",
                  format_byte_size(peak), format_byte_size(model.weight_bytes()),
                  format_byte_size(cache), format_hash(run.logits_hash)));
}

}  // namespace plumb
