#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/strings.h"
#include "base/version.h"
#include "cli/commands/commands.h"
#include "cli/inputs.h"
#include "cli/token_times.h"
#include "cluster/planner/model_profile.h"
#include "perf/bench/projection.h"
#include "perf/report/report.h"
#include "perf/results/baseline.h"
#include "perf/results/run_json.h"
#include "perf/results/words.h"
#include "platform/cache_files.h"
#include "platform/cpu.h"
#include "platform/file.h"
#include "platform/output_file.h"
#include "transport/frame.h"

namespace plumb {
namespace {

std::string speed_line(std::string_view part, uint64_t tokens, const Spread& speed) {
  if (tokens == 0) return "";
  return fmt::format("{:10} {:5} tokens {:9.1f} tokens/s  ({:.1f} to {:.1f})\n", part, tokens,
                     speed.median, speed.lowest, speed.highest);
}

std::string lines_of(const BenchRun& run) {
  std::string text = fmt::format(
      "{}; median of {}{}\n", run.full_label(), run.repeats,
      run.oversubscribed()
          ? fmt::format("; {} threads on {}", run.threads_on_cores, counted(run.cores, "core"))
          : "");
  text += speed_line("prompt", run.config.prompt_tokens, run.prompt);
  text += speed_line("generation", run.config.steps, run.generation);
  if (run.is_split() && !run.tokens.empty())
    text += nodes_table(run.mean_token(), 1, run.node_names);
  return text + fmt::format("peak memory {}, for {} of weights; logits hash {}\n\n",
                            format_byte_size(run.peak_memory_bytes),
                            format_byte_size(run.model.weight_bytes), run.logits_hash);
}

Status check_bench_flags(const Options& options) {
  const BenchPlan& plan = options.bench;
  if (plan.prompt_tokens + plan.steps == 0) {
    return failure(Code::bad_usage, "--prompt-tokens and --steps are both 0");
  }
  if (options.recover) {
    return failure(Code::bad_usage,
                   "bench does not take --recover, which would mix two clusters' times");
  }
  if (options.format && options.out.empty()) {
    return failure(Code::bad_usage, "--format needs --out", {},
                   "add --out FILE, or --out - to print");
  }
  const bool runs_alone =
      !options.placement.cluster || std::ranges::count(options.node_counts, 1U) != 0;
  if (options.project && !(runs_alone && plan.prompt_tokens != 0 && plan.steps != 0)) {
    return failure(Code::bad_usage, "--project needs a prompt and a generation on one node");
  }
  return {};
}

Result<std::vector<BenchRun>> read_baseline(const Options& options) {
  if (!options.baseline) return std::vector<BenchRun>();
  const std::vector<ResultFile> files = TRY(read_results(*options.baseline));
  std::vector<BenchRun> runs;  // The latest first.
  for (const ResultFile& file : files)
    runs.insert(runs.begin(), file.runs.begin(), file.runs.end());
  if (!runs.empty()) return runs;
  return failure(Code::bad_result, "the baseline has no runs", {{"file", *options.baseline}},
                 "make one with plumb bench --json");
}

bool is_plain_file(const std::string& path) {
  return path != standard_output && (!path_exists(path) || regular_file_size(path));
}

// Checked before the runs, so that an unwritable path loses no results.
Status check_output(const Options& options) {
  if (options.out.empty()) return {};
  const bool can_be_tried = is_plain_file(options.out) || is_directory(options.out);
  return can_be_tried ? create_output(options.out).status() : Status();
}

void record(const std::vector<BenchRun>& runs, const Model& model, const Options& options,
            Console& console) {
  Json::Array list;
  list.reserve(runs.size());
  for (const BenchRun& run : runs) list.push_back(to_json(run));
  console.set("placement", list.back()["placement"]);
  Json::Array verdict;
  for (const Conclusion& conclusion : judge_runs(runs)) verdict.push_back(to_json(conclusion));
  console.set("verdict", std::move(verdict));
  console.set("runs", std::move(list));
  const auto alone = std::ranges::max_element(
      runs, {}, [](const BenchRun& run) { return run.is_split() ? 0 : run.generation.median; });
  if (options.project && !alone->is_split()) console.set("projection", project(model, *alone));
}

Status save(const Json& document, const std::string& path, ReportFormat format) {
  const ResultFile file = TRY(results_in("", document));
  return write_file(path, write_report({&file, 1}, format));
}

Status conclude_sweep(const Status& outcome, const Options& options, ReportFormat format,
                      Console& console) {
  const Json document = console.document(outcome);
  Status saved = options.out.empty() ? Status() : save(document, options.out, format);
  if (options.out != standard_output) {
    const ResultFile file = TRY(results_in("", document));
    TRY(console.print(summary_for_terminal(file)));
  }
  return saved;
}

}  // namespace

Status bench_command(const Options& options, Console& console) {
  TRY(check_bench_flags(options));
  const ReportFormat format = TRY(report_format_for(options.out, options.format));
  std::vector<BenchRun> baseline = TRY(read_baseline(options));
  auto files = TRY(open_files(options, console, Wanted::whole_model, ModelfileUse::weights_only));
  const Model model = TRY(checked_model(*files, console.findings()));
  TRY(check_stated_weight_type(model, options.weight_type));
  TRY(check_output(options));
  BenchSweep sweep{model,
                   {file_name(files->name()), std::string(model.architecture->name),
                    std::string(ModelProfile(model).usual_type().name), model.weight_bytes()},
                   options.placement,
                   options.bench};
  sweep.plan.nodes = options.node_counts;
  sweep.baseline = std::move(baseline);
  for (const std::string& command : options.peers) {
    sweep.peers.push_back(TRY(Peer::from_command(command, files->name(), options.tokenizer)));
  }
  files.reset();
  sweep.notify = console.notifier();
  sweep.progress = console.progress();
  const auto tell = [&](const std::string& text) {
    return options.out == standard_output ? Status() : console.print(text);
  };
  std::string heading = fmt::format("{}, {}; {}\n\n", printable(cpu_name()),
                                    counted(usable_cores(), "core"), printable(sweep.facts.name));
  sweep.on_round = [&](const std::vector<BenchRun>& so_far, const BenchRun& latest) -> Status {
    if (!options.out.empty() && is_plain_file(options.out)) {  // So an interrupt loses nothing.
      record(so_far, model, options, console);
      TRY(save(console.document(failure(Code::interrupted, "the sweep has not finished")),
               options.out, format));
    }
    return tell(std::exchange(heading, "") + lines_of(latest));
  };

  console.set("version", version());
  console.set("build", build_name());
  console.set("cpu", cpu_name());
  console.set("cores", usable_cores());
  console.set("model", to_json(sweep.facts));
  console.show_findings();
  std::vector<BenchRun> runs;
  Status status = run_sweep(sweep, runs);
  if (runs.empty()) return status;
  record(runs, model, options, console);
  if (status.ok() && options.baseline) {
    std::ranges::move(compare_with_baseline(runs, sweep.baseline),
                      std::back_inserter(console.findings()));
  }
  const Status shown = conclude_sweep(status, options, format, console);
  return status.ok() ? shown : status;
}

}  // namespace plumb
