#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "conformance/accuracy.h"
#include "conformance/cases/judges.h"

namespace plumb {
namespace {

struct Held {
  Probe probe;
  Observation seen;
  LogProbabilities exact;
  Noise noise;
  Comparison comparison;
};

// Drops unlikely tokens, whose probability is lost when an engine prints six decimals.
Status drop_unreadable(Reference& reference, const Probe& probe, Observation& seen) {
  if (seen.front().probability_step == 0) return {};
  const Observation expected = narrowed(TRY(reference.exact(probe.ids, positions_of(seen))), seen);
  Observation kept;
  for (size_t i = 0; i < seen.size(); ++i) {
    const auto is_readable = [&](const Seen& side) {
      return !side.tokens.empty() &&
             side.tokens[0].log_probability > std::log(10 * seen[i].probability_step);
    };
    if (!seen[i].finite || is_readable(seen[i]) || is_readable(expected[i]))
      kept.push_back(seen[i]);
  }
  if (kept.size() < std::min<size_t>(8, seen.size()))
    return cannot_judge("the engine prints too few digits for tokens this unlikely");
  seen = std::move(kept);
  return {};
}

Result<Held> hold_against_reference(Harness& harness, const CaseSpec& spec) {
  Adapter& engine = *TRY(harness.engine());
  if (engine.capabilities.only_chats)
    return cannot_judge("the engine takes only chats, so its tokens cannot be chosen");
  Reference& reference = *TRY(harness.reference());
  Probe probe = TRY(harness.probe(spec, engine.capabilities));
  if (probe.ids.empty() || probe.positions.empty())
    return cannot_judge("the engine takes only text, and we cannot tokenize it");
  Observation seen = TRY(harness.observe_by_id(engine, probe));
  if (harness.options.against)
    harness.observations.emplace(fmt::format("first {}", spec.tokens), seen);
  TRY(drop_unreadable(reference, probe, seen));
  LogProbabilities exact = TRY(reference.exact(probe.ids, positions_of(seen)));
  const Observation expected = narrowed(exact, seen);
  if (!std::ranges::all_of(expected, &Seen::finite))
    return cannot_judge("the model gives NaN or infinity in f32 too; try plumb check --deep");
  Noise noise = TRY(harness.noise(probe, seen));
  Comparison comparison(seen, expected, noise);
  if (!harness.cause && !harness.was_diagnosed)  // Or the engine is known to be wrong.
    comparison = TRY(with_tipped_routers(reference, probe.ids, seen, noise, comparison));
  return Held{std::move(probe), std::move(seen), std::move(exact), std::move(noise), comparison};
}

// The full diagnosis runs only for the first failing case, which is the cheapest.
Result<std::optional<Culprit>> cause_of(Harness& harness, const Held& held, const CaseSpec& spec,
                                        Json::Object& facts) {
  Reference& reference = *TRY(harness.reference());
  const Symptom symptom{
      held.probe.ids,
      held.seen,
      held.exact,
      held.noise,
      held.comparison,
      harness.ours.tokenizer ? harness.ours.tokenizer->vocabulary().bos : std::nullopt};
  if (harness.cause)
    return TRY(explains(reference, symptom, *harness.cause)) ? harness.cause : std::nullopt;
  if (harness.was_diagnosed) return std::nullopt;
  // Within the limits, a small mistake may still account for most of the error.
  if (held.comparison.within_limits) {
    if (harness.is_quick() || !spec.from_start || held.comparison.error == 0 ||
        held.seen[0].probability_step != 0)
      return std::nullopt;
    const double lean = TRY(correlation_with_mistakes(reference, symptom));
    facts.emplace_back("lean", lean);
    if (held.comparison.error <= 2 * held.comparison.noise && lean <= correlation_threshold)
      return std::nullopt;
  }
  if (harness.is_quick())
    harness.options.log("the numbers are wrong; replaying the usual mistakes\n");
  harness.cause = TRY(diagnose(reference, symptom, harness.is_quick()));
  harness.was_diagnosed = !held.comparison.within_limits;
  return harness.cause;
}

Observation as_in_golden(const Golden& golden, Observation& seen) {
  Observation expected;
  for (Seen& each : seen) {
    Seen& row = expected.emplace_back(Seen{each.position});
    double best = -INFINITY;
    for (size_t i = each.position * golden.kept; i < (each.position + 1) * golden.kept; ++i) {
      const double value = golden.logits[i] - golden.summaries[each.position].log_sum_exp;
      row.tokens.push_back({golden.ids[i], value});
      if (value > best) std::tie(best, row.best) = std::pair(value, golden.ids[i]);
    }
    std::ranges::sort(row.tokens, {}, &Seen::Token::id);
  }
  return expected;
}

// The noise is measured on the reference. Measured on the golden itself, it would excuse any error.
Status add_noise_of_golden(Harness& harness, const Probe& probe, const Observation& like,
                           Noise& noise) {
  const GoldenArithmetic& recorded = harness.options.golden.value().arithmetic;
  const bool quantized = std::ranges::any_of(harness.served.facts.types, &TensorType::quantized);
  const Arithmetic arithmetic{FloatFormat::f16, recorded.has_eight_bits(quantized)};
  if (!arithmetic.eight_bits && recorded.cache_type == CacheType::f32) return {};
  if (harness.ours.model.ok() && recorded.quantized.value_or(quantized) == quantized) {
    Reference& reference = *TRY(harness.reference());
    const std::vector<uint64_t> positions = positions_of(like);
    const Result<LogProbabilities> exact = reference.exact(probe.ids, positions);
    if (exact.ok()) {
      const LogProbabilities rounded =
          TRY(reference.placed(probe.ids, positions, recorded.precision, recorded.cache_type));
      noise.add(distances(narrowed(rounded, like), narrowed(*exact, like)));
      return {};
    }
    if (exact.finding().code != Code::insufficient_memory) return exact.status();
  }
  noise.add(Noise::nominal(arithmetic, like.size()).by_position);
  return {};
}

// An engine's context size selects the LongRoPE factors, and they change every position.
bool has_other_rope_factors(const Harness& harness, const Golden& golden,
                            const Capabilities& capabilities) {
  if (!harness.ours.model.ok()) return false;
  const ModelConfig& config = harness.ours.model->config;
  const std::optional<uint64_t> recorded = with_factors_of(golden, config, {}).context;
  return recorded && config.rope.is_long_in(*recorded) !=
                         config.rope.is_long_in(harness.context(capabilities).value_or(0));
}

}  // namespace

Result<Comparison> compare_with_reference(Harness& harness, const CaseSpec& spec) {
  return TRY(hold_against_reference(harness, spec)).comparison;
}

Result<Judgement> judge_logits(Harness& harness, const CaseSpec& spec) {
  const Held held = TRY(hold_against_reference(harness, spec));
  const Comparison& comparison = held.comparison;
  Judgement judgement = pass_if(comparison.within_limits, comparison.summary());
  judgement.facts = comparison.facts();
  judgement.compared_logits = true;
  const bool was_known = harness.cause.has_value();
  if (const std::optional<Culprit> cause = TRY(cause_of(harness, held, spec, judgement.facts))) {
    judgement.verdict = Verdict::fail;
    judgement.detail += "; cause: " + cause->words();
    judgement.facts.emplace_back("cause", cause->mistake.name);
    if (!was_known) judgement.findings.push_back(cause->finding(comparison));
  } else if (!comparison.within_limits && !TRY(blame_stale_state(harness, false, judgement))) {
    judgement.detail +=
        4 * comparison.agreeing < comparison.with_best
            ? "; no usual mistake explains it: other weights, or a broken device"
            : "; no usual mistake explains it: see --arithmetic, --cache-type and plumb diff";
  }
  return judgement;
}

Result<Judgement> judge_golden(Harness& harness, const CaseSpec& spec) {
  const Golden& golden = harness.options.golden.value();
  if (!harness.served.facts.allows_vocabulary(golden.vocabulary)) {
    return pass_if(
        false, fmt::format("the golden is of another vocabulary: {} tokens, and the model has {}",
                           golden.vocabulary, harness.served.facts.vocabulary));
  }
  Adapter& engine = *TRY(harness.engine());
  const uint64_t count = std::min<uint64_t>(
      golden.tokens.size(), harness.context(engine.capabilities).value_or(UINT64_MAX) - 1);
  Probe probe{golden.tokens};
  for (uint64_t position = 0; position < count; position += divide_up(count, spec.positions)) {
    auto prompt =
        harness.prompt_of(std::span(golden.tokens).first(position + 1), engine.capabilities);
    if (!prompt || engine.capabilities.scored_ids) continue;
    probe.positions.push_back(position);
    probe.prompts.push_back(std::move(*prompt));
  }
  if (probe.prompts.empty()) return cannot_judge("the engine cannot be given the golden's tokens");
  Observation seen = TRY(harness.observe_by_id(engine, probe));
  Noise noise = TRY(harness.noise(probe, seen));
  TRY(add_noise_of_golden(harness, probe, seen, noise));
  const Comparison comparison(seen, as_in_golden(golden, seen), noise);
  if (!comparison.within_limits && has_other_rope_factors(harness, golden, engine.capabilities)) {
    return cannot_judge(
        "the engine's context selects other rope factors than the golden's; record it with the "
        "engine's --ctx");
  }
  Judgement judgement = pass_if(comparison.within_limits, comparison.summary());
  judgement.compared_logits = true;
  judgement.facts = comparison.facts();
  if (!comparison.within_limits && harness.ours.model.ok() &&
      !TRY(is_golden_of(golden, *harness.ours.model))) {
    judgement.detail += "; but the golden was made from other weights than MODEL's";
  }
  return judgement;
}

}  // namespace plumb
