#pragma once

#include "chat/tools/template_tools.h"

namespace plumb {

// Rewrites the tools, calls and results of a conversation that the template would drop or refuse.
// What it renders as it is stays untouched. The conversation's texts must be valid UTF-8.
void fit_to_template(Conversation& conversation, const TemplateTools& abilities,
                     const Vocabulary& vocabulary);

// Nine letters and digits.
std::string short_call_id(uint64_t bits);

}  // namespace plumb
