#pragma once

#include "diagnose/inspected_model.h"

// Drafts for speculative decoding: whole small models, and heads that read their target's states.
namespace plumb {

Findings check_draft_pair(const InspectedModel& target, const InspectedModel& draft);

Findings check_draft_head(const InspectedModel& head);
Findings check_draft_head_pair(const InspectedModel& target, const InspectedModel& head);

}  // namespace plumb
