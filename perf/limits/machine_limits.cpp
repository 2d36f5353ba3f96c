#include "perf/limits/machine_limits.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <vector>

#include "base/sizes.h"
#include "perf/limits/loop_choice.h"
#include "platform/memory.h"
#include "platform/process.h"
#include "platform/thread_pool.h"

namespace plumb {
namespace {

// Does some work `repeats` times, and returns the bytes or products of all of it.
using Workload = std::function<double(uint64_t repeats)>;

// The best rate in any short sample of any trial. They alternate, so that background load does not
// hit just one.
Result<double> best_rate(const std::vector<Workload>& workloads, double seconds) {
  constexpr double looks_each = 8;
  constexpr double longest_look = 0.01;  // Short samples can fall between two disturbances.
  const double look =
      std::min(longest_look, seconds / looks_each / static_cast<double>(workloads.size()));
  const double deadline = monotonic_seconds() + seconds;
  uint64_t repeats = 1;
  double best = 0;
  do {
    for (const Workload& workload : workloads) {
      TRY(check_interrupt());
      const double start = monotonic_seconds();
      const double amount = workload(repeats);
      const double took = monotonic_seconds() - start;
      if (took > 0) best = std::max(best, amount / took);
      if (took <= look / 2) repeats *= 2;
    }
  } while (monotonic_seconds() < deadline || best == 0);
  return best;
}

Result<double> product_rate(uint64_t (*loop)(), ThreadPool& pool, double seconds) {
  const auto products = static_cast<double>(loop());
  const Workload workload = [&](uint64_t repeats) {
    const uint64_t tasks = repeats * pool.threads();
    pool.run(tasks, [&](size_t, size_t) { loop(); });
    return products * static_cast<double>(tasks);
  };
  return best_rate({workload}, seconds);
}

// Memory is read in pieces, so that a fast thread can help a slow one, as it does in the engine.
struct Pieces {
  uint64_t bytes = 0;  // Of each.
  uint64_t per_thread = 0;
  uint64_t count = 0;  // With very little memory, threads share them.
};

Pieces cut_into_pieces(uint64_t bytes, uint64_t threads) {
  constexpr uint64_t unit = peak::most_streams * peak::line_bytes;
  // Odd, or the streams of a piece would all fall into the same cache sets.
  constexpr uint64_t most_units = 1365;
  const uint64_t units = std::max<uint64_t>(1, bytes / unit);
  const uint64_t share = std::max<uint64_t>(1, units / threads);
  const uint64_t per_thread = divide_up(share, most_units);
  const uint64_t piece_units = (share / per_thread - 1) | 1;
  return {piece_units * unit, per_thread, std::min(per_thread * threads, units / piece_units)};
}

Result<double> read_rate(const peak::Loops& loops, ThreadPool& pool, const LimitsProbe& probe) {
  const Pieces pieces = cut_into_pieces(probe.bytes, probe.threads);
  const Pages memory = TRY(Pages::allocate(pieces.count * pieces.bytes));
  // Pages that are untouched or alike may all be one page, which would stay in the cache.
  TRY(pool.try_run(pieces.count, [&](size_t piece, size_t) {
    const uint64_t words = pieces.bytes / sizeof(uint64_t);
    uint64_t* first = memory.as<uint64_t>() + piece * words;
    std::iota(first, first + words, piece * words);
    return Status();
  }));

  const auto read_all = [&](peak::Reading how, uint64_t repeats) {
    const uint64_t tasks_each = repeats * pieces.per_thread;
    pool.run(tasks_each * probe.threads, [&](size_t task, size_t) {
      const uint64_t piece = task / tasks_each * pieces.per_thread + task % pieces.per_thread;
      loops.read(memory.data() + piece % pieces.count * pieces.bytes, pieces.bytes, how);
    });
    return static_cast<double>(tasks_each * probe.threads * pieces.bytes);
  };
  std::vector<Workload> workloads;
  for (size_t streams = 1; streams <= peak::most_streams; streams *= 2) {
    workloads.emplace_back(std::bind_front(read_all, peak::Reading{streams, true}));
    workloads.emplace_back(std::bind_front(read_all, peak::Reading{streams, false}));
  }
  return best_rate(workloads, probe.seconds);
}

}  // namespace

Result<MachineLimits> measure_limits(const LimitsProbe& probe) {
  if (probe.threads == 0 || probe.bytes == 0 || !std::isfinite(probe.seconds) ||
      probe.seconds < 0) {
    return failure(Code::bad_usage,
                   "measuring the machine needs a thread, memory and a finite time",
                   {{"threads", probe.threads}, {"bytes", probe.bytes}});
  }
  const peak::Loops loops = TRY(peak::choose_loops(probe.isa));
  const auto pool = TRY(ThreadPool::create(probe.threads));
  MachineLimits limits;
  limits.bytes_per_second = TRY(read_rate(loops, *pool, probe));
  limits.int8_products_per_second = TRY(product_rate(loops.int8_products, *pool, probe.seconds));
  limits.float_products_per_second = TRY(product_rate(loops.float_products, *pool, probe.seconds));
  return limits;
}

}  // namespace plumb
