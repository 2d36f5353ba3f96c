// All links and node counts in one table and one chart.
#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "perf/report/run_charts.h"
#include "perf/report/sections.h"
#include "perf/results/words.h"

namespace plumb {
namespace {

// Runs on one link that differ only in their number of nodes.
struct NodeSeries {
  std::string model;
  std::string link;
  std::string split;
  std::vector<const BenchRun*> runs;
};

std::vector<NodeSeries> all_series(std::span<const RunGroup> groups) {
  std::vector<NodeSeries> all;
  for (const RunGroup& group : groups) {
    const std::string link = group.runs.back()->link_label();
    std::string model = group.subject;
    if (const size_t at = model.rfind(", " + link); !link.empty() && at != std::string::npos)
      model.erase(at, link.size() + 2);
    if (group.runs.back()->generation.median == 0) model += ", prompts only";
    for (auto& [split, runs] : series_of(group))
      all.push_back({model, link, split, std::move(runs)});
  }
  // What all have in common is in the sections that follow.
  if (std::ranges::adjacent_find(all, std::not_equal_to(), &NodeSeries::model) == all.end()) {
    for (NodeSeries& series : all) series.model.clear();
  }
  return all;
}

// 0 without a run on one node.
double gain_of(const BenchRun& run, const std::vector<BenchRun>& all) {
  const BenchRun* alone = one_node_run(run, all);
  return alone != nullptr && speed_of(*alone) > 0 ? speed_of(run) / speed_of(*alone) : 0;
}

// The one with the most nodes, and if possible a core for each thread.
const BenchRun& telling_run(const NodeSeries& series) {
  return *std::ranges::max(series.runs, {}, [](const BenchRun* run) {
    return std::pair(!run->oversubscribed(), run->config.nodes);
  });
}

Cell nodes_cell(const NodeSeries& series, uint64_t nodes, const std::vector<BenchRun>& all) {
  const auto found =
      std::ranges::find(series.runs, nodes, [](const BenchRun* run) { return run->config.nodes; });
  if (found == series.runs.end()) return "";
  const BenchRun& run = **found;
  std::string text = figure(speed_of(run));
  if (const double gain = gain_of(run, all); gain != 0)
    text += fmt::format(" ({})", ratio_text(gain));
  return run.oversubscribed() ? Cell(text + " *", Tone::doubtful) : Cell(text);
}

// Beside generation, since prompts gain on links where that does not.
Cell prompts_cell(const BenchRun& run, const BenchRun* alone) {
  if (alone == nullptr || run.generation.median == 0 || run.prompt.median == 0 ||
      alone->prompt.median == 0)
    return "";
  return fmt::format("{} ({}) on {}", figure(run.prompt.median),
                     ratio_text(run.prompt.median / alone->prompt.median), run.config.nodes);
}

Table nodes_table(const std::vector<NodeSeries>& shown, const std::vector<BenchRun>& all) {
  std::set<uint64_t> counts;
  for (const NodeSeries& series : shown) {
    for (const BenchRun* run : series.runs) counts.insert(run->config.nodes);
  }
  Table table{"Generated tokens/s, and in brackets as a multiple of one node's",
              {"model", "link", "split", ">1 node"}};
  for (const uint64_t nodes : counts) table.columns.push_back(">" + counted(nodes, "node"));
  table.columns.insert(table.columns.end(), {"held back by", ">prompts"});
  for (const NodeSeries& series : shown) {
    const BenchRun& telling = telling_run(series);
    const BenchRun* alone = one_node_run(telling, all);
    std::vector<Cell> row = {series.model, series.link, series.split,
                             alone != nullptr ? figure(speed_of(*alone)) : ""};
    for (const uint64_t nodes : counts) row.push_back(nodes_cell(series, nodes, all));
    row.push_back(cause_cell(telling, alone));
    row.push_back(prompts_cell(telling, alone));
    table.rows.push_back(std::move(row));
  }
  table.drop_empty_columns();
  return table;
}

std::optional<Figure> nodes_figure(const std::vector<NodeSeries>& shown,
                                   const std::vector<BenchRun>& all) {
  BarChart chart{{{"1 node", {1, 0, 0}, ratio_text(1)}}, "times the speed of one node"};
  for (const NodeSeries& series : shown) {
    const BenchRun& run = telling_run(series);
    const double gain = gain_of(run, all);
    if (gain == 0) continue;
    std::string label = fmt::format("{}, {}", counted(run.config.nodes, "node"), series.split);
    for (const std::string& more : {series.link, series.model})
      label += more.empty() ? "" : ", " + more;
    const bool by_layers = run.config.split == "layers";
    chart.bars.push_back({label,
                          {0, by_layers ? 0 : gain, by_layers ? gain : 0},
                          ratio_text(gain),
                          run.oversubscribed()});
  }
  if (chart.bars.size() == 1) return std::nullopt;
  return Figure{"Speed against one node",
                "On the most nodes that had a core for each thread. Longer is faster.",
                {{"one node", {Hue::neutral, 1}}, {"rows", {Hue::rows}}, {"layers", {Hue::layers}}},
                std::move(chart)};
}

}  // namespace

Section nodes_section(std::span<const RunGroup> groups, const std::vector<BenchRun>& all) {
  Section section{"What more nodes give"};
  const std::vector<NodeSeries> shown = all_series(groups);
  if (shown.empty()) return section;
  section.blocks.emplace_back(nodes_table(shown, all));
  if (std::ranges::any_of(all,
                          [](const auto& run) { return run.is_split() && run.oversubscribed(); })) {
    section.blocks.emplace_back(
        "* More nodes or threads than cores, so this does not carry over to machines of their "
        "own.");
  }
  if (auto chart = nodes_figure(shown, all)) section.blocks.emplace_back(std::move(*chart));
  return section;
}

List node_terms() {
  return {"Terms",
          {"Rows: each node holds some rows of every matrix. All work on a token at once, and "
           "exchange results several times a layer.",
           "Layers: each node holds whole layers. They work on a token in turn, and each passes "
           "it on once.",
           "Eval: the time for which a node computes.",
           "Sync: the time that it spends on exchanges, waiting for a slower node or for the "
           "wire."}};
}

}  // namespace plumb
