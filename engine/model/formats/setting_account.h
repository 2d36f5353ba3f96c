#pragma once

#include "model/settings.h"

// Every setting of a model is read, or known to be harmless, or reported. Settings marks what the
// readers ask for, so the tables here list only what no reader obeys.
namespace plumb {

// Fails on a setting that would change the arithmetic in a way that we do not implement. Call it
// before the readers: the tensors of such a model may mean something else.
Status refuse_unsupported_settings(const Settings& settings);

// Call it after all readers have succeeded.
void report_unread_settings(const Settings& settings);

// The same for a GGUF file's keys outside its architecture's name and the tokenizer's.
void report_foreign_keys(const Metadata& metadata, std::string_view architecture,
                         std::string_view file, Findings& found);

// For a folder whose weights were multiplied by a Hadamard transform.
Finding folded_weights(Evidence evidence);

}  // namespace plumb
