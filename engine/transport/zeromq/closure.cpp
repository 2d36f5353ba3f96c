#include "transport/zeromq/closure.h"

#include <fmt/core.h>

namespace plumb {
namespace {

std::string how_to_give_key(const std::optional<CurveKeyPair>& key, const Address& worker) {
  const Result<std::optional<ClusterKey>> usual = find_cluster_key(std::nullopt);
  const bool has_usual = usual.ok() && usual->has_value();
  if (key && !(has_usual && *usual == key->secret_key)) {
    return "copy the root's key file there, and start `plumb worker --cluster-key FILE`";
  }
  return fmt::format("run `{}{}` on the root, and then start `plumb worker` there",
                     has_usual ? "" : "plumb keygen --default && ", send_key_command(worker.host));
}

}  // namespace

Closure explain_closure(ZmtpSession::Stage stage, ZmtpSession::Fault fault,
                        const std::optional<CurveKeyPair>& key, const Address& worker) {
  if (stage == ZmtpSession::Stage::open) return {connection_closed};
  if (fault == ZmtpSession::Fault::peer_has_no_key) {
    return {"it has neither a default key nor a --cluster-key, and the root has one",
            how_to_give_key(key, worker) + "; or, to use no key, add --insecure on the root"};
  }
  if (fault == ZmtpSession::Fault::peer_needs_key) {
    return {"it needs the root to have its key, as the default one or as --cluster-key",
            fmt::format("fetch its default key with `{}`, or name a copy of its key with "
                        "--cluster-key FILE",
                        fetch_key_command(worker.host))};
  }
  if (key && stage == ZmtpSession::Stage::handshake) {
    return {"it hung up: it has another default key or --cluster-key",
            how_to_give_key(key, worker)};
  }
  return {"what answers there hung up, or is no Plumbline worker"};
}

Closure explain_refusal(const std::optional<CurveKeyPair>& key, const Address& worker) {
  return {"nothing accepts connections there",
          "check that `plumb worker` runs there, and the port and the firewall. Without a key it "
          "listens on loopback only: " +
              how_to_give_key(key, worker)};
}

// The worker's system is unknown, so each usual firewall has its command. Windows' is also silent
// where nothing listens, and makes a rule that blocks a program whose prompt was cancelled.
Closure explain_dropped_port(const Address& worker) {
  return {
      "the connection is neither accepted nor refused: a firewall drops the port, or the "
      "machine is off",
      fmt::format("check that `plumb worker` runs there, and open its port. On Windows, as "
                  "administrator: `netsh advfirewall firewall add rule name=plumb dir=in "
                  "action=allow protocol=TCP localport={0} remoteip=localsubnet`, and in wf.msc "
                  "delete any rule that blocks plumb.exe. On Linux: `sudo ufw allow {0}/tcp`, or "
                  "`sudo firewall-cmd --add-port={0}/tcp`",
                  worker.port)};
}

}  // namespace plumb
