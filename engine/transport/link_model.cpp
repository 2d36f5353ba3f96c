#include "transport/link_model.h"

#include <fmt/core.h>

#include <charconv>
#include <cmath>
#include <span>
#include <utility>

#include "base/strings.h"

namespace plumb {
namespace {

struct Unit {
  std::string_view name;
  double size;
};

constexpr Unit time_units[] = {{"us", 1e-6}, {"µs", 1e-6}, {"ms", 1e-3}, {"s", 1}};
constexpr Unit rate_units[] = {{"kbit", 1e3}, {"mbit", 1e6}, {"gbit", 1e9},
                               {"kbps", 1e3}, {"mbps", 1e6}, {"gbps", 1e9}};

std::optional<double> quantity(std::string_view text, std::span<const Unit> units) {
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc()) return std::nullopt;
  for (const Unit& unit : units) {
    if (trimmed(text.substr(end - text.data())) == unit.name) return number * unit.size;
  }
  return std::nullopt;
}

struct TimesGiven {
  bool delay = false;
  bool jitter = false;
};

// A second time is the jitter, whether or not it says so.
bool add_part(std::string_view part, LinkModel& link, TimesGiven& times) {
  if (const auto rate = quantity(part, rate_units)) {
    const bool first = link.bits_per_second == 0;
    link.bits_per_second = *rate;
    return first && *rate > 0;
  }
  constexpr std::string_view jitter = "jitter=";
  const bool named = part.starts_with(jitter);
  const auto seconds = quantity(part.substr(named ? jitter.size() : 0), time_units);
  const bool is_jitter = named || times.delay;
  (is_jitter ? link.jitter_seconds : link.delay_seconds) = seconds.value_or(0);
  return seconds && !std::exchange(is_jitter ? times.jitter : times.delay, true);
}

}  // namespace

std::optional<LinkModel> LinkModel::parse(std::string_view text) {
  const std::string lower = lower_case(text);
  if (lower == "gigabit") return LinkModel{1e-4, 1e9};
  if (lower == "wifi" || lower == "wi-fi") return LinkModel{3e-3, 1e8, 2e-3};
  LinkModel link;
  TimesGiven times;
  for (size_t at = 0; at <= lower.size();) {
    const std::string_view part = std::string_view(lower).substr(at, lower.find(',', at) - at);
    if (!add_part(trimmed(part), link, times)) return std::nullopt;
    at += part.size() + 1;
  }
  return link.is_sound() ? std::optional(link) : std::nullopt;
}

std::string LinkModel::text() const {
  std::string text = fmt::format("{:g}ms", 1000 * delay_seconds);
  if (bits_per_second >= 1e9) {
    text += fmt::format(",{:g}gbit", bits_per_second / 1e9);
  } else if (bits_per_second != 0) {
    text += fmt::format(",{:g}mbit", bits_per_second / 1e6);
  }
  if (jitter_seconds != 0) text += fmt::format(",jitter={:g}ms", 1000 * jitter_seconds);
  return text;
}

bool LinkModel::is_sound() const {
  return delay_seconds >= 0 && delay_seconds <= 1 && jitter_seconds >= 0 &&
         jitter_seconds <= delay_seconds &&
         (bits_per_second == 0 || (bits_per_second >= 1e6 && bits_per_second <= 1e13));
}

double LinkModel::seconds_on_wire(double bytes) const {
  constexpr double packet_payload = 1448;
  constexpr double packet_overhead = 90;
  if (bits_per_second == 0) return 0;
  return 8 * (bytes + packet_overhead * std::ceil(bytes / packet_payload)) / bits_per_second;
}

}  // namespace plumb
