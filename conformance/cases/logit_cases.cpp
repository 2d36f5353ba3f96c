#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "conformance/accuracy.h"
#include "conformance/cases/judges.h"
#include "conformance/cases/long_prompt.h"
#include "conformance/engines/launched.h"
#include "conformance/transformers_golden.h"

namespace plumb {
namespace {

// Up to this length, a prompt can be replayed under every usual mistake.
constexpr uint64_t short_prompt = 1536;

struct Held {
  Probe probe;
  Observation seen;
  LogProbabilities exact;
  Noise noise;
  Comparison comparison;
};

// Drops unlikely tokens, whose probability is lost when an engine prints six decimals.
Status drop_unreadable(const LogProbabilities& exact, Observation& seen) {
  const Observation expected = narrowed(exact, seen);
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

Result<Adapter*> engine_for_logits(Harness& harness) {
  Adapter* engine = TRY(harness.engine());
  if (engine->capabilities.only_chats)
    return cannot_judge("the engine takes only chats, so its tokens cannot be chosen");
  TRY(harness.reference());
  return engine;
}

Status check_finite(const LogProbabilities& exact, const Observation& like) {
  if (std::ranges::all_of(narrowed(exact, like), &Seen::finite)) return {};
  return cannot_judge("the model gives NaN or infinity in f32 too; try plumb check --deep");
}

// The standard deviation of a row's log-probabilities, which is the error of an engine that knows
// nothing and gives all tokens the same; the mean over the rows.
double spread_of(const LogProbabilities& rows) {
  double total = 0;
  for (const std::vector<float>& row : rows) {
    const auto count = static_cast<double>(row.size());
    const double mean = std::accumulate(row.begin(), row.end(), 0.0) / count;
    double squares = 0;
    for (const float value : row) squares += (value - mean) * (value - mean);
    total += std::sqrt(squares / count);
  }
  return total / static_cast<double>(rows.size());
}

Result<Held> held_with(Harness& harness, Probe probe, Observation seen, LogProbabilities exact,
                       Noise noise) {
  Comparison comparison(seen, narrowed(exact, seen), noise);
  const bool is_known_wrong = harness.cause || harness.was_diagnosed;
  // No tipped router does that, and replays of a long prompt are slow.
  const bool is_garbage =
      comparison.last_position >= short_prompt && comparison.error > spread_of(exact);
  if (!is_known_wrong && !is_garbage) {
    Reference& reference = *TRY(harness.reference());
    comparison = TRY(with_tipped_routers(reference, probe.ids, seen, noise, comparison));
  }
  return Held{std::move(probe), std::move(seen), std::move(exact), std::move(noise), comparison};
}

Result<Held> hold_against_reference(Harness& harness, const CaseSpec& spec) {
  Adapter& engine = *TRY(engine_for_logits(harness));
  Reference& reference = *TRY(harness.reference());
  Probe probe = TRY(harness.probe(spec, engine.capabilities));
  if (probe.ids.empty() || probe.positions.empty())
    return cannot_judge("the engine takes only text, and we cannot tokenize it");
  Observation seen = TRY(harness.observe_by_id(engine, probe));
  if (harness.options.against)
    harness.observations.emplace(fmt::format("first {}", spec.tokens), seen);
  if (seen.front().probability_step != 0)
    TRY(drop_unreadable(TRY(reference.exact(probe.ids, positions_of(seen))), seen));
  LogProbabilities exact = TRY(reference.exact(probe.ids, positions_of(seen)));
  TRY(check_finite(exact, seen));
  Noise noise = TRY(harness.noise(probe, seen));
  return held_with(harness, std::move(probe), std::move(seen), std::move(exact), std::move(noise));
}

Result<Held> hold_long_prompt(Harness& harness, Adapter& engine, const CaseSpec& spec) {
  LongPrompt& prompt = *harness.long_prompt;
  const ModelConfig& config = harness.ours.model->config;
  Probe probe = TRY(prompt.probe(harness, spec));
  Result<Observation> observed = prompt.observe(harness, engine, probe);
  const bool was_promised =
      engine.capabilities.context > 0 && probe.positions.back() < config.context;
  if (!observed.ok() && !was_promised && says_too_long(observed.finding()))
    return cannot_judge(observed.finding().message + "; give its context with --ctx");
  Observation seen = TRY(std::move(observed));
  if (seen.front().probability_step != 0)
    TRY(drop_unreadable(TRY(prompt.rows(harness, positions_of(seen))).exact, seen));
  LongPrompt::Rows rows = TRY(prompt.rows(harness, positions_of(seen)));
  TRY(check_finite(rows.exact, seen));
  Noise noise = Noise::measured(distances(narrowed(rows.rounded, seen), narrowed(rows.exact, seen)),
                                harness.arithmetic(), config);
  // What sums in f16 may lose grows with the position, until it would excuse any numbers.
  if (harness.arithmetic().floats == FloatFormat::f16 && seen.back().position >= short_prompt)
    noise.keep_limit_under(spread_of(rows.exact));
  return held_with(harness, std::move(probe), std::move(seen), std::move(rows.exact),
                   std::move(noise));
}

// The index from which the positions are best described as wrong, and those before it as right.
size_t start_of_errors(const Held& held) {
  const std::vector<Distance> all = distances(held.seen, narrowed(held.exact, held.seen));
  size_t start = 0;
  int most = 0;
  int excess = 0;  // Of wrong positions over right ones, from `i` on.
  bool has_wrong = false;
  for (size_t i = all.size(); i-- > 0;) {
    const bool is_wrong = all[i].error > held.comparison.error_limit;
    excess += is_wrong ? 1 : -1;
    if (!is_wrong || (has_wrong && excess < most)) continue;
    std::tie(start, most, has_wrong) = std::tuple(i, excess, true);
  }
  return start;
}

void record_positions(Harness& harness, const Held& held) {
  const size_t right = held.comparison.within_limits ? held.seen.size() : start_of_errors(held);
  for (size_t i = 0; i < right; ++i) harness.right_positions.insert(held.seen[i].position);
  if (right == held.seen.size()) return;
  // A fault that an earlier case has seen goes on to here, unless some position between is right.
  const uint64_t own = held.seen[right].position;
  const uint64_t earlier = harness.first_wrong_position.value_or(own);
  const auto next_right = harness.right_positions.upper_bound(earlier);
  const bool is_one_fault = next_right == harness.right_positions.end() || *next_right > own;
  harness.first_wrong_position = is_one_fault ? std::min(earlier, own) : own;
}

void say_where_it_goes_wrong(const Harness& harness, Judgement& judgement) {
  const uint64_t first = harness.first_wrong_position.value_or(0);
  judgement.detail += fmt::format("; wrong from position {} on", first);
  judgement.facts.emplace_back("first_wrong_position", first);
  const auto after = harness.right_positions.lower_bound(first);
  if (after == harness.right_positions.begin()) {
    judgement.detail += ", the first that was compared";
    return;
  }
  judgement.detail += fmt::format(", and right at {}", *std::prev(after));
  judgement.facts.emplace_back("last_right_position", *std::prev(after));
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
  Effort effort = harness.is_quick() ? Effort::quick : Effort::full;
  if (held.comparison.last_position >= short_prompt) effort = Effort::long_prompt;
  harness.cause = TRY(diagnose(reference, symptom, effort));
  harness.was_diagnosed = !held.comparison.within_limits;
  return harness.cause;
}

Result<Judgement> judgement_of(Harness& harness, const Held& held, const CaseSpec& spec) {
  const Comparison& comparison = held.comparison;
  Judgement judgement = pass_if(comparison.within_limits, comparison.summary());
  judgement.facts = comparison.facts();
  judgement.compared_logits = true;
  if (const auto context = harness.context(harness.first_abilities()))
    judgement.facts.emplace_back("context", *context);
  record_positions(harness, held);
  if (!comparison.within_limits && is_long_case(spec)) say_where_it_goes_wrong(harness, judgement);
  const bool was_known = harness.cause.has_value();
  if (const std::optional<Culprit> cause = TRY(cause_of(harness, held, spec, judgement.facts))) {
    judgement.verdict = Verdict::fail;
    judgement.detail += "; cause: " + cause->words();
    judgement.facts.emplace_back("cause", cause->mistake.name);
    if (!was_known) judgement.findings.push_back(cause->finding(comparison));
  } else if (!comparison.within_limits && !TRY(blame_tokenizer(harness, held.probe, judgement)) &&
             !TRY(blame_stale_state(harness, false, judgement))) {
    const bool starts_right = is_long_case(spec) && !harness.right_positions.empty();
    judgement.detail +=
        4 * comparison.agreeing < comparison.with_best && !starts_right
            ? "; no usual mistake explains it: other weights, or a broken device"
            : "; no usual mistake explains it: see --arithmetic, --cache-type and plumb diff";
  }
  return judgement;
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
Status add_noise_of_golden(Harness& harness, const GoldenArithmetic& recorded, const Probe& probe,
                           const Observation& like, Noise& noise) {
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

Result<Golden> golden_for(Harness& harness) {
  if (harness.options.golden) return *harness.options.golden;
  if (harness.options.setup.is_launched()) harness.stop_engine();  // Both may not fit.
  harness.options.log("we do not run this model, so transformers is asked for the reference\n");
  return golden_from_transformers(harness.served.path, harness.served.facts.parameters);
}

}  // namespace

Result<Comparison> compare_with_reference(Harness& harness, const CaseSpec& spec) {
  return TRY(hold_against_reference(harness, spec)).comparison;
}

Result<Judgement> judge_logits(Harness& harness, const CaseSpec& spec) {
  return judgement_of(harness, TRY(hold_against_reference(harness, spec)), spec);
}

Result<Judgement> judge_long_logits(Harness& harness, const CaseSpec& spec) {
  Adapter& engine = *TRY(engine_for_logits(harness));
  if (harness.is_quick())
    return Judgement{
        Verdict::skip, "left out of the quick run; --full has it", {{"left_out", "quick"}}};
  if (!harness.long_prompt) {
    harness.long_prompt =
        std::make_shared<LongPrompt>(harness, engine.capabilities, harness.long_cases);
  }
  if (harness.long_prompt->is_too_costly(spec))
    return Judgement{
        Verdict::skip, "too long for the usual run; --full has it", {{"left_out", "long"}}};
  const Held held = TRY(hold_long_prompt(harness, engine, spec));
  Judgement judgement = TRY(judgement_of(harness, held, spec));
  if (judgement.verdict == Verdict::pass && held.comparison.last_position >= short_prompt &&
      harness.arithmetic().floats == FloatFormat::f16 &&
      held.comparison.error > spread_of(held.exact) / 3)
    judgement.detail += "; that is much, but sums of attention in f16 can lose as much here";
  if (judgement.verdict == Verdict::fail && !(engine.capabilities.context > 0) &&
      !harness.options.placement.context)
    judgement.detail += "; the engine does not state its context: if it is shorter, give --ctx";
  return judgement;
}

Result<Judgement> judge_golden(Harness& harness, const CaseSpec& spec) {
  const Golden golden = TRY(golden_for(harness));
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
  TRY(add_noise_of_golden(harness, golden.arithmetic, probe, seen, noise));
  const Comparison comparison(seen, as_in_golden(golden, seen), noise);
  if (!comparison.within_limits && has_other_rope_factors(harness, golden, engine.capabilities)) {
    return cannot_judge(
        "the engine's context selects other rope factors than the golden's; record it with the "
        "engine's --ctx");
  }
  Judgement judgement = pass_if(comparison.within_limits, comparison.summary());
  judgement.compared_logits = true;
  judgement.facts = comparison.facts();
  if (!harness.options.golden) judgement.detail += "; the reference is transformers";
  if (!comparison.within_limits && harness.ours.model.ok() &&
      !TRY(is_golden_of(golden, *harness.ours.model))) {
    judgement.detail += "; but the golden was made from other weights than MODEL's";
  }
  return judgement;
}

}  // namespace plumb
