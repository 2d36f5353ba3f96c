#pragma once

#include "perf/results/diagnosis.h"

namespace plumb {

// Of checks: failed, needs a look, or passed. A speed is no check, and so is plain.
enum class Tone : uint8_t { bad, doubtful, good, plain };

struct Conclusion {
  Tone tone = Tone::plain;
  std::string subject;  // What it is about, such as a model and a link.
  std::string headline;
  std::string detail;  // Perhaps several lines.
  Cause cause = Cause::unknown;
};

Json to_json(const Conclusion& conclusion);

// The runs of one job on one kind of link, with that job's runs on one node.
struct RunGroup {
  std::string subject;
  std::vector<const BenchRun*> runs;  // By their number of nodes.
};

std::vector<RunGroup> group_runs(const std::vector<BenchRun>& runs);

// The run with the most nodes, which the user hoped to use; preferably by rows, the only split that
// can generate faster with more nodes.
const BenchRun& representative_run(const RunGroup& group);

Conclusion judge_group(const RunGroup& group, const std::vector<BenchRun>& all);
std::optional<Conclusion> judge_baseline(const std::vector<BenchRun>& runs);

// One for each group, one for each run with peers, and one for a baseline.
std::vector<Conclusion> judge_runs(const std::vector<BenchRun>& runs);

// By generation, or by the prompt if nothing was generated.
inline double speed_of(const BenchRun& run) {
  return run.generation.median != 0 ? run.generation.median : run.prompt.median;
}

}  // namespace plumb
