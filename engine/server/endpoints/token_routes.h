#pragma once

#include "server/prompts.h"

// The routes that need the tokenizer or the template, but not the model. Each takes a body and
// gives a JSON document, in the forms of llama.cpp and vLLM.
namespace plumb::server {

Result<Json> tokenize_route(std::string_view body, const ServedModel& served, const Sender& sender);
Result<Json> detokenize_route(std::string_view body, const ServedModel& served);
Result<Json> apply_template_route(std::string_view body, const ServedModel& served,
                                  const Sender& sender);

}  // namespace plumb::server
