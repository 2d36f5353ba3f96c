#include "cluster/messages.h"

#include <algorithm>

#include "base/limits.h"
#include "runtime/runner.h"

namespace plumb {
namespace {

template <class Number>
bool within(Number value, std::type_identity_t<Number> least, std::type_identity_t<Number> most) {
  return value >= least && value <= most;  // Never a NaN.
}

bool is_duration(double seconds) { return within(seconds, 0, 1e9); }
bool is_rate(double per_second) { return within(per_second, 1e-3, 1e18); }

// Tokens that see each other lie in one sequence, whose pages then hold all that they see.
bool are_sound_runs(const Batch& batch, const ModelConfig& config) {
  const auto within_a_sequence = [](const PagedAccess& access, Range tokens) {
    return access.tables.runs.empty() ||
           std::ranges::any_of(access.tables.runs, [&](const CachedRun& run) {
             return run.tokens.contains(tokens.begin) && tokens.end <= run.tokens.end;
           });
  };
  return std::ranges::all_of(batch.given, [&](const GivenRun& run) {
    const Range tokens = run.tokens;
    return tokens.begin < tokens.end && tokens.end <= batch.positions.size() &&
           run.deep_layers <= config.layers.size() && run.sight <= Sight::whole_in_sliding_layers &&
           run.vectors.size() == tokens.size() * (1 + run.deep_layers) * config.d_model &&
           std::ranges::is_sorted(
               std::span(batch.positions).subspan(tokens.begin, tokens.size())) &&
           within_a_sequence(batch.full, tokens) && within_a_sequence(batch.sliding, tokens);
  });
}

bool is_sound_batch(const Batch& batch, const PassSettings& settings, const ModelConfig& config) {
  const auto all_below = [](const auto& values, uint64_t end) {
    return std::ranges::all_of(values, [&](uint64_t value) { return value < end; });
  };
  return within<uint64_t>(batch.ids.size(), 1, settings.batch) &&
         batch.positions.size() == batch.ids.size() && all_below(batch.ids, config.vocabulary) &&
         are_sound_runs(batch, config) &&
         (batch.rope_positions.empty() || batch.rope_positions.size() == batch.ids.size()) &&
         batch.watched.size() <= most_watched_layers &&
         all_below(batch.watched, config.layers.size() + 1) &&
         std::ranges::adjacent_find(batch.watched, std::greater_equal<>()) == batch.watched.end() &&
         all_below(batch.positions, settings.context) &&
         all_below(batch.wanted, batch.ids.size()) &&
         std::ranges::adjacent_find(batch.wanted, std::greater_equal<>()) == batch.wanted.end();
}

// The root may have its CPU besides the most devices that a user can name.
bool are_sound_sites(std::vector<ShardSite> sites, size_t rank, size_t nodes, size_t devices) {
  if (sites.size() > limits::nodes + 1 || !std::ranges::is_sorted(sites, {}, &ShardSite::node) ||
      std::ranges::count(sites, rank, &ShardSite::node) == 0 || sites.front().node != 0) {
    return false;
  }
  std::ranges::sort(sites);
  return std::ranges::adjacent_find(sites) == sites.end() &&
         std::ranges::all_of(sites, [&](const ShardSite& site) {
           return site.node < nodes &&
                  site.device < (site.node == rank ? devices : limits::devices + 1);
         });
}

}  // namespace

std::vector<size_t> Assignment::nodes() const {
  std::vector<size_t> all;
  all.reserve(sites.size());
  for (const ShardSite& site : sites) all.push_back(site.node);
  return all;
}

bool is_sound(const Hello& hello) {
  return hello.names.size() <= limits::nodes && hello.rank != 0 &&
         hello.rank < hello.names.size() &&
         within(hello.timeout, shortest_timeout, longest_timeout) &&
         (!hello.link || hello.link->is_sound());
}

bool is_sound(const std::vector<NodeFacts>& devices) {
  constexpr uint64_t most_bytes = uint64_t{1} << 60;
  return within(devices.size(), 1, limits::devices) && !devices.front().spare &&
         std::ranges::all_of(devices, [&](const NodeFacts& facts) {
           const size_t names =
               facts.name.size() + facts.cpu.size() + facts.gpu.size() + facts.device.size();
           return facts.cores != 0 && names <= limits::name_bytes &&
                  facts.host == devices.front().host && facts.threads <= limits::threads &&
                  (!facts.spare || devices.front().is_gpu()) &&
                  is_duration(facts.to_host.seconds) && is_rate(facts.to_host.bytes_per_second) &&
                  std::max(facts.available_bytes.value_or(0), facts.resident_bytes) <= most_bytes;
         });
}

bool is_sound(const ProbeOrder& order) {
  const TensorType* type = find_tensor_type(order.type);
  return within(order.threads, 1, limits::threads) && order.precision <= Precision::exact &&
         type != nullptr && type->runnable() && within(order.columns, 1, limits::width) &&
         order.columns % type->block_elements == 0 && within(order.rows, 1, limits::width);
}

bool is_sound(const NodeSpeed& speed) {
  return is_rate(speed.bytes_per_second) && is_rate(speed.products_per_second);
}

bool is_sound(const LinkReport& report, size_t rank, size_t nodes) {
  for (size_t other = 0; other < report.links.size(); ++other) {
    const Link& link = report.links[other];
    if (other != rank && !(is_duration(link.seconds) && is_rate(link.bytes_per_second)))
      return false;
  }
  return report.links.size() == nodes && is_duration(report.all_at_once_seconds);
}

bool is_sound(const Assignment& assignment, size_t rank, size_t nodes, size_t devices) {
  const PassSettings& settings = assignment.settings;
  const std::vector<double>& parts = assignment.proportions;
  return are_sound_sites(assignment.sites, rank, nodes, devices) &&
         assignment.split <= Split::layers && assignment.replication <= Replication::mixer &&
         parts.size() == assignment.sites.size() &&
         std::ranges::all_of(parts, [](double part) { return within(part, 0, 1); }) &&
         std::ranges::max(parts) > 1e-9 && within(assignment.threads, 1, limits::threads) &&
         within(settings.context, 1, limits::context) &&
         within(settings.batch, 1, settings.context) &&
         within(settings.sequences, 1, most_sequences) && settings.snapshots <= most_snapshots &&
         settings.kept_windows <= all_windows && settings.cache_type <= CacheType::q8_0 &&
         settings.precision <= Precision::exact;
}

bool is_sound(std::span<const Batch> batches, const PassSettings& settings,
              const ModelConfig& config, const StateCapacity& capacity) {
  return batches.size() <= Runner::most_batches &&
         std::ranges::all_of(batches, [&](const Batch& batch) {
           return is_sound_batch(batch, settings, config) && capacity.holds(batch);
         });
}

bool is_sound(const PassRecord& record) {
  return std::ranges::all_of(record.stretches, is_duration) && is_duration(record.starved);
}

}  // namespace plumb
