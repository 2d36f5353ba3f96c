#pragma once

#include <string_view>

// The names that llama.cpp knows. They tell a model that we merely do not run from one that may be
// newer than the lists, made for a fork, or misnamed.
namespace plumb {

std::string_view upstream_date();  // Of the lists.

bool upstream_knows_architecture(std::string_view name);
bool upstream_knows_model_type(std::string_view name);  // Of config.json.
bool upstream_knows_pre_tokenizer(std::string_view name);
bool upstream_knows_tokenizer_model(std::string_view name);

// A folder of safetensors is made for transformers, which knows many more.
bool transformers_knows_model_type(std::string_view name);

// The known name of which `name` may be a misspelling. Empty if there is none.
std::string_view similar_architecture(std::string_view name);
std::string_view similar_model_type(std::string_view name);
std::string_view similar_pre_tokenizer(std::string_view name);
std::string_view similar_tokenizer_model(std::string_view name);

}  // namespace plumb
