#pragma once

#include "diagnose/inspected_model.h"

// From what the loaders found to what the user is told.
namespace plumb {

// What only Plumbline lacks is no fault of the file, and becomes a note unless the model is
// `to_run`. A name that llama.cpp does not know either stays an error, and says so.
void weigh_against_upstream(Findings& findings, bool to_run);

// What can be checked of a GGUF model whose architecture we do not run.
Findings check_any_architecture(const GgufFile& file);

bool is_repairable(const Finding& finding);
// Makes `plumb repair` the fix of what it mends, unless another error would remain.
void offer_repair(Findings& findings, std::string_view model);

// Errors, warnings, then notes; within each, the order stays. Repeats are dropped.
void order_by_severity(Findings& findings);

}  // namespace plumb
