#pragma once

#include <deque>
#include <span>
#include <vector>

#include "runtime/share.h"
#include "transport/group.h"

namespace plumb {

// What one shard measured while it ran some batches.
struct PassRecord {
  std::vector<float> stretches;  // Seconds of computing, from each exchange to the next.
  double left_out = 0;           // Seconds in the sink.
  Traffic traffic;
  double starved = 0;  // Seconds that it was runnable, but had no core.
  // Of the first shard: for each batch and each layer that it watches, all its tokens' residuals.
  std::vector<float> residuals = {};

  void add(PassRecord later);
  double busy_seconds() const;  // Computing, or in the sink.
};

// The records of the shards of one node, as that node's.
PassRecord merged(std::span<const PassRecord> records, Split split);

struct NodeTiming {
  double eval_ms = 0;
  double wait_ms = 0;  // For other nodes to finish computing.
  double wire_ms = 0;  // Communication: packing, sending and latency.
  uint64_t sent_bytes = 0;
  uint64_t received_bytes = 0;
  double starved_ms = 0;  // Within those times: ready to run, but without a core.

  double sync_ms() const { return wait_ms + wire_ms; }
};

// For every node, eval, sync and `other_ms` add up to `total_ms`.
struct Timing {
  double total_ms = 0;
  double other_ms = 0;  // Sampling, or whatever else is done with the logits.
  std::vector<NodeTiming> nodes;

  void add(const Timing& more);
};

// Splits a pass's wall time into compute, waiting and wire, without a common clock. The critical
// path is, in the rows split, the slowest shard's compute between each two exchanges, and in the
// layers split the sum over all shards. The rest counts as wire time.
Timing account_for(std::span<const PassRecord> records, Split split, double seconds);

Json::Object to_json(const Timing& timing);

// Detects a straggler: a node whose compute time for a token stays far above what it was.
class StragglerDetector {
 public:
  // Takes the timing of a one-token pass. Each node is reported at most once.
  std::optional<Finding> add(const Timing& token, uint64_t position,
                             std::span<const std::string> names);

 private:
  void move_to(uint64_t position);

  uint64_t position_ = 0;
  std::deque<Timing> recent_;
  std::vector<double> usual_ms_;  // By node; the best median so far, allowing for the context.
  std::vector<bool> named_;
};

}  // namespace plumb
