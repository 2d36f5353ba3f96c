#pragma once

#include "cluster/messages.h"

namespace plumb {

// Times this node's kernels on matrices like a model's, and enough of them to overflow the caches.
class SpeedProbe {
 public:
  static ProbeOrder order_for(const Problem& problem, uint64_t threads, std::string isa);

  // Takes a small part of the node's budget at most.
  static Result<SpeedProbe> create(const ProbeOrder& order, const NodeFacts& node,
                                   Backend backend = {});

  // The mean over a fixed time, so that a node that is throttled or shares its cores shows it.
  NodeSpeed measure();

  void simulate_compute();

 private:
  double matrices_per_second(uint64_t tokens, double seconds);

  std::unique_ptr<Device> device_;
  std::vector<std::unique_ptr<Matrix>> matrices_;
  std::unique_ptr<Buffer> in_;
  std::unique_ptr<Buffer> out_;
  Tensor each_;
  uint64_t prompt_tokens_ = 0;
  uint64_t stretch_bytes_ = 0;
  size_t at_once_ = 1;  // Products between waits: a GPU gets about a token's worth.
  size_t next_ = 0;
};

// The probes of all the devices of a process. Those with one id share a probe.
class NodeProbe {
 public:
  static Result<NodeProbe> create(const ProbeOrder& order, std::span<const NodeFacts> facts,
                                  std::span<const Backend> backends);

  // Of one device after another, and then of the host's CPU if the order asks for that.
  std::vector<NodeSpeed> measure();

  void simulate_compute() { probes_.at(ids_.front()).simulate_compute(); }

 private:
  std::vector<std::string> ids_;
  std::map<std::string, SpeedProbe> probes_;
};

}  // namespace plumb
