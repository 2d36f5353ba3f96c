#include "perf/report/run_charts.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "perf/results/words.h"

namespace plumb {
namespace {

constexpr Colour dark{Hue::neutral, 0};
constexpr Colour grey{Hue::neutral, 1};
constexpr Colour pale{Hue::neutral, 2};

std::vector<ChartKey> time_keys(bool knows_waiting) {
  if (!knows_waiting) return {{"eval", {Hue::eval}}, {"sync", {Hue::sync}}, {"other", grey}};
  return {{"eval", {Hue::eval}},
          {"sync: waiting for a node", {Hue::sync, 1}},
          {"sync: on the wire", {Hue::sync}},
          {"other", grey}};
}

std::vector<double> parts_of(const Timing& token, bool knows_waiting, double count = 1) {
  const NodeTiming& root = token.nodes.front();
  std::vector<double> parts = {root.eval_ms, root.wait_ms, root.wire_ms, token.other_ms};
  if (!knows_waiting) parts = {root.eval_ms, root.sync_ms(), token.other_ms};
  for (double& part : parts) part /= count;
  return parts;
}

}  // namespace

std::map<std::string, std::vector<const BenchRun*>> series_of(const RunGroup& group) {
  std::map<std::string, std::vector<const BenchRun*>> series;
  for (const bool by_threads : {false, true}) {
    series.clear();
    bool repeats = false;
    for (const BenchRun* run : group.runs) {
      if (run->config.nodes < 2) continue;
      std::string name = run->config.split;
      if (!run->config.network.empty()) name += ", " + network_title(run->config.network);
      if (by_threads) name += ", " + counted(run->config.threads, "thread");
      std::vector<const BenchRun*>& runs = series[name];
      repeats |= !runs.empty() && runs.back()->config.nodes == run->config.nodes &&
                 runs.back()->config.threads != run->config.threads;
      runs.push_back(run);
    }
    if (!repeats) break;
  }
  return series;
}

Hue hue_of_split(std::string_view split) {
  if (split == "rows") return Hue::rows;
  return split == "layers" ? Hue::layers : Hue::neutral;
}

std::vector<double> sorted_token_times(const BenchRun& run) {
  std::vector<double> times;
  times.reserve(run.tokens.size());
  for (const TimedToken& token : run.tokens) times.push_back(token.wall_ms);
  std::ranges::sort(times);
  return times;
}

Figure mean_token_figure(const RunGroup& group) {
  const bool knows_waiting = std::ranges::all_of(group.runs, &BenchRun::knows_waiting);
  BarChart chart{.unit = "ms for a token"};
  for (const BenchRun* run : group.runs) {
    if (run->tokens.empty()) continue;
    const Timing mean = run->mean_token();
    chart.bars.push_back(
        {run->label(), parts_of(mean, knows_waiting),
         figure(mean.total_ms) + (run->oversubscribed() ? ", more threads than cores" : ""),
         run->oversubscribed()});
  }
  return {"Eval and sync in a token", "The mean, as the root sees it. Shorter is faster.",
          time_keys(knows_waiting), std::move(chart)};
}

Figure every_token_figure(const BenchRun& run) {
  constexpr size_t most_bars = 128;
  const size_t count = run.tokens.size();
  const size_t per_bar = divide_up(count, most_bars);
  BarChart chart{.unit = "ms", .upright = true, .across = fmt::format("tokens 1 to {}", count)};
  if (per_bar > 1) chart.across += fmt::format(", the mean of {} in each bar", per_bar);
  for (size_t first = 0; first < count; first += per_bar) {
    const size_t end = std::min(count, first + per_bar);
    Timing sum;
    for (size_t i = first; i < end; ++i) sum.add(run.tokens[i].timing);
    chart.bars.push_back({fmt::format("token {}", first + 1),
                          parts_of(sum, run.knows_waiting, static_cast<double>(end - first))});
  }
  return {run.label(), run.oversubscribed() ? "More threads than cores." : "Token by token.",
          time_keys(run.knows_waiting), std::move(chart)};
}

Figure percentiles_figure(const RunGroup& group) {
  BarChart chart{.unit = "ms for a token"};
  for (const BenchRun* run : group.runs) {
    const std::vector<double> times = sorted_token_times(*run);
    if (times.empty()) continue;
    const double median = percentile(times, 0.5);
    const double p90 = percentile(times, 0.9);
    const double p99 = percentile(times, 0.99);
    chart.bars.push_back({run->label(),
                          {median, p90 - median, p99 - p90},
                          fmt::format("{} / {} / {}", figure(median), figure(p90), figure(p99)),
                          run->oversubscribed()});
  }
  return {"Percentiles",
          "A long tail means stalls: retransmission, power saving or other load.",
          {{"up to the median", dark}, {"to the 90th", grey}, {"to the 99th", pale}},
          std::move(chart)};
}

std::optional<Figure> speed_up_figure(const RunGroup& group, const std::vector<BenchRun>& all) {
  LineChart chart{{"nodes", true}, {"times the speed of one node"}};
  std::vector<ChartKey> keys;
  std::set<double> counts = {1};
  for (const auto& [name, runs] : series_of(group)) {
    Colour colour{hue_of_split(runs.front()->config.split)};
    for (const ChartKey& earlier : keys) colour.shade += earlier.colour.hue == colour.hue ? 1 : 0;
    LineChart::Line measured{colour, {{1, 1}}};
    LineChart::Line predicted{colour, {{1, 1}}, true};
    for (const BenchRun* run : runs) {
      const BenchRun* alone = one_node_run(*run, all);
      if (alone == nullptr) continue;
      const auto nodes = static_cast<double>(run->config.nodes);
      const double gain = speed_of(*run) / speed_of(*alone);
      counts.insert(nodes);
      measured.points.push_back(
          {nodes, gain, fmt::format("{}: {:.2f}", run->label(), gain), run->oversubscribed()});
      if (run->predicted && run->generation.median != 0) {
        predicted.points.push_back({nodes, alone->token_ms() / run->predicted->token_ms()});
      }
    }
    if (measured.points.size() == 1) continue;
    keys.push_back({name, colour});
    chart.lines.insert(chart.lines.end(), {std::move(predicted), std::move(measured)});
  }
  if (keys.empty()) return std::nullopt;
  chart.x.ticks.assign(counts.begin(), counts.end());
  chart.lines.insert(chart.lines.begin(), {grey, {{1, 1}, {*counts.rbegin(), 1}}});
  keys.push_back({"one node", grey});
  std::string caption = "Solid lines are measured.";
  if (std::ranges::any_of(group.runs,
                          [](const BenchRun* run) { return run->predicted.has_value(); })) {
    caption += " Dashed ones are the planner's prediction.";
  }
  if (std::ranges::any_of(group.runs, &BenchRun::oversubscribed)) {
    caption += " Hollow points had more threads than cores.";
  }
  return Figure{"Speed-up", caption, std::move(keys), std::move(chart)};
}

std::optional<Figure> roofline_figure(const BenchRun& run) {
  const double peak = run.peak_products_per_second() / 1e9;
  const double bandwidth = run.limits ? run.limits->bytes_per_second / 1e9 : 0;
  if (peak == 0 || bandwidth == 0 || run.bytes_per_token == 0 || run.products_per_token == 0) {
    return std::nullopt;
  }
  constexpr uint64_t batch = 512;
  const double for_a_token = run.products_per_token / run.bytes_per_token;
  const double for_a_prompt =
      for_a_token * static_cast<double>(std::clamp<uint64_t>(run.config.prompt_tokens, 1, batch));
  const double ridge = peak / bandwidth;
  const double first = std::min(for_a_token, ridge) / 2;
  LineChart chart{{"multiply-adds for each byte read", true}, {"G multiply-adds / s", true}};
  chart.lines = {
      {grey,
       {{first, first * bandwidth}, {ridge, peak}, {2 * std::max(for_a_prompt, ridge), peak}}}};
  std::vector<ChartKey> keys = {
      {fmt::format("limit: {} GB/s, {} G/s", figure(bandwidth), figure(peak)), grey}};
  const auto mark = [&](const std::string& name, Colour colour, double intensity,
                        const Spread& speed) {
    if (speed.median == 0) return;
    chart.lines.push_back(
        {colour, {{intensity, speed.median * run.products_per_token / 1e9, name}}});
    keys.push_back({name, colour});
  };
  // Both are eval.
  mark("generation, " + percent(run.part_of_bandwidth()), {Hue::eval}, for_a_token, run.generation);
  mark("prompt, " + percent(run.part_of_peak()), {Hue::eval, 1}, for_a_prompt, run.prompt);
  return Figure{"Roofline: " + run.full_label(), run.model.name, std::move(keys), std::move(chart)};
}

std::optional<Figure> peers_figure(const BenchRun& run, bool of_prompt) {
  const double own = (of_prompt ? run.prompt : run.generation).median;
  BarChart chart{{{"Plumbline", {own, 0}, figure(own)}}, "tokens/s"};
  for (const PeerRun& peer : run.peers) {
    const double theirs = (of_prompt ? peer.prompt : peer.generation).median;
    if (theirs != 0) chart.bars.push_back({peer.name, {0, theirs}, figure(theirs)});
  }
  if (chart.bars.size() == 1) return std::nullopt;
  return Figure{fmt::format("{}: {}", of_prompt ? "Prompt" : "Generation", run.full_label()),
                run.model.name,
                {{"Plumbline", dark}, {"peer", pale}},
                std::move(chart)};
}

}  // namespace plumb
