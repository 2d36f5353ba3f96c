#pragma once

#include <map>

#include "perf/report/page.h"

namespace plumb {

// Runs that differ only in their number of nodes. The default thread count falls as nodes share a
// machine, so series are split by threads only if one node count has several.
std::map<std::string, std::vector<const BenchRun*>> series_of(const RunGroup& group);
Hue hue_of_split(std::string_view split);

Figure mean_token_figure(const RunGroup& group);
Figure every_token_figure(const BenchRun& run);
Figure percentiles_figure(const RunGroup& group);

// Nothing if the runs lack what it needs.
std::optional<Figure> speed_up_figure(const RunGroup& group, const std::vector<BenchRun>& all);
std::optional<Figure> roofline_figure(const BenchRun& run);
std::optional<Figure> peers_figure(const BenchRun& run, bool of_prompt);

std::vector<double> sorted_token_times(const BenchRun& run);

}  // namespace plumb
