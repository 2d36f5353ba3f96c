#pragma once

#include "chat/chat_template.h"
#include "chat/jinja/value.h"

namespace plumb {

// What transformers' apply_chat_template shows a template, with the conversation's own text marked
// as input. Needs a jinja::Budget on this thread, and throws jinja::Error past its limits.
jinja::Dict chat_variables(const Conversation& conversation);

}  // namespace plumb
