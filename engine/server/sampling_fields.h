#pragma once

#include "generate/sampling.h"
#include "server/request_fields.h"
#include "tokenizer/vocabulary.h"

namespace plumb::server {

constexpr double least_repeat_penalty = 0.01;
constexpr double most_repeat_penalty = 100;

// For the requests that give none. What is absent here has its neutral value.
struct SamplingDefaults {
  std::optional<double> temperature = {};
  std::optional<double> top_p = {};
  std::optional<uint64_t> seed = {};  // Else each request gets a random one.
  std::optional<uint64_t> top_k = {};
  std::optional<double> min_p = {};
  std::optional<double> repeat_penalty = {};
  std::optional<uint64_t> repeat_last_n = {};
  std::optional<double> presence_penalty = {};
  std::optional<double> frequency_penalty = {};
};

// Fills what the flags leave open. A suggestion that no request could make is only a warning.
SamplingDefaults with_suggestions(SamplingDefaults flags, const SuggestedSampling& suggested,
                                  Findings& warnings);

// Those that are set, but for the seed, as fields of a request.
Json::Object to_json(const SamplingDefaults& defaults);

// `fresh_seed` is for a request that names none.
Result<Sampling> sampling_in(RequestFields& fields, const SamplingDefaults& defaults,
                             uint64_t fresh_seed);
Result<LogitPenalties> penalties_in(RequestFields& fields, const SamplingDefaults& defaults,
                                    uint64_t vocabulary);

}  // namespace plumb::server
