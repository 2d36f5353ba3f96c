#include "cluster/worker.h"

#include <fmt/core.h>

#include "base/strings.h"
#include "cli/commands/commands.h"
#include "cli/listening.h"
#include "platform/cache_files.h"
#include "platform/file.h"
#include "platform/host.h"
#include "platform/resolve.h"
#include "runtime/devices/self_test.h"
#include "transport/transports.h"

namespace plumb {
namespace {

std::string open_with_key() {
  return fmt::format(
      "on the root, run `plumb keygen --default && {}`, and then start `plumb worker` here again",
      send_key_command(host_name()));
}

Result<Address> resolve_own_address(const Address& given) {
  const std::optional<std::string> host = resolve_host(given.host, default_timeout);
  if (host) return Address{*host, given.port};
  TRY(check_interrupt());
  return failure(Code::cannot_listen,
                 fmt::format("cannot listen on {}: the name is unknown", given.text()),
                 {{"address", given.text()}, {"reason", "the name is unknown"}},
                 "give --host a name or an IP address of this machine, or leave it out");
}

Result<Address> address_to_listen_on(const Options& options, bool has_key) {
  const bool may_open = has_key || options.insecure;
  const Address given =
      TRY(listening_address(options, may_open ? "0.0.0.0" : "127.0.0.1", default_worker_port));
  Address address = TRY(resolve_own_address(given));
  if (may_open || address.is_loopback()) return address;
  return failure(Code::bad_usage, "a worker needs a cluster key to listen beyond loopback",
                 {{"host", given.host}},
                 open_with_key() + "; or name a key with --cluster-key FILE");
}

void say_how_to_join(const Address& address, bool has_key, const Options& options,
                     Console& console) {
  const bool everywhere = address.host == "0.0.0.0" || address.host == "::";
  const Address reached{everywhere ? host_name() : address.host, address.port};
  std::string flags = "--workers " + shell_word(reached.text());
  if (options.cluster_key) flags += " --cluster-key " + shell_word(*options.cluster_key);
  if (!has_key && options.insecure) flags += " --insecure";
  console.log(printable(fmt::format("on the root: plumb run MODEL --prompt Hello {}", flags)) +
              "\n");
  if (has_key) console.log("only nodes with this key are served, and all traffic is encrypted\n");
  // A host name can get here too: Debian maps a machine's own name to a loopback address.
  if (address.is_loopback()) {
    console.log("this is loopback only, so other machines cannot connect; for them, " +
                printable(has_key || options.insecure ? "leave out --host" : open_with_key()) +
                "\n");
  }
}

Result<std::string> place_for_default_key() {
  const std::optional<std::string> path = default_cluster_key_path();
  if (!path) {
    return failure(Code::write_failed, "there is no home folder to keep the key in", {},
                   "set HOME, or leave out --default");
  }
  TRY(make_folders(parent_path(*path)));
  return *path;
}

}  // namespace

Status worker_command(const Options& options, Console& console) {
  TRY(zeromq_dialer(std::nullopt));  // A build without ZeroMQ says so before anything else.
  std::optional<ClusterKey> key;
  if (options.cluster_key || !options.insecure) key = TRY(find_cluster_key(options.cluster_key));
  Address address = TRY(address_to_listen_on(options, key.has_value()));
  std::unique_ptr<ChunkCache> cache;
  if (options.cache) cache = TRY(ChunkCache::open(*options.cache, options.cache_limit));
  const auto transport = TRY(zeromq_listener(address, key));

  WorkerSettings settings{options.placement.threads, options.placement.memory_limit, cache.get()};
  settings.devices = options.placement.devices;
  TRY(open_worker_backends(settings.devices,
                           console.findings()));  // So that a mistake shows at once.
  if (!key && !address.is_loopback()) {
    console.findings().push_back(warning(Code::insecure_worker,
                                         "anyone on the network can use this worker, and read and "
                                         "change its traffic",
                                         {{"address", address.text()}},
                                         open_with_key() + ", without --insecure"));
  }
  TRY(say_listening(address.text(), console));
  if (!options.quiet) {
    say_how_to_join(address, key.has_value(), options, console);
    settings.log = [](const std::string& line) { log_if_possible(printable(line)); };
  }
  return serve_roots(*transport, settings);
}

Status keygen_command(const Options& options, Console& console) {
  std::string path = options.out.empty() ? "cluster.key" : options.out;
  if (options.default_key) path = TRY(place_for_default_key());
  // Users run the same command on every machine, so an existing default key is no error.
  const bool is_kept = options.default_key && path_exists(path);
  TRY(is_kept ? read_cluster_key(path).status() : write_new_cluster_key(path));
  console.set("path", path);
  const std::string word = printable(shell_word(path));
  const std::string copy =
      options.default_key ? send_key_command("HOST") : fmt::format("scp -p {} HOST:", word);
  const auto flag = [&](const std::string& file) {
    return options.default_key ? "" : " --cluster-key " + printable(shell_word(file));
  };
  return console.print(fmt::format(
      "{} {}; keep it secret. To add the machine HOST:\n"
      "  here:  {}\n"
      "  there: plumb worker{}\n"
      "  here:  plumb run MODEL --prompt Hello --workers HOST{}\n",
      is_kept ? "there is already" : "wrote", word, copy, flag(file_name(path)), flag(path)));
}

}  // namespace plumb
