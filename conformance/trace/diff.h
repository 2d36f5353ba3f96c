#pragma once

#include "conformance/trace/trace.h"

namespace plumb {

// Where two traces first diverge. Errors are relative RMS, over the row of one position.
struct Divergence {
  std::optional<TracePoint> point;  // Nothing if the tokens differ.
  uint64_t position = 0;
  double error = 0;
  double limit = 0;
  uint64_t element = 0;  // That differs most.
  double first = 0;
  double second = 0;
};

struct TraceDifference {
  struct Activation {
    TracePoint point;
    double worst_error = 0;
  };
  double tolerance = 0;              // At the last activation that was compared.
  std::vector<Activation> compared;  // Those that both have, as far as they were read.
  std::optional<Divergence> divergence;
  std::optional<Divergence>
      router_flip;  // The earliest position that seems to have got other experts.
};

// Without a `tolerance`, it follows from the makers' arithmetic and weight types.
Result<TraceDifference> diff_traces(const Trace& first, const Trace& second,
                                    std::optional<double> tolerance);

Finding traces_differ(const Divergence& divergence);

}  // namespace plumb
