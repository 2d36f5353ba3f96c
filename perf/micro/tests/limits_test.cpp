#include <cmath>

#include "base/random.h"
#include "compute/cpu/kernel_sets.h"
#include "conformance/test_support/expect.h"
#include "perf/limits/loop_choice.h"
#include "perf/limits/machine_limits.h"
#include "platform/memory.h"

namespace plumb {
namespace {

void expect_rates(const LimitsProbe& probe) {
  const MachineLimits limits = must(measure_limits(probe));
  for (const double rate : {limits.bytes_per_second, limits.int8_products_per_second,
                            limits.float_products_per_second}) {
    EXPECT_TRUE(std::isfinite(rate) && rate > 0)
        << probe.isa << ", " << probe.threads << " threads, " << probe.bytes << " bytes: " << rate;
  }
}

TEST(Limits, EveryUsableSetHasThreeRates) {
  for (const cpu::Isa& isa : cpu::usable_isas()) expect_rates({isa.name, 2, 4096, 0.001});
}

TEST(Limits, AnyMemoryDividesAmongAnyThreads) {
  for (const uint64_t threads : {1, 3, 9}) {
    for (const uint64_t bytes : {1, 511, 1024, 4097, 5'000'001}) {
      expect_rates({"auto", threads, bytes, 0});
    }
  }
}

TEST(Limits, AProbeThatCannotRunIsAFinding) {
  must_fail(measure_limits({"mmx", 1, 4096, 0}), Code::device_unavailable);
  must_fail(measure_limits({"scalar", 0, 4096, 0}), Code::bad_usage);
  must_fail(measure_limits({"scalar", 1, 0, 0}), Code::bad_usage);
  must_fail(measure_limits({"scalar", 1, UINT64_MAX, 0}), Code::insufficient_memory);
  for (const double seconds : {-1.F, NAN, INFINITY}) {
    must_fail(measure_limits({"scalar", 1, 4096, seconds}), Code::bad_usage);
  }
}

TEST(Limits, EveryWayOfReadingTakesEachWordOnce) {
  constexpr size_t bytes = 3 * peak::most_streams * peak::line_bytes;
  const Pages memory = must(Pages::allocate(2 * bytes));
  uint64_t sum = 0;
  for (size_t i = 0; i < 2 * bytes / sizeof(uint64_t); ++i) {
    memory.as<uint64_t>()[i] = random_bits(1, i);
    if (i < bytes / sizeof(uint64_t)) sum += random_bits(1, i);
  }
  for (const cpu::Isa& isa : cpu::usable_isas()) {
    const peak::Loops loops = must(peak::choose_loops(isa.name));
    for (size_t streams = 1; streams <= peak::most_streams; streams *= 2) {
      EXPECT_EQ(loops.read(memory.data(), bytes, {streams, true}), sum) << isa.name << streams;
      EXPECT_EQ(loops.read(memory.data(), bytes, {streams, false}), sum) << isa.name << streams;
    }
  }
}

// Both loops of a set take the same number of steps, so a sum that wrapped or stalled shows here.
TEST(Limits, TheLoopsCountTheirProducts) {
  EXPECT_GT(peak::scalar_loops.float_products(), 0U);
  EXPECT_EQ(peak::scalar_loops.int8_products(), 2 * peak::scalar_loops.float_products());
  for (const cpu::Isa& isa : cpu::usable_isas()) {
    if (isa.name == "scalar") continue;
    const peak::Loops loops = must(peak::choose_loops(isa.name));
    EXPECT_GT(loops.float_products(), peak::scalar_loops.float_products()) << isa.name;
    EXPECT_EQ(loops.int8_products(), 4 * loops.float_products()) << isa.name;
  }
}

}  // namespace
}  // namespace plumb
