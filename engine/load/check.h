#pragma once

#include "diagnose/inspected_model.h"
#include "diagnose/verdict.h"
#include "load/model_files.h"

namespace plumb {

struct Examination {
  InspectedModel inspected;  // It points into the files.
  Findings findings;         // All independent faults, root causes first.
  std::vector<Unchecked> unchecked;
};

// What the files hold, without the model and the tokenizer.
InspectedModel inspect_model(const ModelFiles& files);

// Every check that headers allow. With `to_run`, what Plumbline cannot run is an error, not a note.
Examination examine(const ModelFiles& files, bool to_run);

// The same checks on the way to running or converting a model. The first error is the result, and
// further errors and the warnings go to `findings`. The tokenizer is checked when it is opened.
Result<Model> checked_model(const ModelFiles& files, Findings& findings);

}  // namespace plumb
