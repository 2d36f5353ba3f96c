#include "conformance/trace/diff.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "conformance/tolerances.h"
#include "platform/process.h"

namespace plumb {
namespace {

// Rounding adds up from op to op, so an error may pass the tolerance by degrees, up to this many
// times; but not in a leap of more than this many times what came before.
constexpr double drift_allowed = 5;
constexpr double leap_allowed = 4;

// bf16 keeps three bits fewer than f16.
double tolerance_of(const Arithmetic& arithmetic) {
  constexpr double by_format[] = {exact_tolerance, f16_cache_tolerance, 8 * f16_cache_tolerance};
  return std::max(by_format[static_cast<size_t>(arithmetic.floats)],
                  arithmetic.eight_bits ? eight_bit_tolerance : 0);
}

Result<std::vector<float>> traced_row(const StoredTensor& tensor, uint64_t position) {
  const Tensor rows{tensor.name,     tensor.type,   tensor.sizes[0],
                    tensor.sizes[1], tensor.source, tensor.bytes.begin};
  return rows.read_floats({position, position + 1});
}

Parting row_difference(std::span<const float> first, std::span<const float> second) {
  Parting parting;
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
      parting = {.element = i, .first = a, .second = b};
    }
    differences += difference * difference;
    squares += (a * a + b * b) / 2;
  }
  if (largest != 0)
    parting.error = std::isinf(largest) ? INFINITY : std::sqrt(differences / squares);
  return parting;
}

std::optional<Parting> token_parting(const Trace& first, const Trace& second) {
  const auto [a, b] = std::ranges::mismatch(first.tokens, second.tokens);
  if (a == first.tokens.end() || b == second.tokens.end()) return std::nullopt;
  return Parting{.position = static_cast<uint64_t>(a - first.tokens.begin()),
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

}  // namespace

Result<TraceDifference> diff_traces(const Trace& first, const Trace& second,
                                    std::optional<double> tolerance) {
  const bool same_bits = !first.maker.bits.empty() && first.maker.bits == second.maker.bits;
  TraceDifference found{tolerance.value_or(
      same_bits
          ? 0
          : std::max(tolerance_of(first.maker.arithmetic), tolerance_of(second.maker.arithmetic)))};
  found.parting = token_parting(first, second);
  // The worst error so far at each position or before it, which is all that it can inherit.
  std::vector<double> inherited(std::min(first.tokens.size(), second.tokens.size()));
  for (const auto& [point, tensor] : first.tensors) {
    const auto other = second.tensors.find(point);
    if (found.parting || other == second.tensors.end()) continue;
    TRY(check_widths(tensor, other->second));
    double& worst = found.compared.emplace_back(TraceDifference::Activation{point}).worst_error;
    for (uint64_t position = 0; position < inherited.size(); ++position) {
      TRY(check_interrupt());
      const std::vector<float> a = TRY(traced_row(tensor, position));
      const std::vector<float> b = TRY(traced_row(other->second, position));
      Parting here = row_difference(a, b);
      here.point = point;
      here.position = position;
      here.limit = tolerance.value_or(std::clamp(leap_allowed * inherited[position],
                                                 found.tolerance, drift_allowed * found.tolerance));
      if (!found.parting && here.error > here.limit) found.parting = here;
      worst = std::max(worst, here.error);
      inherited[position] = std::max(inherited[position], worst);
    }
  }
  return found;
}

Finding traces_differ(const Parting& parting) {
  if (!parting.point) {
    return failure(Code::traces_differ,
                   fmt::format("the traces part in their tokens, at position {}", parting.position),
                   {{"op", "tokens"},
                    {"position", parting.position},
                    {"first", static_cast<uint64_t>(parting.first)},
                    {"second", static_cast<uint64_t>(parting.second)}},
                   "look for a doubled BOS or a lost token, or give both the same --tokens");
  }
  const TracePoint& point = *parting.point;
  const auto shown = [](double x) {
    return std::isfinite(x) ? Json(x) : Json(fmt::format("{}", x));
  };
  Finding finding =
      failure(Code::traces_differ,
              fmt::format("the traces part {}at {}, position {}",
                          is_in_layer(point.point) ? fmt::format("in layer {}, ", point.layer) : "",
                          point.op(), parting.position),
              {{"tensor", point.name()},
               {"op", point.op()},
               {"position", parting.position},
               {"error", shown(parting.error)},
               {"limit", parting.limit},
               {"element", parting.element},
               {"first", shown(parting.first)},
               {"second", shown(parting.second)}});
  if (is_in_layer(point.point)) finding.add_evidence("layer", point.layer);
  return finding;
}

}  // namespace plumb
