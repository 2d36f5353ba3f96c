#include "tokenizer/vocab/suggested_sampling.h"

#include <fmt/core.h>

#include <charconv>
#include <cmath>

namespace plumb {
namespace {

struct SamplingKey {
  const char* name;
  const char* in_gguf;
  const char* in_config;
  bool is_count = false;
};

constexpr SamplingKey sampling_keys[] = {
    {"temperature", "general.sampling.temp", "temperature"},
    {"top_k", "general.sampling.top_k", "top_k", true},
    {"top_p", "general.sampling.top_p", "top_p"},
    {"min_p", "general.sampling.min_p", "min_p"},
    {"repeat_penalty", "general.sampling.penalty_repeat", "repetition_penalty"},
    {"repeat_last_n", "general.sampling.penalty_last_n", "repeat_last_n", true}};

// The 0.6 that was meant by a float, so that each format of a model draws the same tokens.
double shortest_decimal(double stored) {
  const std::string text = fmt::format("{}", static_cast<float>(stored));
  std::from_chars(text.data(), text.data() + text.size(), stored);
  return stored;
}

}  // namespace

SuggestedSampling sampling_from_generation_config(const Json& config) {
  SuggestedSampling sampling;
  for (const SamplingKey& key : sampling_keys) {
    if (const auto value = config[key.in_config].number()) sampling[key.name] = *value;
  }
  if (sampling.contains("repeat_penalty")) sampling.emplace("repeat_last_n", -1);
  if (config["do_sample"].boolean() == false) sampling["temperature"] = 0;
  return sampling;
}

SuggestedSampling sampling_from_gguf(const Metadata& metadata) {
  SuggestedSampling sampling;
  for (const SamplingKey& key : sampling_keys) {
    const Value* value = metadata.find(key.in_gguf);
    if (value == nullptr || value->is_array || !value->real()) continue;
    const double number = *value->real();
    sampling[key.name] = value->type == ValueType::f32 ? shortest_decimal(number) : number;
  }
  return sampling;
}

void sampling_to_gguf(const SuggestedSampling& sampling, Metadata& metadata) {
  for (const SamplingKey& key : sampling_keys) {
    const auto found = sampling.find(key.name);
    if (found == sampling.end() || !(std::abs(found->second) <= INT32_MAX)) continue;
    const int32_t count[] = {static_cast<int32_t>(found->second)};
    Value value =
        key.is_count ? Value::array_of(count) : Value::of(static_cast<float>(found->second));
    value.is_array = false;
    metadata.set(key.in_gguf, std::move(value));
  }
}

void add_ollama_sampling(const Json& parameters, SuggestedSampling& sampling) {
  const auto add = [&](const char* name) {
    if (const auto value = parameters[name].number()) sampling[name] = *value;
  };
  for (const SamplingKey& key : sampling_keys) add(key.name);
  add("presence_penalty");
  add("frequency_penalty");
}

}  // namespace plumb
