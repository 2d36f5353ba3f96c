#include "perf/bench/rpc_servers.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/random.h"
#include "base/strings.h"
#include "platform/file.h"
#include "platform/loopback.h"
#include "platform/process.h"
#include "transport/link_model.h"

namespace plumb {
namespace {

// As for our own nodes, weights load at full speed. The first long answer is a result of the
// warm-up, and from then on the link is slow.
class RpcLink {
 public:
  RpcLink(LinkModel link, uint64_t seed) : link_(link), seed_(seed) {}

  double operator()(DelayLine::Direction direction, size_t bytes) {
    constexpr size_t long_answer = 1024;
    has_loaded_ |= direction == DelayLine::Direction::to_client && bytes >= long_answer;
    if (!has_loaded_) return 0;
    double& busy_until = busy_until_.at(static_cast<size_t>(direction));
    busy_until = std::max(busy_until, monotonic_seconds()) +
                 link_.seconds_on_wire(static_cast<double>(bytes));
    return busy_until + link_.delay_for(random_fraction(seed_, sent_++));
  }

 private:
  LinkModel link_;
  uint64_t seed_;
  uint64_t sent_ = 0;
  bool has_loaded_ = false;
  std::array<double, 2> busy_until_{};
};

Status await_listening(Service& server, const std::string& program, uint16_t port) {
  constexpr double starting_seconds = 30;
  constexpr size_t shown_bytes = 600;
  const double deadline = monotonic_seconds() + starting_seconds;
  std::optional<std::string> ending;
  while (!ending && monotonic_seconds() < deadline) {
    if (listens_on_loopback(port)) return {};
    TRY(check_interrupt());
    ending = server.ending(0.02);
  }
  const std::string log(trimmed(server.log()));
  return failure(
      Code::peer_failed,
      fmt::format("{}: it did not listen: {}", file_name(program), ending.value_or("timed out")),
      {{"program", program},
       {"last_output", log.substr(log.size() - std::min(log.size(), shown_bytes))}});
}

}  // namespace

std::optional<std::string> RpcServers::beside(const std::string& llama_bench) {
  if (file_name(llama_bench) == llama_bench) return std::nullopt;  // A name on the PATH.
  for (const char* name :
       {"ggml-rpc-server", "rpc-server", "ggml-rpc-server.exe", "rpc-server.exe"}) {
    std::string path = join_path(parent_path(llama_bench), name);
    if (path_exists(path)) return path;
  }
  return std::nullopt;
}

Result<RpcServers> RpcServers::start(const std::string& program, const Configuration& config) {
  const std::optional<LinkModel> link = LinkModel::parse(config.link);
  RpcServers all;
  for (uint64_t node = 1; node < config.nodes; ++node) {
    uint16_t port = TRY(free_loopback_port());
    auto server = start_service({program, "-H", "127.0.0.1", "-p", std::to_string(port), "-t",
                                 std::to_string(config.threads), "-d", "CPU"});
    if (!server.ok()) {
      return failure(Code::peer_failed, file_name(program) + ": it cannot be started",
                     server.finding().evidence.members());
    }
    TRY(await_listening(*all.servers_.emplace_back(server.take()), program, port));
    if (link) {
      all.links_.push_back(TRY(open_delay_line(port, RpcLink(*link, node))));
      port = all.links_.back()->port();
    }
    all.addresses_ += fmt::format("{}127.0.0.1:{}", node == 1 ? "" : ",", port);
  }
  return all;
}

// llama.cpp counts the output as the first layer to offload. Left there, it would send all logits
// back, so its tensors are kept at home.
std::vector<std::string> RpcServers::flags(uint64_t layers) const {
  const uint64_t remote = layers * servers_.size() / (servers_.size() + 1);
  return {"--rpc", addresses_,
          "-ngl",  std::to_string(remote + 1),
          "-ot",   "^(output|output_norm|token_embd)[.]=CPU"};
}

}  // namespace plumb
