#include "diagnose/bad_values.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace plumb {
namespace {

constexpr double largest_f16 = 65504;
// The largest weights of real models are some hundred times their tensor's usual size.
constexpr double outlier_ratio = 4096;
// Random bytes give a non-finite float far more often than this.
constexpr uint64_t same_stretch_bytes = 64 << 10;

// Nothing below this is an outlier, however small the rest of its tensor is.
double least_outlier(const MappedTensor& tensor, const FloatFields& floats) {
  if (tensor.role == WeightRole::other) return HUGE_VAL;
  if (tensor.role == WeightRole::may_be_zero || floats.format == FloatEncoding::e8m0) {
    return largest_f16;
  }
  // 8-bit floats are scaled to fill their range.
  if (floats.format == FloatEncoding::e4m3 || floats.format == FloatEncoding::e5m2) return HUGE_VAL;
  return floats.scales ? 16 : 256;
}

// Tensors whose non-finite floats lie so close together that they have one cause.
struct DamagedStretch {
  const MappedTensor* first = nullptr;
  uint64_t in_first = 0;
  Range bytes;
  uint64_t count = 0;
  uint64_t tensor_count = 0;
  Json::Array names;

  // Whether `offset` is close enough to join it. A single bad value is not extended.
  bool reaches(uint64_t offset) const {
    return count > 1 && offset + same_stretch_bytes >= bytes.begin &&
           offset <= bytes.end + same_stretch_bytes;
  }
};

std::vector<DamagedStretch> damaged_stretches(const WeightMap& map,
                                              std::span<const ValueTally> tallies) {
  std::vector<DamagedStretch> stretches;
  for (size_t i = 0; i < tallies.size(); ++i) {
    const ValueTally& tally = tallies[i];
    if (tally.non_finite == 0) continue;
    if (stretches.empty() || !stretches.back().reaches(tally.non_finite_bytes.begin)) {
      stretches.push_back({&map.tensors[i], tally.non_finite, tally.non_finite_bytes});
    }
    DamagedStretch& stretch = stretches.back();
    stretch.bytes.end = tally.non_finite_bytes.end;
    stretch.count += tally.non_finite;
    if (++stretch.tensor_count <= most_tensors_named) {
      stretch.names.emplace_back(map.tensors[i].stored->name);
    }
  }
  return stretches;
}

Finding non_finite_finding(const WeightMap& map, const DamagedStretch& stretch) {
  const MappedTensor& tensor = *stretch.first;
  const bool scales = tensor.floats && tensor.floats->scales;
  Finding finding =
      failure(Code::non_finite_weights,
              fmt::format("tensor {} has {} {}{} NaN or infinite", tensor.stored->name,
                          stretch.in_first, scales ? "block scale" : "value",
                          stretch.in_first == 1 ? " that is" : "s that are"),
              place_evidence(map, tensor, stretch.bytes.begin));
  finding.add_evidence("count", stretch.in_first);
  finding.add_evidence("end_offset", stretch.bytes.end);
  if (stretch.tensor_count > 1) {
    finding.message += fmt::format(", and the damage runs on through {} more of the tensors",
                                   stretch.tensor_count - 1);
    finding.add_evidence("tensors", stretch.names);
    finding.add_evidence("tensor_count", stretch.tensor_count);
    finding.add_evidence("total_count", stretch.count);
  }
  return finding;
}

std::optional<Finding> outlier_finding(const WeightMap& map, const MappedTensor& tensor,
                                       const ValueTally& tally) {
  if (!tensor.floats || tally.largest == 0 || tally.non_finite != 0) return std::nullopt;
  const double largest = tensor.floats->value_of(tally.largest);
  const double typical =
      tally.samples == 0 ? 0
                         : std::ldexp(1.0, static_cast<int>(tally.exponent_sum / tally.samples));
  const bool overflows = largest >= largest_f16;
  if (!overflows && largest < typical * outlier_ratio) return std::nullopt;
  Finding finding = warning(
      Code::outlier_weights,
      fmt::format("tensor {} has a {} of about {:.3g}, {}; damage is a guess", tensor.stored->name,
                  tensor.floats->scales ? "block scale" : "value", largest,
                  overflows ? "which overflows 16-bit arithmetic" : "far beyond its others"),
      place_evidence(map, tensor, tally.largest_at));
  finding.add_evidence("magnitude", largest);
  finding.add_evidence("typical_magnitude", typical);
  return finding;
}

}  // namespace

void ValueTally::sample(const MappedTensor& tensor, uint64_t offset,
                        std::span<const std::byte> units) {
  if (!tensor.floats) return;
  const FloatFields& floats = *tensor.floats;
  const uint16_t limit = floats.first_non_finite();

  constexpr uint64_t samples_wanted = 128;
  // Odd, so that the samples do not all fall in one column.
  const uint64_t step = (tensor.bytes.size() / floats.stride / samples_wanted | 1) * floats.stride;
  const uint64_t before = offset - tensor.bytes.begin;
  for (uint64_t at = round_up(before, step) - before; at < units.size(); at += step) {
    const uint16_t bits = floats.magnitude(&units[at]);
    if (bits == 0 || bits >= limit) continue;
    exponent_sum += std::ilogb(floats.value_of(bits));
    ++samples;
  }
}

void ValueTally::scan(const MappedTensor& tensor, uint64_t offset,
                      std::span<const std::byte> units) {
  if (!tensor.floats || tensor.floats->are_small_scales(units)) return;
  const FloatFields& floats = *tensor.floats;
  const uint16_t limit = floats.first_non_finite();
  const uint16_t top = floats.largest_magnitude(units);
  if (top < limit && (top <= largest || floats.value_of(top) < least_outlier(tensor, floats))) {
    return;
  }
  for (uint64_t at = 0; at < units.size(); at += floats.stride) {
    const uint16_t magnitude = floats.magnitude(&units[at]);
    if (magnitude >= limit) {
      if (non_finite++ == 0) non_finite_bytes.begin = offset + at;
      non_finite_bytes.end = offset + at + floats.stride;
    } else if (magnitude == top) {
      largest = top;
      largest_at = offset + at;
      return;
    }
  }
}

void ValueTally::add(const ValueTally& other) {
  if (non_finite == 0) non_finite_bytes = other.non_finite_bytes;
  if (other.non_finite != 0) {
    non_finite_bytes = {std::min(non_finite_bytes.begin, other.non_finite_bytes.begin),
                        std::max(non_finite_bytes.end, other.non_finite_bytes.end)};
  }
  non_finite += other.non_finite;
  if (other.largest > largest || (other.largest == largest && other.largest_at < largest_at)) {
    largest = other.largest;
    largest_at = other.largest_at;
  }
  exponent_sum += other.exponent_sum;
  samples += other.samples;
}

Findings value_findings(const WeightMap& map, std::span<const ValueTally> tallies) {
  const std::vector<DamagedStretch> stretches = damaged_stretches(map, tallies);
  Findings found;
  for (const DamagedStretch& stretch : stretches) found.push_back(non_finite_finding(map, stretch));
  for (size_t i = 0; i < tallies.size(); ++i) {
    auto outlier = outlier_finding(map, map.tensors[i], tallies[i]);
    const auto explains = [&](const auto& stretch) {
      return stretch.reaches(tallies[i].largest_at);
    };
    if (outlier && std::ranges::none_of(stretches, explains)) found.push_back(std::move(*outlier));
  }
  return found;
}

}  // namespace plumb
