#include "perf/results/bench_run.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "perf/results/words.h"

namespace plumb {

Spread Spread::of(std::vector<double> values) {
  if (values.empty()) return {};
  std::ranges::sort(values);
  return {values[(values.size() - 1) / 2], values.front(), values.back()};
}

double percentile(const std::vector<double>& values, double part) {
  const auto rank = static_cast<size_t>(std::ceil(part * static_cast<double>(values.size())));
  return values[std::clamp<size_t>(rank, 1, values.size()) - 1];
}

Timing BenchRun::mean_token() const {
  Timing mean;
  mean.nodes.resize(1);
  if (tokens.empty()) return mean;
  for (const TimedToken& token : tokens) mean.add(token.timing);
  const auto count = static_cast<double>(tokens.size());
  mean.total_ms /= count;
  mean.other_ms /= count;
  for (NodeTiming& node : mean.nodes) {
    node = {node.eval_ms / count,
            node.wait_ms / count,
            node.wire_ms / count,
            node.sent_bytes / tokens.size(),
            node.received_bytes / tokens.size(),
            node.starved_ms / count};
  }
  return mean;
}

double BenchRun::part_of_bandwidth() const {
  if (!limits || limits->bytes_per_second == 0) return 0;
  return generation.median * bytes_per_token / limits->bytes_per_second;
}

double BenchRun::peak_products_per_second() const {
  if (!limits) return 0;
  return integer_products ? limits->int8_products_per_second : limits->float_products_per_second;
}

double BenchRun::part_of_peak() const {
  const double peak = peak_products_per_second();
  return peak == 0 ? 0 : prompt.median * products_per_token / peak;
}

std::string BenchRun::label() const {
  std::string text = counted(config.nodes, "node");
  if (config.nodes == 0)
    text = "nodes that exchange " + kilobytes(mean_token().nodes[0].received_bytes);
  if (config.threads != 0) text += " of " + counted(config.threads, "thread");
  if (!config.devices.empty()) text = counted(config.nodes, "node") + " on " + config.devices;
  if ((is_split() || config.devices.find(',') != std::string::npos) && !config.split.empty())
    text += ", " + config.split;
  if (!config.network.empty()) text += ", " + network_title(config.network);
  return text;
}

std::string BenchRun::link_label() const {
  if (!is_split() || engine != "plumb") return "";
  if (!config.link.empty()) return "emulated " + config.link;
  if (loopback) return "loopback";
  return config.network.empty() ? "" : "real network";
}

std::string BenchRun::kilobytes(uint64_t bytes) const {
  const auto amount = static_cast<double>(bytes);
  return engine == "plumb" ? figure(amount / 1000) + " kB" : figure(amount / 1024) + " KiB";
}

std::string BenchRun::full_label() const {
  std::string text = label();
  if (!link_label().empty()) text += ", " + link_label();
  if (config.depth != 0) text += fmt::format(", depth {}", config.depth);
  return text;
}

}  // namespace plumb
