#include "perf/results/words.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace plumb {

std::string counted(uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string figure(double value) {
  if (!std::isfinite(value)) return "-";
  if (value == 0) return "0";
  const double decimals = std::clamp(2 - std::floor(std::log10(std::abs(value))), 0.0, 4.0);
  return fmt::format("{:.{}f}", value, static_cast<int>(decimals));
}

std::string percent(double part) {
  if (part >= 0.995 && part < 1) return "over 99%";
  return std::isfinite(part) ? fmt::format("{:.0f}%", 100 * part) : "-";
}

std::string ratio_text(double ratio) {
  return ratio < 0.1 ? figure(ratio) : fmt::format("{:.2f}", ratio);
}

std::string network_title(std::string_view network) {
  if (network == "zeromq") return "ZeroMQ";
  return std::string(network == "mpi" ? "MPI" : network);
}

}  // namespace plumb
