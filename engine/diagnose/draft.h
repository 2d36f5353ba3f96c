#pragma once

#include "diagnose/specimen.h"

// Drafts for speculative decoding: whole small models, and heads that read their target's states.
namespace plumb {

Findings check_draft_pair(const Specimen& target, const Specimen& draft);

Findings check_draft_head(const Specimen& head);
Findings check_draft_head_pair(const Specimen& target, const Specimen& head);

}  // namespace plumb
