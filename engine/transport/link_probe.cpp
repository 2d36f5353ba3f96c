#include "transport/link_probe.h"

#include <algorithm>

#include "platform/process.h"

namespace plumb {
namespace {

constexpr size_t small_message = 1024;

// Tells the others whether this shard has had enough, and returns whether any has.
using ProbeStep = std::function<Result<bool>(bool enough)>;

// A fast link takes dozens of exchanges to warm up; only for a tiny model are fewer used.
Result<double> time_exchanges(const ProbeStep& exchange, uint64_t largest_bytes,
                              const std::function<void()>& work) {
  constexpr size_t fewest = 5;
  const size_t most = largest_bytes < (256 << 10) ? 16 : 256;
  constexpr double measure_seconds = 0.1;
  TRY(exchange(false));  // The shards start together.
  const double begin = monotonic_seconds();
  std::vector<double> waits;
  for (bool over = false; !over && waits.size() < most;) {
    work();
    const double start = monotonic_seconds();
    over = TRY(exchange(waits.size() + 1 >= fewest && start - begin > measure_seconds));
    waits.push_back(monotonic_seconds() - start);
  }
  // Average adjacent waits: shards that are out of step alternate between long and short ones.
  for (size_t i = 0; i + 1 < waits.size(); ++i) waits[i] = (waits[i] + waits[i + 1]) / 2;
  if (waits.size() > 1) waits.pop_back();
  std::ranges::sort(waits);
  return waits[waits.size() / 2];
}

Result<bool> swap_bytes(Group& group, size_t other, size_t size, bool enough) {
  std::vector<std::byte> bytes(size, enough ? std::byte{1} : std::byte{0});
  TRY(group.send(other, bytes));
  TRY(group.receive(other, bytes));
  return enough || bytes[0] != std::byte{0};
}

Result<Link> probe_pair(Group& group, size_t other, uint64_t largest_bytes,
                        const std::function<void()>& work) {
  Link link;
  link.seconds = TRY(
      time_exchanges([&](bool enough) { return swap_bytes(group, other, small_message, enough); },
                     largest_bytes, work));
  constexpr size_t longest = 4 << 20;
  bool over = false;
  for (size_t size = 64 << 10; !over && size <= longest; size *= 4) {
    const double start = monotonic_seconds();
    TRY(swap_bytes(group, other, size, false));
    const double seconds = monotonic_seconds() - start;
    const double moving = std::max({seconds - link.seconds, seconds / 4, 1e-6});
    link.bytes_per_second = std::max(link.bytes_per_second, static_cast<double>(size) / moving);
    const bool telling = seconds > std::max(0.02, 8 * link.seconds);
    over = TRY(swap_bytes(group, other, 1, telling || size >= largest_bytes));
  }
  return link;
}

Result<bool> gather_flags(Group& group, bool enough) {
  std::vector<std::byte> bytes(group.size() * small_message, enough ? std::byte{1} : std::byte{0});
  std::vector<Range> parts(group.size());
  for (size_t i = 0; i < parts.size(); ++i) parts[i] = Range{i, i + 1}.scaled(small_message);
  TRY(group.all_gather(bytes, parts));
  return std::ranges::any_of(parts, [&](Range part) { return bytes[part.begin] != std::byte{0}; });
}

}  // namespace

// A round-robin tournament: in each round every shard has at most one partner.
Result<LinkReport> probe_links(Group& group, uint64_t largest_bytes,
                               const std::function<void()>& work) {
  LinkReport report{std::vector<Link>(group.size())};
  const size_t me = group.rank();
  const size_t rounds = group.size() % 2 == 1 ? group.size() : group.size() - 1;
  for (size_t round = 0; round < rounds; ++round) {
    size_t other = me == rounds ? round : (2 * round + rounds - me) % rounds;
    if (other == me) other = rounds;
    if (other < group.size())
      report.links[other] = TRY(probe_pair(group, other, largest_bytes, work));
  }
  report.all_at_once_seconds = TRY(time_exchanges(
      [&](bool enough) { return gather_flags(group, enough); }, largest_bytes, work));
  return report;
}

}  // namespace plumb
