#include "cli/nodes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/strings.h"
#include "cli/listening.h"
#include "cluster/request.h"
#include "cluster/worker.h"

namespace plumb {
namespace {

Status read_devices(Options& options) {
  DeviceRequest& devices = options.placement.devices;
  if (options.devices) devices.names = TRY(parse_devices(*options.devices));
  // As in llama.cpp, -ngl takes the GPUs that there are, and with 0 opens none.
  if (options.placement.wants_gpu && devices.names.empty()) devices.names = {"auto"};
  if (options.placement.gpu_layers == 0U) devices = {};
  return {};
}

// Worker processes that we start use the same devices as the root.
std::vector<std::string> device_words(const DeviceRequest& devices) {
  if (devices.is_plain_cpu()) return {};
  std::vector<std::string> words = {"--devices", fmt::to_string(fmt::join(devices.names, ","))};
  if (!devices.memory.empty()) {
    words.insert(words.end(), {"--device-memory", fmt::to_string(fmt::join(devices.memory, ","))});
  }
  if (devices.path)
    words.insert(words.end(), {"--copy-path", std::string(path_name(*devices.path))});
  return words;
}

// With machines to choose from, --nodes takes the first ones.
Status keep_counted(std::vector<WorkerAddress>& workers, const std::vector<uint64_t>& counts) {
  const uint64_t nodes = counts.empty() ? workers.size() + 1 : std::ranges::max(counts);
  if (nodes > workers.size() + 1) {
    return failure(Code::bad_usage, "--nodes asks for more nodes than there are",
                   {{"nodes", nodes}, {"available_nodes", workers.size() + 1}},
                   "the root counts as one, and each worker or rank as another");
  }
  workers.resize(nodes - 1);
  return {};
}

}  // namespace

Status Nodes::join_launcher() {
  if (!launched_by_mpi()) return {};
  world_ = TRY(join_mpi_world());
  launcher_ = std::move(world_.transport);
  return {};
}

Status Nodes::serve_launched(Options options) const {
  // The root has the same flags, and says what is wrong with them.
  static_cast<void>(read_devices(options));
  return serve_roots(*launcher_, {.memory_limit = options.placement.memory_limit,
                                  .devices = options.placement.devices});
}

Status Nodes::gather(Options& options) {
  TRY(read_devices(options));
  if (options.engine.kind) return {};  // --nodes and --workers are then for the engine under test.
  auto cluster = std::make_shared<Cluster>(
      Cluster{launcher_, {}, options.timeout, options.recover, options.link});
  std::optional<ClusterKey> key;
  if (options.cluster_key) key = TRY(read_cluster_key(*options.cluster_key));
  if (launcher_) {
    if (!options.workers.empty() || options.recover || key) {
      return failure(Code::bad_usage,
                     "--workers, --recover and --cluster-key cannot be used under MPI", {},
                     "leave them out, or start plumb without the launcher");
    }
    for (size_t rank = 1; rank < world_.size; ++rank) {
      cluster->workers.push_back({fmt::format("rank {}", rank), std::to_string(rank)});
    }
  } else if (!options.workers.empty()) {
    if (!key && !options.insecure) key = TRY(find_cluster_key(std::nullopt));
    cluster->transport = TRY(zeromq_dialer(key));
    cluster->workers = TRY(named_workers(options.workers, options.timeout));
  } else if (!options.node_counts.empty() && std::ranges::max(options.node_counts) > 1) {
    cluster->transport = TRY(zeromq_dialer(key));
    cluster->restart = [this, options] {
      return start_local_workers(options, std::ranges::max(options.node_counts) - 1);
    };
    cluster->workers = TRY(cluster->restart());
  }
  TRY(keep_counted(cluster->workers, options.node_counts));
  if (!cluster->workers.empty()) options.placement.cluster = std::move(cluster);
  return {};
}

Result<std::vector<WorkerAddress>> Nodes::start_local_workers(const Options& options,
                                                              size_t count) {
  constexpr double starting_seconds = 60;
  std::vector<std::string> words = {"worker", "--host", "127.0.0.1", "--port", "0", "--quiet"};
  if (const auto limit = options.placement.memory_limit) {
    words.insert(words.end(), {"--memory-limit", std::to_string(*limit)});
  }
  if (options.cluster_key) {
    words.insert(words.end(), {"--cluster-key", *options.cluster_key});
  } else {
    words.emplace_back("--insecure");  // The default key would only slow loopback down.
  }
  std::ranges::move(device_words(options.placement.devices), std::back_inserter(words));
  children_.clear();
  while (children_.size() < count) children_.push_back(TRY(start_this_program(words)));
  std::vector<WorkerAddress> workers;
  for (const auto& child : children_) {
    const std::string line = TRY(child->read_line(starting_seconds));
    const std::string address = line.substr(std::min(line.size(), listening_words.size()));
    workers.push_back({address, address});
  }
  return workers;
}

}  // namespace plumb
