#include "conformance/accuracy.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "conformance/tolerances.h"

namespace plumb {
namespace {

double tolerance_for(const GoldenArithmetic& arithmetic, const Model& model) {
  if (arithmetic.has_eight_bits(has_quantized_weights(model))) return eight_bit_tolerance;
  return arithmetic.cache_type == CacheType::f32 ? exact_tolerance : f16_cache_tolerance;
}

double tolerance_for(const Placement& placement, const Model& model) {
  return tolerance_for(GoldenArithmetic{placement.precision, placement.cache_type}, model);
}

// The tolerance of the less precise side, unless both round in exactly the same places.
double tolerance_against(const GoldenArithmetic& golden, const Placement& placement,
                         const Model& model) {
  const bool rounds_alike = golden.by_this_build && golden.precision == placement.precision &&
                            golden.cache_type == placement.cache_type &&
                            golden.quantized == has_quantized_weights(model);
  return rounds_alike ? exact_tolerance
                      : std::max(tolerance_for(golden, model), tolerance_for(placement, model));
}

// Both are mean squares over the logits of a position.
struct PositionError {
  uint64_t position = 0;
  double difference = 0;
  double expected = 0;

  double relative() const {
    const double error = difference == 0 ? 0 : std::sqrt(difference / expected);
    return std::isnan(error) ? INFINITY : error;
  }
};

// Rounding to fewer bits hits a few positions hard, so only f32 must meet the limit at every
// position. In a mixture of experts it can flip a nearly tied router, which puts that position as
// far off as a bug would; so there the worst tenth of the positions is ignored.
Judgement judge_errors(std::vector<PositionError> errors, const Model& model, double tolerance) {
  const bool at_each = tolerance == exact_tolerance;
  const bool trimmed = !at_each && model.config.has_experts();
  std::ranges::sort(errors, {}, [](const auto& e) { return std::pair(e.relative(), e.position); });
  const PositionError worst = errors.back();
  if (trimmed) errors.resize(errors.size() - errors.size() / 10);
  PositionError all;
  for (const PositionError& error : errors) {
    all.difference += error.difference;
    all.expected += error.expected;
  }
  return pass_if(
      (at_each ? worst : all).relative() <= tolerance,
      fmt::format("error {:.1e}{}, worst {:.1e} at position {} (limit {:.0e}{})", all.relative(),
                  trimmed ? " without the worst tenth" : "", worst.relative(), worst.position,
                  tolerance, at_each ? " at each" : ""));
}

double squared(double x) { return x * x; }

// The mean squared error of the kept logits, or a summary's squared error if that is larger. A
// summary is hardly further off than its logits, so one limit serves for both.
double golden_difference(const Golden& golden, uint64_t position, std::span<const float> logits) {
  double kept = 0;
  for (size_t i = position * golden.kept; i < (position + 1) * golden.kept; ++i) {
    kept += squared(double{logits[golden.ids[i]]} - golden.logits[i]);
  }
  const LogitSummary ours = summarize(logits);
  const LogitSummary& theirs = golden.summaries[position];
  return std::max({kept / static_cast<double>(golden.kept), squared(ours.mean - theirs.mean),
                   squared(ours.rms - theirs.rms), squared(ours.log_sum_exp - theirs.log_sum_exp)});
}

PlacementRequest at_precision(PlacementRequest request, Precision precision) {
  request.precision = precision;
  return request;
}

}  // namespace

PlacementRequest with_factors_of(const Golden& golden, const ModelConfig& config,
                                 PlacementRequest request) {
  if (config.rope.long_divisors.empty()) return request;
  const uint64_t tokens = golden.tokens.size();
  uint64_t made_in = tokens;  // transformers goes by the length of the text.
  if (golden.arithmetic.by_plumbline) {
    // Release 0.1.0 did not record its context, whose default grew to fit the text.
    made_in = golden.arithmetic.context.value_or(
        request.context.value_or(std::max(tokens, usual_context(config))));
  }
  request.context = context_with_factors(config.rope, request.context.value_or(tokens),
                                         config.rope.is_long_in(made_in));
  return request;
}

Result<Judgement> judge_against_golden(const Subject& subject, Precision precision,
                                       const Golden& golden) {
  if (golden.vocabulary != subject.model.config.vocabulary) {
    return pass_if(false, fmt::format("the golden has {} logits a position, and the model {}",
                                      golden.vocabulary, subject.model.config.vocabulary));
  }
  PlacementRequest request =
      with_factors_of(golden, subject.model.config, at_precision(subject.placement, precision));
  if (!request.cache_type && precision == golden.arithmetic.precision)
    request.cache_type = golden.arithmetic.cache_type;
  const auto engine = TRY(subject.start(request, golden.tokens.size()));
  std::vector<PositionError> errors;
  TRY(engine->evaluate_all(golden.tokens, 0, [&](uint64_t position, auto logits) -> Status {
    errors.push_back({position, golden_difference(golden, position, logits),
                      squared(golden.summaries[position].rms)});
    return {};
  }));
  return judge_errors(std::move(errors), subject.model,
                      tolerance_against(golden.arithmetic, engine->placement(), subject.model));
}

Result<Judgement> judge_fast_against_exact(const Subject& subject) {
  const size_t positions = subject.tokens.size();
  std::vector<std::vector<float>> expected;
  PlacementRequest reference = at_precision(subject.placement, Precision::exact);
  reference.cache_type = CacheType::f32;
  auto engine = TRY(subject.start(reference, positions));
  TRY(engine->evaluate_all(subject.tokens, 0, [&](uint64_t, auto logits) -> Status {
    expected.emplace_back(logits.begin(), logits.end());
    return {};
  }));
  engine.reset();  // The weights may not fit twice.

  engine = TRY(subject.start(at_precision(subject.placement, Precision::fast), positions));
  std::vector<PositionError> errors;
  TRY(engine->evaluate_all(subject.tokens, 0, [&](uint64_t position, auto logits) -> Status {
    double difference = 0;
    double size = 0;
    for (size_t id = 0; id < logits.size(); ++id) {
      difference += squared(double{logits[id]} - expected[position][id]);
      size += squared(expected[position][id]);
    }
    errors.push_back({position, difference, size});
    return {};
  }));
  return judge_errors(std::move(errors), subject.model,
                      tolerance_for(engine->placement(), subject.model));
}

}  // namespace plumb
