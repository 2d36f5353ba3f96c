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
  if (!text.empty()) return text;
  return run.is_split() ? "several nodes" : "one node";
}

// Prompt lengths count only for our own runs, since a log's prompt is whatever its user typed.
void join_a_group(const BenchRun& run, std::vector<RunGroup>& groups) {
  const auto group = std::ranges::find_if(groups, [&](const RunGroup& each) {
    const BenchRun& first = *each.runs[0];
    return same_job(first, run) && first.link_label() == run.link_label() &&
           (run.engine != "plumb" || first.config.prompt_tokens == run.config.prompt_tokens);
  });
  (group != groups.end() ? *group : groups.emplace_back(RunGroup{subject_of(run)}))
      .runs.push_back(&run);
}

// The one-node baselines of the group's runs, and the other one-node runs of the same files.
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

// Prefers runs that are not oversubscribed, since only they resemble real clusters.
const BenchRun& fastest_of(const RunGroup& group) {
  return *std::ranges::max(group.runs, {}, [](const BenchRun* run) {
    // On one machine, the layers split can generate faster than one node only by noise.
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
        run_(representative_run(group)),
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
    if (run_.generation.median == 0) headline += " at prompts";
    if (!run_.config.link.empty())
      headline += fmt::format(" on an emulated {} link", run_.config.link);
    if (diagnosis_.sync_part != 0) {
      headline += fmt::format(": {} of each token is sync", percent(diagnosis_.sync_part));
    }
    add_clause(headline, "; ", advice());
    std::string detail = speeds();
    add_clause(detail, " ", prompts());
    add_clause(detail, "\n", diagnosis_.explanation);
    add_clause(detail, "\n", growth());
    if (loses_) add_clause(detail, "\n", by_layers());
    if (!diagnosis_.remedy.empty()) {
      detail += fmt::format("\nTo get more from these nodes, {}.", diagnosis_.remedy);
    }
    return {run_.oversubscribed() ? Tone::doubtful : Tone::plain, group_.subject, headline + ".",
            detail, diagnosis_.cause};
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

  // The fewest nodes that are about as fast as the best.
  const BenchRun& enough() const {
    const BenchRun& best = fastest_of(group_);
    return **std::ranges::find_if(group_.runs, [&](const BenchRun* run) {
      const bool is_rival = !run->oversubscribed() && run->config.nodes != 0 &&
                            run->config.nodes < best.config.nodes &&
                            (!run->is_split() || run->config.split == best.config.split);
      return run == &best || (is_rival && speed_of(*run) * telling_ratio >= speed_of(best));
    });
  }

  std::string advice() const {
    const BenchRun& best = enough();
    const bool differs =
        best.config.nodes != run_.config.nodes || best.config.split != run_.config.split;
    if (best.is_split() && best.config.nodes != 0 && alone_ != nullptr && differs) {
      return fmt::format("use the {} split on {}", best.config.split,
                         counted(best.config.nodes, "node"));
    }
    if (loses_ && best.is_split() && alone_ != nullptr && &best != &run_) {
      return "use " + best.label();
    }
    if (loses_) {
      return run_.config.split == "layers"
                 ? "use one node, if the model fits on it"
                 : "use one node, or the layers split if the model does not fit on one";
    }
    const bool is_outdone = !best.is_split() && speed_of(best) >= speed_of(run_) / telling_ratio;
    return is_outdone ? fmt::format("but {} does as well or better", best.label()) : "";
  }

  std::string prompts() const {
    if (alone_ == nullptr || run_.generation.median == 0 || run_.prompt.median == 0 ||
        alone_->prompt.median == 0) {
      return "";
    }
    return fmt::format("That is generation; prompts run {} times as fast as on one node.",
                       ratio_text(run_.prompt.median / alone_->prompt.median));
  }

  // More nodes should cost no more sync than they add traffic.
  std::string growth() const {
    const NodeTiming now = run_.mean_token().nodes[0];
    std::string text;
    for (const BenchRun* other : group_.runs) {
      const NodeTiming before = other->mean_token().nodes[0];
      if (other->config.nodes >= run_.config.nodes || other->config.split != run_.config.split ||
          run_.loopback || before.sync_ms() == 0 || before.received_bytes == 0) {
        continue;
      }
      const double sync = now.sync_ms() / before.sync_ms();
      const double bytes =
          static_cast<double>(now.received_bytes) / static_cast<double>(before.received_bytes);
      if (sync < 2 * std::max(bytes, 1.0)) continue;
      text = fmt::format(
          "From {} to {} nodes sync grows {} times, and traffic only {}: suspect the switch, or "
          "one "
          "of the added nodes.",
          other->config.nodes, run_.config.nodes, figure(sync), figure(bytes));
    }
    return text;
  }

  std::string speeds() const {
    std::string text = fmt::format("{}: {} tokens/s{}", run_.label(), figure(speed_of(run_)),
                                   run_.generation.median == 0 ? " of prompt" : "");
    if (text.starts_with("nodes")) text[0] = 'N';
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

Conclusion judge_peers(const BenchRun& run) {
  Conclusion conclusion{Tone::plain, subject_of(run), "",
                        fmt::format("{}; medians of runs in turns.", run.label())};
  for (const PeerRun& peer : run.peers) {
    std::string ratios;
    for (const auto& [part, ratio] :
         {std::pair{"on prompts", peer.prompt_ratio}, {"in generation", peer.generation_ratio}}) {
      if (ratio.median == 0) continue;
      add_clause(ratios, " and ",
                 fmt::format("{} times as fast {}", ratio_text(ratio.median), part));
    }
    add_clause(conclusion.headline, " ",
               fmt::format("Against {}, Plumbline is {}.", peer.name, ratios));
    if (run.prompt.median != 0 && peer.prompt.median == 0) {
      conclusion.detail += fmt::format(" {} cannot time this prompt.", peer.name);
    }
  }
  return conclusion;
}

}  // namespace

Conclusion judge_group(const RunGroup& group, const std::vector<BenchRun>& all) {
  return group.runs.back()->is_split() ? ClusterJudge(group, all).conclusion()
                                       : judge_one_node(group);
}

std::optional<Conclusion> judge_baseline(const std::vector<BenchRun>& runs) {
  std::vector<double> ratios;
  for (const BenchRun& run : runs) {
    ratios.insert(ratios.end(), run.against_baseline.begin(), run.against_baseline.end());
  }
  if (ratios.empty()) return std::nullopt;
  const Spread spread = Spread::of(std::move(ratios));
  return Conclusion{Tone::plain, "against the baseline",
                    fmt::format("Speeds are {} to {} times the baseline's.",
                                ratio_text(spread.lowest), ratio_text(spread.highest))};
}

const BenchRun& representative_run(const RunGroup& group) {
  return *std::ranges::max(group.runs, {}, [](const BenchRun* run) {
    return std::tuple(run->is_split(), !run->oversubscribed(), run->config.nodes,
                      run->config.nodes == 0 ? run->mean_token().nodes[0].sent_bytes : 0,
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
  for (const RunGroup& group : group_runs(runs)) conclusions.push_back(judge_group(group, runs));
  for (const BenchRun& run : runs) {
    if (!run.peers.empty()) conclusions.push_back(judge_peers(run));
  }
  if (auto baseline = judge_baseline(runs)) conclusions.push_back(std::move(*baseline));
  return conclusions;
}

}  // namespace plumb
