#pragma once

#include "diagnose/inspected_model.h"

// What a file is for, and whether it is being used for that.
namespace plumb {

enum class FileRole : uint8_t {
  model,
  projector,
  adapter,
  draft_head,  // It reads the hidden states of its target, so it cannot run alone.
  vocabulary,
  importance_matrix,
  control_vector,
};

// The place on the command line where a file was given.
enum class GivenAs : uint8_t { model, mmproj, draft, lora, tokenizer };

FileRole role_of(const InspectedModel& inspected);

// Fails with `wrong-file-role`. `model` stands for the model in the command that the fix gives.
Status check_role(const InspectedModel& inspected, GivenAs place, std::string_view model = "MODEL");

// The checks for a companion file, such as a projector, in place of those for a model.
Findings check_in_own_role(const InspectedModel& inspected);

// A note that says what kind of companion file this is.
Finding role_note(const InspectedModel& inspected);

// Whether a companion that check_role() accepts belongs to `model`.
Findings check_pair(const InspectedModel& model, const InspectedModel& companion);

}  // namespace plumb
