#include "perf/results/verdict.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "perf/results/words.h"

namespace plumb {
namespace {

// Less than this is within what runs drift by.
constexpr double telling_ratio = 1.05;

void add_clause(std::string& text, std::string_view separator, std::string_view clause) {
  if (clause.empty()) return;
  if (!text.empty()) text += separator;
  text += clause;
}

std::string subject_of(const BenchRun& run) {
  std::string text = run.engine == "plumb" ? "" : run.engine;
  add_clause(text, ", ", run.model.name);
  if (run.config.precision == "exact") add_clause(text, ", ", "exact");
  if (run.config.depth != 0) add_clause(text, ", ", fmt::format("depth {}", run.config.depth));
  add_clause(text, ", ", run.link_label());
  return text.empty() ? "one node" : text;
}

// A log's prompt is whatever its user typed.
void join_a_group(const BenchRun& run, std::vector<RunGroup>& groups) {
  const auto group = std::ranges::find_if(groups, [&](const RunGroup& each) {
    const BenchRun& first = *each.runs[0];
    return same_job(first, run) && first.link_label() == run.link_label() &&
           (run.engine != "plumb" || first.config.prompt_tokens == run.config.prompt_tokens);
  });
  (group != groups.end() ? *group : groups.emplace_back(RunGroup{subject_of(run)}))
      .runs.push_back(&run);
}

// Those that its runs are held against, and the others of their files.
std::set<const BenchRun*> one_node_runs_for(const RunGroup& group,
                                            const std::vector<BenchRun>& all) {
  std::set<const BenchRun*> found;
  std::set<size_t> sources;
  for (const BenchRun* run : group.runs) {
    sources.insert(run->source);
    if (const BenchRun* alone = one_node_run(*run, all)) found.insert(alone);
  }
  for (const BenchRun& run : all) {
    if (!run.is_split() && sources.contains(run.source) && same_job(run, *group.runs[0])) {
      found.insert(&run);
    }
  }
  return found;
}

// Runs with a core for each thread count first, since only they tell of real clusters.
const BenchRun& fastest_of(const RunGroup& group) {
  return *std::ranges::max(group.runs, {}, [](const BenchRun* run) {
    // Like nodes that take turns can seem to generate faster than one only by drift.
    const bool by_luck =
        run->loopback && run->config.split == "layers" && run->generation.median != 0;
    return std::tuple(!run->oversubscribed(), !by_luck, speed_of(*run));
  });
}

Conclusion judge_one_node(const RunGroup& group) {
  const BenchRun& best = fastest_of(group);
  std::string speeds;
  std::string limits;
  if (best.generation.median != 0) {
    speeds = fmt::format("generates {} tokens/s", figure(best.generation.median));
  }
  if (best.prompt.median != 0) {
    add_clause(speeds, " and ",
               fmt::format("reads prompts at {} tokens/s", figure(best.prompt.median)));
  }
  if (const double part = best.part_of_bandwidth(); part != 0) {
    limits = fmt::format("Generation uses {} of the measured memory bandwidth.", percent(part));
  }
  if (const double part = best.part_of_peak(); part != 0) {
    add_clause(limits, " ", fmt::format("Prompts use {} of the multiply-add peak.", percent(part)));
  }
  if (group.runs.size() > 1) {
    add_clause(limits, " ", fmt::format("It is the fastest of {} runs.", group.runs.size()));
  }
  return {Tone::plain, group.subject, fmt::format("{} {}.", best.label(), speeds), limits};
}

class ClusterJudge {
 public:
  ClusterJudge(const RunGroup& group, const std::vector<BenchRun>& all)
      : group_(group),
        run_(most_telling(group)),
        alone_(one_node_run(run_, all)),
        diagnosis_(diagnose(run_, alone_)) {
    if (alone_ != nullptr) {
      gain_ = speed_of(run_) / speed_of(*alone_);
    } else if (diagnosis_.one_node_ms != 0 && run_.config.split != "layers") {
      gain_ = diagnosis_.one_node_ms / run_.token_ms();
    }
    loses_ = gain_ != 0 ? gain_ < telling_ratio : diagnosis_.sync_part > 0.75;
  }

  Conclusion conclusion() const {
    std::string headline = comparison();
    if (!run_.config.link.empty())
      headline += fmt::format(" on an emulated {} link", run_.config.link);
    if (diagnosis_.sync_part != 0) {
      headline += fmt::format(": {} of each token is sync", percent(diagnosis_.sync_part));
    }
    add_clause(headline, "; ", advice());
    std::string detail = speeds();
    add_clause(detail, "\n", diagnosis_.explanation);
    if (loses_) add_clause(detail, "\n", by_layers());
    if (!diagnosis_.remedy.empty()) {
      detail += fmt::format("\nTo get more from these nodes, {}.", diagnosis_.remedy);
    }
    Tone tone = gain_ != 0 ? Tone::good : Tone::plain;
    if (loses_) tone = gain_ < 1 / telling_ratio ? Tone::bad : Tone::doubtful;
    if (run_.oversubscribed()) tone = Tone::doubtful;
    return {tone, group_.subject, headline + ".", detail, diagnosis_.cause};
  }

 private:
  std::string comparison() const {
    const std::string nodes =
        run_.config.nodes == 0 ? "These nodes" : counted(run_.config.nodes, "node");
    const std::string_view are = alone_ != nullptr ? "are" : "are probably";
    if (gain_ >= telling_ratio) {
      return fmt::format("{} {} {:.2f} times as fast as 1", nodes, are, gain_);
    }
    if (!loses_) return fmt::format("{} run at {} tokens/s", nodes, figure(speed_of(run_)));
    return fmt::format("{} {} {} than 1", nodes, are,
                       gain_ < 1 / telling_ratio ? "slower" : "no faster");
  }

  std::string advice() const {
    const BenchRun& best = fastest_of(group_);
    const bool others_gain =
        best.is_split() && alone_ != nullptr && speed_of(best) >= telling_ratio * speed_of(*alone_);
    const bool differs =
        best.config.nodes != run_.config.nodes || best.config.split != run_.config.split;
    if (others_gain && differs && speed_of(best) >= telling_ratio * speed_of(run_)) {
      return fmt::format("use the {} split on {}", best.config.split,
                         counted(best.config.nodes, "node"));
    }
    if (loses_ && !others_gain) {
      return "use one node, or the layers split if the model does not fit on one";
    }
    if (!best.is_split() && speed_of(best) >= speed_of(run_)) {
      return fmt::format("{} is faster still", best.label());
    }
    return "";
  }

  std::string speeds() const {
    std::string text = fmt::format("{}: {} tokens/s{}", run_.label(), figure(speed_of(run_)),
                                   run_.generation.median == 0 ? " of prompt" : "");
    text[0] = text[0] == 's' ? 'S' : text[0];
    if (alone_ != nullptr) {
      return text + fmt::format("; {}: {}.", alone_->label(), figure(speed_of(*alone_)));
    }
    if (gain_ == 0) return text + ". There is no run on one node to compare with.";
    return text + fmt::format(". One node was not run; it would reach about {}, judging by eval.",
                              figure(1000 / diagnosis_.one_node_ms));
  }

  // What the layers split did on these links, or would do.
  std::string by_layers() const {
    if (run_.config.split == "layers") return "";
    for (const BenchRun* other : group_.runs) {
      if (other->config.split != "layers" || other->config.nodes != run_.config.nodes) continue;
      return fmt::format("The layers split gave {} tokens/s.", figure(speed_of(*other)));
    }
    const std::string how = run_.engine == "plumb" ? "" : " (plumb's --split layers)";
    if (diagnosis_.cause != Cause::exchange_time) return "";
    if (diagnosis_.exchange_ms == 0 || diagnosis_.one_node_ms == 0) {
      return fmt::format("The layers split{} needs only one exchange a token for each node.", how);
    }
    const double token_ms =
        diagnosis_.one_node_ms + static_cast<double>(run_.config.nodes) * diagnosis_.exchange_ms;
    return fmt::format(
        "The layers split{} needs only {} a token, and would give about {} tokens/s.", how,
        counted(run_.config.nodes, "exchange"), figure(1000 / token_ms));
  }

  const RunGroup& group_;
  const BenchRun& run_;
  const BenchRun* alone_;
  Diagnosis diagnosis_;
  double gain_ = 0;  // Over one node; 0 if there is no telling.
  bool loses_ = false;
};

Conclusion judge_peer(const BenchRun& run, const PeerRun& peer) {
  std::string ratios;
  bool behind = false;
  for (const auto& [part, ratio] :
       {std::pair{"on prompts", peer.prompt_ratio}, {"in generation", peer.generation_ratio}}) {
    if (ratio.median == 0) continue;
    add_clause(ratios, " and ", fmt::format("{:.2f} times {}", ratio.median, part));
    behind |= ratio.median < 1;
  }
  return {behind ? Tone::doubtful : Tone::good, subject_of(run),
          fmt::format("Against {}, Plumbline's speed is {}.", peer.name, ratios),
          fmt::format("{}; the median of {}.", run.label(), counted(run.repeats, "turn"))};
}

}  // namespace

const BenchRun& most_telling(const RunGroup& group) {
  return *std::ranges::max(group.runs, {}, [](const BenchRun* run) {
    return std::tuple(run->is_split(), !run->oversubscribed(), run->config.nodes,
                      run->config.split != "layers", speed_of(*run));
  });
}

Json to_json(const Conclusion& conclusion) {
  return Json::Object{{"subject", conclusion.subject},
                      {"headline", conclusion.headline},
                      {"detail", conclusion.detail},
                      {"cause", cause_name(conclusion.cause)}};
}

std::vector<RunGroup> group_runs(const std::vector<BenchRun>& runs) {
  std::vector<RunGroup> groups;
  for (const BenchRun& run : runs) {
    if (run.is_split()) join_a_group(run, groups);
  }
  std::set<const BenchRun*> placed;
  for (RunGroup& group : groups) {
    const std::set<const BenchRun*> alone = one_node_runs_for(group, runs);
    group.runs.insert(group.runs.end(), alone.begin(), alone.end());
    placed.insert(alone.begin(), alone.end());
  }
  for (const BenchRun& run : runs) {
    if (!run.is_split() && !placed.contains(&run)) join_a_group(run, groups);
  }
  std::set<std::string> subjects;
  for (RunGroup& group : groups) {
    if (!subjects.insert(group.subject).second) {
      group.subject += fmt::format(", prompt of {}", group.runs[0]->config.prompt_tokens);
    }
    std::ranges::sort(group.runs, {}, [](const BenchRun* run) {
      return std::tuple(run->is_split(), run->config.nodes, run);
    });
  }
  return groups;
}

std::vector<Conclusion> judge_runs(const std::vector<BenchRun>& runs) {
  std::vector<Conclusion> conclusions;
  for (const RunGroup& group : group_runs(runs)) {
    conclusions.push_back(group.runs.back()->is_split() ? ClusterJudge(group, runs).conclusion()
                                                        : judge_one_node(group));
  }
  for (const BenchRun& run : runs) {
    for (const PeerRun& peer : run.peers) conclusions.push_back(judge_peer(run, peer));
  }
  return conclusions;
}

}  // namespace plumb
