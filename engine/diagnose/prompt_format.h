#pragma once

#include "diagnose/inspected_model.h"

namespace plumb {

// Whether the chat template can be read, and suits the vocabulary. It renders two short
// conversations, and needs the token list but no tokenizer that we run.
Findings check_prompt_format(const InspectedModel& inspected);

// For a Hugging Face folder, whose tokenizer and weights are separate files.
Findings check_tokens_against_embedding(const InspectedModel& inspected);

}  // namespace plumb
