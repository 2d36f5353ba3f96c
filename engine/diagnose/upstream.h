#pragma once

#include <string_view>

// The names that llama.cpp knows. They tell a model that we merely do not run from one that hardly
// any engine does.
namespace plumb {

constexpr std::string_view upstream_date = "2026-08-18";

bool upstream_knows_architecture(std::string_view name);
bool upstream_knows_model_type(std::string_view name);  // Of config.json.
bool upstream_knows_pre_tokenizer(std::string_view name);
bool upstream_knows_tokenizer_model(std::string_view name);

// A folder of safetensors is made for transformers, which knows many more.
bool transformers_knows_model_type(std::string_view name);

}  // namespace plumb
