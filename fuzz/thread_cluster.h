#pragma once

#include <thread>

#include "cluster/cluster.h"
#include "cluster/worker.h"
#include "fuzz/memory_network.h"
#include "model/model.h"

namespace plumb::fuzz {

// Workers named a, b, c and so on, each a thread, and the way to them for a node named "root".
class ThreadCluster {
 public:
  // So long that only a closed connection ends a wait.
  static constexpr double patient_timeout = 600;

  explicit ThreadCluster(size_t workers, const WorkerSettings& settings = {});
  ThreadCluster(const ThreadCluster&) = delete;
  ThreadCluster& operator=(const ThreadCluster&) = delete;
  ~ThreadCluster();

  static std::vector<WorkerAddress> addresses(size_t workers);

  MemoryNetwork network;
  std::shared_ptr<Cluster> cluster;

 private:
  std::vector<std::thread> threads_;
};

// Two layers of seeded weights, with d_model `width` and matrices of `type`. The architecture is
// llama, qwen2, qwen3moe or gemma3, which between them have every kind of tensor and exchange.
Model tiny_model(std::string_view architecture, TypeId type, uint64_t width);

}  // namespace plumb::fuzz
