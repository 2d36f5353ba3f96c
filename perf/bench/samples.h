#pragma once

#include <map>

#include "perf/bench/peer.h"
#include "perf/bench/timed_job.h"

namespace plumb {

// All the repeats of one configuration, over its rounds.
class Samples {
 public:
  // `job` needs only what the placement does not say.
  void begin_round(const Model& model, const BenchedModel& facts, const Placement& placement,
                   Configuration job);

  Status add(Repeat repeat);  // Fails if its logits are not those of the others.
  void add_peaks(std::vector<uint64_t> by_node);
  void add_limits(const MachineLimits& limits);

  // Whether that peer has had a turn after every repeat but the last.
  bool awaits_peer(size_t peer) const;
  void add_peer_turn(size_t peer, PeerTurn turn);

  bool empty() const { return repeats_.empty(); }
  const BenchRun& described() const { return run_; }  // Without the measurements.
  BenchRun summary() const;

 private:
  PeerRun summary_of(const std::vector<PeerTurn>& turns) const;
  Json::Object details() const;

  BenchRun run_;
  Placement placement_;
  uint64_t cache_bytes_ = 0;
  std::vector<Prediction> predictions_;
  std::vector<Repeat> repeats_;
  std::vector<uint64_t> peaks_;
  std::map<size_t, std::vector<PeerTurn>> peer_turns_;
};

}  // namespace plumb
