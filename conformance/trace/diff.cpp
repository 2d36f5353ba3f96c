#include "conformance/trace/diff.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "conformance/tolerances.h"
#include "conformance/trace/weight_types.h"
#include "platform/process.h"

namespace plumb {
namespace {

// Rounding adds up from op to op, so an error may creep up to `drift_allowed` times the tolerance.
// But it may not pass the tolerance in a leap of over `leap_allowed` times the earlier error.
constexpr double drift_allowed = 5;
constexpr double leap_allowed = 4;

// In multiples of the weights' own rounding error. Correct conversions of SmolLM2 and the embedded
// models reach 13 at a single position, and 4 in the median outside attention.
constexpr double weight_errors_at_a_position = 20;
constexpr double weight_errors_in_the_median = 6;

// The median is steadier than one position. In those conversions it at most doubles in a step, or
// triples in attention.
constexpr double median_leap_allowed = 3;
constexpr double median_leap_in_attention = 6;
constexpr size_t fewest_for_a_median = 4;

// bf16 keeps three bits fewer than f16.
double tolerance_of(const Arithmetic& arithmetic) {
  constexpr double by_format[] = {exact_tolerance, f16_cache_tolerance, 8 * f16_cache_tolerance};
  return std::max(by_format[static_cast<size_t>(arithmetic.floats)],
                  arithmetic.eight_bits ? eight_bit_tolerance : 0);
}

struct RowDifference {
  Divergence divergence;
  double norm = 0;
};

RowDifference row_difference(std::span<const float> first, std::span<const float> second) {
  Divergence divergence;
  double differences = 0;
  double squares = 0;
  double largest = 0;
  for (size_t i = 0; i < first.size(); ++i) {
    const double a = first[i];
    const double b = second[i];
    if (a == b && std::isinf(a)) continue;
    if (std::isnan(a) && std::isnan(b)) continue;
    const double difference = std::isfinite(a - b) ? std::abs(a - b) : INFINITY;
    if (difference > largest) {
      largest = difference;
      divergence = {.element = i, .first = a, .second = b};
    }
    differences += difference * difference;
    squares += (a * a + b * b) / 2;
  }
  if (largest != 0)
    divergence.error = std::isinf(largest) ? INFINITY : std::sqrt(differences / squares);
  return {divergence, std::isfinite(squares) ? std::sqrt(squares) : 0};
}

std::optional<Divergence> token_divergence(const Trace& first, const Trace& second) {
  const auto [a, b] = std::ranges::mismatch(first.tokens, second.tokens);
  if (a == first.tokens.end() || b == second.tokens.end()) return std::nullopt;
  return Divergence{.position = static_cast<uint64_t>(a - first.tokens.begin()),
                    .first = static_cast<double>(*a),
                    .second = static_cast<double>(*b)};
}

Status check_widths(const StoredTensor& first, const StoredTensor& second) {
  if (first.sizes[0] == second.sizes[0]) return {};
  return failure(
      Code::shape_mismatch, "the traces are of models of different shapes",
      {{"tensor", first.name}, {"first_width", first.sizes[0]}, {"second_width", second.sizes[0]}},
      "trace the same model in both");
}

Result<std::vector<RowDifference>> row_differences(const TracePoint& point,
                                                   const StoredTensor& first,
                                                   const StoredTensor& second) {
  TRY(check_widths(first, second));
  std::vector<RowDifference> rows;
  for (uint64_t position = 0; position < std::min(first.sizes[1], second.sizes[1]); ++position) {
    TRY(check_interrupt());
    const std::vector<float> a = TRY(traced_row(first, position));
    const std::vector<float> b = TRY(traced_row(second, position));
    Divergence& divergence = rows.emplace_back(row_difference(a, b)).divergence;
    divergence.point = point;
    divergence.position = position;
  }
  return rows;
}

template <class Field>
double lower_median(std::span<const RowDifference> rows, Field field) {
  std::vector<double> values(rows.size());
  std::ranges::transform(rows, values.begin(), field);
  std::ranges::sort(values);
  return values[(values.size() - 1) / 2];
}

// What rounding allows at an activation.
struct Allowance {
  double arithmetic = 0;
  double weight_error = 0;  // Of the coarsest weights so far that the traces do not share.
  bool follows_directly =
      false;                    // No activation of the pass lies between it and the last compared.
  bool follows_router = false;  // Or an indexer, which picks positions as that picks experts.

  double tolerance() const {
    return std::max(arithmetic, weight_errors_at_a_position * weight_error);
  }
};

// Takes activations in the order of a pass, and compares each error with those that it can inherit.
class ErrorHistory {
 public:
  explicit ErrorHistory(size_t positions) : inherited_(positions) {}

  std::optional<Divergence> judge(std::vector<RowDifference> rows, const Allowance& allowance) {
    const bool weights_differ = allowance.weight_error != 0;
    if (weights_differ) relate_to_usual_norm(rows);
    std::vector<Divergence> beyond;
    double worst = 0;
    for (RowDifference& row : rows) {
      Divergence& here = row.divergence;
      here.limit = limit_at(here.position, allowance);
      if (here.error > here.limit) beyond.push_back(here);
      worst = std::max(worst, here.error);
      inherited_[here.position] = std::max(inherited_[here.position], worst);
    }
    const std::optional<Divergence> in_median = judge_median(rows, allowance);
    if (beyond.empty()) return in_median;
    // Other weights make a nearly tied router pick another expert, which is no fault.
    const bool are_flips = weights_differ && allowance.follows_router && !in_median &&
                           beyond.size() <= divide_up(rows.size(), 4) && std::isfinite(worst);
    if (!are_flips) return beyond.front();
    if (!first_flip || beyond.front().position < first_flip->position) first_flip = beyond.front();
    return std::nullopt;
  }

  std::optional<Divergence> first_flip;

 private:
  // A row may be what is left when large terms cancel, as V is at an attention sink. It then keeps
  // the whole rounding error of those terms.
  static void relate_to_usual_norm(std::span<RowDifference> rows) {
    const double usual = lower_median(rows, &RowDifference::norm);
    for (RowDifference& row : rows) {
      if (row.norm < usual && std::isfinite(row.divergence.error))
        row.divergence.error *= row.norm / usual;
    }
  }

  double limit_at(uint64_t position, const Allowance& allowance) const {
    const double tolerance = allowance.tolerance();
    const double leap = std::max(leap_allowed * inherited_[position], tolerance);
    if (first_flip && position >= first_flip->position) return leap;
    return std::min(leap, drift_allowed * tolerance);
  }

  // A fault in the weights shows at most positions, though it may stay under the limit at each.
  std::optional<Divergence> judge_median(std::span<const RowDifference> rows,
                                         const Allowance& allowance) {
    const double median = lower_median(rows, [](const auto& row) { return row.divergence.error; });
    const double before = std::exchange(worst_median_, std::max(worst_median_, median));
    if (allowance.weight_error == 0 || !allowance.follows_directly ||
        rows.size() < fewest_for_a_median)
      return std::nullopt;
    const TapPoint point = rows.front().divergence.point->point;
    const bool attends = point == TapPoint::attention || point == TapPoint::scan;
    const double limit =
        std::max({allowance.arithmetic, weight_errors_in_the_median * allowance.weight_error,
                  (attends ? median_leap_in_attention : median_leap_allowed) * before});
    if (median <= limit) return std::nullopt;
    Divergence first = std::ranges::find_if(rows, [&](const auto& row) {
                         return row.divergence.error > limit;
                       })->divergence;
    first.limit = limit;
    return first;
  }

  std::vector<double> inherited_;  // The worst error so far at each position or before it.
  double worst_median_ = 0;
};

std::optional<Divergence> first_beyond(std::span<const RowDifference> rows, double limit) {
  for (const RowDifference& row : rows) {
    if (row.divergence.error <= limit) continue;
    Divergence divergence = row.divergence;
    divergence.limit = limit;
    return divergence;
  }
  return std::nullopt;
}

// Our own traces hold every activation, so they show which ops the forward pass has.
void describe_step(const Trace& trace, const TracePoint& point, const TraceDifference& so_far,
                   Allowance& allowance) {
  if (trace.maker.name != own_maker_name) return;
  const auto here = trace.tensors.find(point);
  allowance.follows_directly |=
      here == trace.tensors.begin() ||
      (!so_far.compared.empty() && !(so_far.compared.back().point < std::prev(here)->first));
  allowance.follows_router |= point.point == TapPoint::ffn_residual &&
                              trace.tensors.contains({TapPoint::ffn_norm, point.layer}) &&
                              !trace.tensors.contains({TapPoint::ffn_hidden, point.layer});
  allowance.follows_router |=
      point.point == TapPoint::attention && trace.maker.indexed_layers.contains(point.layer);
}

double arithmetic_tolerance(const TraceMaker& first, const TraceMaker& second) {
  const bool same_bits = !first.bits.empty() && first.bits == second.bits &&
                         !first.weights.empty() && first.weights == second.weights;
  return same_bits ? 0 : std::max(tolerance_of(first.arithmetic), tolerance_of(second.arithmetic));
}

}  // namespace

Result<TraceDifference> diff_traces(const Trace& first, const Trace& second,
                                    std::optional<double> tolerance) {
  const double of_arithmetic = arithmetic_tolerance(first.maker, second.maker);
  TraceDifference found{tolerance.value_or(of_arithmetic)};
  found.divergence = token_divergence(first, second);
  if (found.divergence) return found;
  const WeightTypes unshared = TRY(unshared_weight_types(first, second));
  auto next_weights = unshared.begin();
  double weight_error = 0;
  ErrorHistory history(std::min(first.tokens.size(), second.tokens.size()));
  for (const auto& [point, tensor] : first.tensors) {
    const auto other = second.tensors.find(point);
    if (found.divergence || other == second.tensors.end()) continue;
    for (; next_weights != unshared.end() && !(point < next_weights->first); ++next_weights)
      weight_error = std::max(weight_error, rounding_error_of(*next_weights->second));
    Allowance allowance{of_arithmetic, weight_error};
    for (const Trace* trace : {&first, &second}) describe_step(*trace, point, found, allowance);

    const std::vector<RowDifference> rows = TRY(row_differences(point, tensor, other->second));
    double& worst = found.compared.emplace_back(TraceDifference::Activation{point}).worst_error;
    for (const RowDifference& row : rows) worst = std::max(worst, row.divergence.error);
    found.tolerance = tolerance.value_or(allowance.tolerance());
    found.divergence = tolerance ? first_beyond(rows, *tolerance) : history.judge(rows, allowance);
  }
  found.router_flip = history.first_flip;
  return found;
}

Finding traces_differ(const Divergence& divergence) {
  if (!divergence.point) {
    return failure(
        Code::traces_differ,
        fmt::format("the traces have different tokens at position {}", divergence.position),
        {{"op", "tokens"},
         {"position", divergence.position},
         {"first", static_cast<uint64_t>(divergence.first)},
         {"second", static_cast<uint64_t>(divergence.second)}},
        "look for a doubled BOS or a lost token, or give both the same --tokens");
  }
  const TracePoint& point = *divergence.point;
  const auto shown = [](double x) {
    return std::isfinite(x) ? Json(x) : Json(fmt::format("{}", x));
  };
  Finding finding =
      failure(Code::traces_differ,
              fmt::format("the traces diverge {}at {}, position {}",
                          is_in_layer(point.point) ? fmt::format("in layer {}, ", point.layer) : "",
                          point.op(), divergence.position),
              {{"tensor", point.name()},
               {"op", point.op()},
               {"position", divergence.position},
               {"error", shown(divergence.error)},
               {"limit", divergence.limit},
               {"element", divergence.element},
               {"first", shown(divergence.first)},
               {"second", shown(divergence.second)}});
  if (is_in_layer(point.point)) finding.add_evidence("layer", point.layer);
  return finding;
}

}  // namespace plumb
