#include "transport/transports.h"

#include <fmt/core.h>

#include "base/strings.h"
#include "platform/process.h"

namespace plumb {
namespace {

[[maybe_unused]] Finding built_without(std::string_view library, std::string_view package) {
  return failure(Code::unsupported_feature, fmt::format("this build has no {}", library),
                 {{"library", library}}, fmt::format("install {}, and build again", package));
}

}  // namespace

// A job of one process needs no MPI, and under a bare srun MPI_Init may abort.
bool launched_by_mpi() {
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"}) {
    if (const auto size = environment_variable(name)) return parse_count(*size) > 1;
  }
  const auto tasks = environment_variable("SLURM_STEP_NUM_TASKS");
  return environment_variable("PMIX_RANK") && (!tasks || parse_count(*tasks) > 1);
}

#ifndef PLUMB_WITH_ZEROMQ
Result<std::unique_ptr<Transport>> zeromq_dialer(const std::optional<ClusterKey>& /*key*/) {
  return built_without("ZeroMQ", "libzmq3-dev and libsodium-dev");
}

Result<std::unique_ptr<Transport>> zeromq_listener(Address& /*address*/,
                                                   const std::optional<ClusterKey>& /*key*/) {
  return built_without("ZeroMQ", "libzmq3-dev and libsodium-dev");
}
#endif

#ifndef PLUMB_WITH_MPI
Result<MpiWorld> join_mpi_world() { return built_without("MPI", "libopenmpi-dev"); }
#endif

}  // namespace plumb
