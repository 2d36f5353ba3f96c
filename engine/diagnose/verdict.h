#pragma once

#include "diagnose/inspected_model.h"

// Turns the loaders' findings into those that the user sees.
namespace plumb {

// A feature that only Plumbline lacks is no fault of the file, so its error becomes a note, unless
// `to_run`. A name that llama.cpp does not know either stays an error, which says so.
void downgrade_unsupported(Findings& findings, bool to_run);

// What can be checked of a GGUF model whose architecture we do not run.
Findings check_any_architecture(const GgufFile& file);

bool is_repairable(const Finding& finding);
// Suggests `plumb repair` in the findings that it would fix, unless another error would remain.
void offer_repair(Findings& findings, std::string_view model);

// Errors, warnings, then notes; within each, the order stays. Repeats are dropped.
void order_by_severity(Findings& findings);

}  // namespace plumb
