#pragma once

#include <deque>
#include <span>
#include <vector>

#include "runtime/share.h"
#include "transport/group.h"

namespace plumb {

// What one shard noted while it ran some batches.
struct PassRecord {
  std::vector<float> stretches;  // Seconds of computing, from each exchange to the next.
  double left_out = 0;           // Seconds in the sink.
  Traffic traffic;
  double starved = 0;  // Seconds without a core, whatever it was doing.
};

struct NodeTiming {
  double eval_ms = 0;
  double wait_ms = 0;  // For other nodes to finish computing.
  double wire_ms = 0;  // When no node that matters computes: packing, sending and latency.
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

// Needs no common clock. The work alone would take, with the rows split, the longest stretch
// between each pair of exchanges, and with the layers split all stretches in turn. The rest is the
// wire.
Timing account_for(std::span<const PassRecord> records, Split split, double seconds);

Json::Object to_json(const Timing& timing);

// Notices a node whose part of the work, token after token, grows far beyond what it was.
class StragglerDetector {
 public:
  // Of single tokens. Each node is named once.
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
