#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/progress.h"
#include "diagnose/inspected_model.h"

namespace plumb {

struct WeightsReport {
  Findings findings;      // Bounded in number, and the same for any number of threads.
  Json::Array checksums;  // {file, checksum, from, ok} for each file whose checksum is known.
};

// Reads every tensor that lies within its file, and looks for non-finite values, zeroed regions,
// outliers and wrong checksums. `paths` are further files of the model, to verify if a checksum is
// known. What merely follows from an `earlier` finding is left out. `progress` is called from any
// thread, but by one at a time.
Result<WeightsReport> check_weights(const InspectedModel& inspected,
                                    std::span<const std::string> paths, const Findings& earlier,
                                    size_t threads, const Progress& progress);

// Errors first. The last finding that is kept of a kind says how many more there were.
Findings bounded_findings(const Findings& all);

}  // namespace plumb
