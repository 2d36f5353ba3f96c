#pragma once

#include "tokenizer/vocabulary.h"

// Like the stop tokens, these are kept beside the vocabulary in every format.
namespace plumb {

SuggestedSampling sampling_from_generation_config(const Json& config);
SuggestedSampling sampling_from_gguf(const Metadata& metadata);
void sampling_to_gguf(const SuggestedSampling& sampling, Metadata& metadata);

// Puts those of an ollama model's `parameters` in place of any others.
void add_ollama_sampling(const Json& parameters, SuggestedSampling& sampling);

}  // namespace plumb
