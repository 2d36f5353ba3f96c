#include "runtime/nodes/worker.h"

#include <fmt/core.h>

#include "base/strings.h"
#include "cli/commands.h"
#include "cli/listening.h"
#include "cluster/transports.h"
#include "platform/host.h"
#include "runtime/devices/proof.h"

namespace plumb {
namespace {

std::string open_with_key(uint16_t port) {
  return fmt::format(
      "run `plumb keygen --out cluster.key`, copy that file to every node, and start `plumb worker "
      "--port {} --cluster-key cluster.key`; or, on a network that you trust, add --insecure",
      port);
}

Result<Address> address_to_listen_on(const Options& options) {
  const bool may_open = options.cluster_key || options.insecure;
  Address address =
      TRY(listening_address(options, may_open ? "0.0.0.0" : "127.0.0.1", default_worker_port));
  if (may_open || address.is_loopback()) return address;
  return failure(Code::bad_usage, "a worker needs --cluster-key to listen beyond loopback",
                 {{"host", address.host}}, open_with_key(address.port));
}

void say_how_to_join(const Address& address, const Options& options, Console& console) {
  const bool everywhere = address.host == "0.0.0.0" || address.host == "::";
  const Address reached{everywhere ? host_name() : address.host, address.port};
  std::string flags = "--workers " + shell_word(reached.text());
  if (options.cluster_key) flags += " --cluster-key " + shell_word(*options.cluster_key);
  console.log(printable(fmt::format("on the root: plumb run MODEL --prompt Hello {}", flags)) +
              "\n");
  if (options.cluster_key) {
    console.log("only nodes with this key are served, and all traffic is encrypted\n");
  } else if (address.is_loopback()) {
    console.log("this is loopback only, so other machines cannot connect; for them, " +
                (options.insecure ? "leave out --host" : open_with_key(address.port)) + "\n");
  }
}

}  // namespace

Status worker_command(const Options& options, Console& console) {
  Address address = TRY(address_to_listen_on(options));
  std::optional<ClusterKey> key;
  if (options.cluster_key) key = TRY(read_cluster_key(*options.cluster_key));
  std::unique_ptr<ChunkCache> cache;
  if (options.cache) cache = TRY(ChunkCache::open(*options.cache, options.cache_limit));
  const auto transport = TRY(zeromq_listener(address, key));

  WorkerSettings settings{options.placement.threads, options.placement.memory_limit, cache.get()};
  settings.devices = options.placement.devices;
  TRY(open_node_site(settings.devices, console.findings()));  // So that a mistake shows at once.
  if (!key && !address.is_loopback()) {
    console.findings().push_back(warning(Code::insecure_worker,
                                         "anyone on the network can use this worker, and read and "
                                         "change its traffic",
                                         {{"address", address.text()}}));
  }
  TRY(say_listening(address.text(), console));
  if (!options.quiet) {
    say_how_to_join(address, options, console);
    settings.log = [](const std::string& line) { log_if_possible(printable(line)); };
  }
  return serve_roots(*transport, settings);
}

Status keygen_command(const Options& options, Console& console) {
  const std::string path = options.out.empty() ? "cluster.key" : options.out;
  TRY(write_new_cluster_key(path));
  console.set("path", path);
  const std::string word = printable(shell_word(path));
  return console.print(
      fmt::format("wrote {0}; keep it secret, and copy it to every node. Then:\n"
                  "  on each worker: plumb worker --port {1} --cluster-key {0}\n"
                  "  on the root:    plumb run MODEL --prompt Hello --workers HOST:{1} "
                  "--cluster-key {0}\n",
                  word, default_worker_port));
}

}  // namespace plumb
