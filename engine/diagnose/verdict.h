#pragma once

#include "diagnose/inspected_model.h"

// Turns the loaders' findings into those that the user sees.
namespace plumb {

// A feature that only Plumbline lacks is no fault of the file, so its error becomes a note, unless
// `to_run`. A name that llama.cpp did not know either may just be newer, and becomes a warning.
void downgrade_unsupported(Findings& findings, bool to_run);

// Adds what can be checked of a GGUF model to `findings`, if they say that we do not run its
// architecture.
void check_any_architecture(const GgufFile& file, Findings& findings);

// Whether it says that Plumbline lacks something, rather than that the file is damaged.
bool is_unsupported(const Finding& finding);

// A part of a model that could not be checked, since Plumbline does not run it.
struct Unchecked {
  std::string_view name;  // For JSON.
  std::string_view text;
};
// From the findings on the weights, or on the tokenizer, that could not be loaded.
std::vector<Unchecked> unchecked_in_model(const Findings& findings);
std::vector<Unchecked> unchecked_in_tokenizer(const Findings& findings);

bool is_repairable(const Finding& finding);
// Suggests `plumb repair` in the findings that it would fix, unless another error would remain.
void offer_repair(Findings& findings, std::string_view model);

// Errors, warnings, then notes; within each, the order stays. Repeats are dropped.
void order_by_severity(Findings& findings);

}  // namespace plumb
