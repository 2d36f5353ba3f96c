#include "server/sampling_fields.h"

#include <fmt/core.h>

#include "base/strings.h"

namespace plumb::server {
namespace {

struct RealSetting {
  std::string_view name;
  std::optional<double> SamplingDefaults::* member;
  double least;
  double most;
};

constexpr RealSetting real_settings[] = {
    {"temperature", &SamplingDefaults::temperature, 0, 1e6},
    {"top_p", &SamplingDefaults::top_p, 0, 1},
    {"min_p", &SamplingDefaults::min_p, 0, 1},
    {"repeat_penalty", &SamplingDefaults::repeat_penalty, least_repeat_penalty,
     most_repeat_penalty},
    {"presence_penalty", &SamplingDefaults::presence_penalty, -2, 2},
    {"frequency_penalty", &SamplingDefaults::frequency_penalty, -2, 2}};

// Other servers take -1 for "all" in these.
Status read_count_or_all(RequestFields& fields, std::string_view name, uint64_t all,
                         std::optional<uint64_t>& count) {
  if (fields.take(name).integer() == -1) {
    count = all;
  } else if (const std::optional<uint64_t> given = TRY(fields.count(name, 0, UINT64_MAX))) {
    count = given;
  }
  return {};
}

// All but the seed.
Result<SamplingDefaults> settings_in(RequestFields& fields, SamplingDefaults settings) {
  for (const auto& [name, member, least, most] : real_settings) {
    if (!fields.take(name).is_null()) settings.*member = TRY(fields.real(name, least, most, 0));
  }
  TRY(read_count_or_all(fields, "top_k", 0, settings.top_k));
  // The name that transformers and vLLM use. There every token so far counts.
  if (!fields.take("repetition_penalty").is_null()) {
    const double penalty =
        TRY(fields.real("repetition_penalty", least_repeat_penalty, most_repeat_penalty, 1));
    const double other = fields.take("repeat_penalty").number().value_or(1);
    if (penalty != 1 && other != 1 && penalty != other)
      return bad_field("repetition_penalty", "contradicts 'repeat_penalty'");
    if (other == 1) {
      settings.repeat_penalty = penalty;
      settings.repeat_last_n = UINT64_MAX;
    }
  }
  TRY(read_count_or_all(fields, "repeat_last_n", UINT64_MAX, settings.repeat_last_n));
  return settings;
}

}  // namespace

SamplingDefaults with_suggestions(SamplingDefaults flags, const SuggestedSampling& suggested,
                                  Findings& warnings) {
  const Json given = to_json(flags);
  for (const auto& [name, value] : suggested) {
    // A window belongs to the penalty that it came with.
    if (!given[name].is_null() || (name == "repeat_last_n" && !given["repeat_penalty"].is_null()))
      continue;
    const Json field = Json::Object{{name, value == -1 ? Json(-1) : Json(value)}};
    RequestFields fields(field);
    if (Result<SamplingDefaults> changed = settings_in(fields, flags); changed.ok()) {
      flags = changed.take();
    } else {
      warnings.push_back(warning(
          Code::bad_metadata,
          "a sampling default of the model is not used: " + changed.finding().message,
          {{"key", name}, {"value", value}}, "give the value by a flag, or in each request"));
    }
  }
  flags.temperature = flags.temperature.value_or(1);
  return flags;
}

Json::Object to_json(const SamplingDefaults& defaults) {
  Json::Object fields;
  for (const RealSetting& setting : real_settings) {
    if (const auto value = defaults.*setting.member) fields.emplace_back(setting.name, *value);
  }
  if (defaults.top_k) fields.emplace_back("top_k", *defaults.top_k);
  if (const auto count = defaults.repeat_last_n)
    fields.emplace_back("repeat_last_n", *count == UINT64_MAX ? Json(-1) : Json(*count));
  return fields;
}

Result<Sampling> sampling_in(RequestFields& fields, const SamplingDefaults& defaults,
                             uint64_t fresh_seed) {
  const SamplingDefaults settings = TRY(settings_in(fields, defaults));
  Sampling sampling{.temperature = settings.temperature.value_or(1),
                    .top_k = settings.top_k.value_or(0),
                    .top_p = settings.top_p.value_or(1),
                    .min_p = settings.min_p.value_or(0)};
  const Json& seed = fields.take("seed");
  if (seed.is_null() || seed.integer() == -1) {
    sampling.seed = seed.is_null() ? defaults.seed.value_or(fresh_seed) : fresh_seed;
  } else if (seed.count() || seed.integer()) {
    sampling.seed = seed.count().value_or(seed.integer().value_or(0));
  } else {
    return bad_field("seed", "must be an integer");
  }
  return sampling;
}

Result<LogitPenalties> penalties_in(RequestFields& fields, const SamplingDefaults& defaults,
                                    uint64_t vocabulary) {
  const SamplingDefaults settings = TRY(settings_in(fields, defaults));
  LogitPenalties penalties{.presence_penalty = settings.presence_penalty.value_or(0),
                           .frequency_penalty = settings.frequency_penalty.value_or(0),
                           .repeat_penalty = settings.repeat_penalty.value_or(1)};
  penalties.repeat_last_n = settings.repeat_last_n.value_or(penalties.repeat_last_n);
  const Json& bias = fields.take("logit_bias");
  const Finding wrong =
      bad_field("logit_bias",
                fmt::format("must map token ids below {} to numbers from -100 to 100", vocabulary));
  if ((!bias.is_null() && !bias.is_object()) || bias.members().size() > vocabulary) return wrong;
  for (const auto& [name, value] : bias.members()) {
    const uint64_t id = parse_count(name).value_or(vocabulary);
    const double amount = value.number().value_or(1000);
    if (id >= vocabulary || amount < -100 || amount > 100) return wrong;
    penalties.bias.emplace_back(static_cast<TokenId>(id), static_cast<float>(amount));
  }
  return penalties;
}

}  // namespace plumb::server
