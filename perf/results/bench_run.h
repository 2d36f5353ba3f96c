#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "compute/logit_blocks.h"
#include "compute/vulkan/gpu.h"
#include "perf/limits/machine_limits.h"
#include "runtime/timing.h"

// What was measured of one configuration, by us or by another engine. Counts are 0 and names are
// empty where a source does not say.
namespace plumb {

template <class Value>
bool may_be_equal(const Value& a, const Value& b) {
  return a == b || a == Value() || b == Value();
}

struct Spread {
  double median = 0;  // The lower one of an even number, so that it is a real repeat.
  double lowest = 0;
  double highest = 0;

  static Spread of(std::vector<double> values);
};

struct BenchedModel {
  std::string name;
  std::string architecture;
  std::string type;
  uint64_t weight_bytes = 0;
};

struct Configuration {
  uint64_t nodes = 0;
  std::string split;
  uint64_t threads = 0;  // Of the root.
  std::string network;
  std::string link;  // If it was emulated.
  uint64_t depth = 0;
  uint64_t prompt_tokens = 0;
  uint64_t steps = 0;
  std::string precision;
  std::string cache_type;
  std::string devices = {};  // Unless all are CPUs.

  bool operator==(const Configuration&) const = default;
};

struct TimedToken {
  Timing timing;       // Has the root at least.
  double wall_ms = 0;  // By a clock outside the engine.
};

struct PredictedToken {
  double eval_ms = 0;
  double sync_ms = 0;
  double prompt_tokens_per_s = 0;

  double token_ms() const { return eval_ms + sync_ms; }
};

struct ProbedLink {
  std::vector<std::string> between;  // The ends of the slowest.
  double exchange_ms = 0;
  double bytes_per_s = 0;
};

struct PeerRun {
  std::string name;
  Spread prompt;
  Spread generation;
  Spread prompt_ratio;  // Ours over theirs, for each pair of repeats.
  Spread generation_ratio;
  uint64_t peak_memory_bytes = 0;
};

struct BenchRun {
  std::string engine = "plumb";
  std::string build;
  BenchedModel model;
  Configuration config;
  bool loopback = false;
  uint64_t cores = 0;  // These two are of the most crowded machine.
  uint64_t threads_on_cores = 0;
  std::vector<std::string> node_names;
  std::vector<double> node_speeds;  // As probed, in bytes of weights a second.

  uint64_t repeats = 0;
  Spread prompt;  // Tokens per second.
  Spread generation;
  std::vector<TimedToken> tokens;  // Of the median repeat.
  bool knows_waiting = true;       // If false, all sync time is counted as wire time.
  uint64_t exchanges = 0;          // For one token.
  std::string logits_hash;
  uint64_t hash_version = logits_hash_version;
  uint64_t peak_memory_bytes = 0;
  vulkan::GpuWork gpu_work;  // Of the root's GPUs, for all `steps` of the median repeat.
  uint64_t layers = 0;

  double bytes_per_token = 0;  // Read from memory, by all nodes together.
  double products_per_token = 0;
  bool integer_products = true;
  std::optional<MachineLimits> limits;  // For the threads of this run; only on one node.
  std::optional<PredictedToken> predicted;
  std::optional<ProbedLink> probed;
  std::vector<PeerRun> peers;
  std::vector<double> against_baseline;  // The ratios of its speeds.
  Json::Object details;                  // Written as they are, and not read back.
  size_t source = 0;  // Equal for the runs of one file, which were measured close together.

  bool is_split() const { return config.nodes != 1; }
  bool oversubscribed() const { return threads_on_cores > cores; }
  double token_ms() const { return generation.median > 0 ? 1000 / generation.median : 0; }
  Timing mean_token() const;

  // Fractions of the machine's limits; 0 if they are unknown.
  double part_of_bandwidth() const;
  double part_of_peak() const;
  double peak_products_per_second() const;

  // "2 nodes of 1 thread, rows, ZeroMQ"; with the link, and the depth if it is not 0.
  std::string label() const;
  std::string full_label() const;
  std::string link_label() const;
  std::string kilobytes(uint64_t bytes) const;  // In the unit that its engine prints.
};

// The quantile at `part`, from 0 to 1. `values` are sorted, and not empty.
double percentile(const std::vector<double>& values, double part);

}  // namespace plumb
