#pragma once

#include "perf/report/page.h"

namespace plumb {

Figure mean_token_figure(const RunGroup& group);
Figure every_token_figure(const BenchRun& run);
Figure percentiles_figure(const RunGroup& group);

// Nothing if the runs lack what it needs.
std::optional<Figure> speed_up_figure(const RunGroup& group, const std::vector<BenchRun>& all);
std::optional<Figure> roofline_figure(const BenchRun& run);
std::optional<Figure> peers_figure(const BenchRun& run, bool of_prompt);

std::vector<double> sorted_token_times(const BenchRun& run);

}  // namespace plumb
