#pragma once

#include <optional>
#include <string>
#include <vector>

#include "perf/results/bench_run.h"
#include "platform/delay_line.h"
#include "platform/service.h"

namespace plumb {

// The other nodes of llama.cpp's RPC back end, on loopback and behind the configuration's link.
class RpcServers {
 public:
  // The server that was built with that llama-bench, if there is one.
  static std::optional<std::string> beside(const std::string& llama_bench);

  static Result<RpcServers> start(const std::string& program, const Configuration& config);

  // For llama-bench: each node gets as many layers, and the first also the output.
  std::vector<std::string> flags(uint64_t layers) const;

 private:
  std::vector<std::unique_ptr<Service>> servers_;
  std::vector<std::unique_ptr<DelayLine>> links_;
  std::string addresses_;
};

}  // namespace plumb
