#include "fuzz/message_target.h"

#include <algorithm>

#include "cluster/start.h"
#include "fuzz/model_targets.h"
#include "fuzz/promises.h"
#include "fuzz/script.h"
#include "fuzz/thread_cluster.h"
#include "platform/host.h"
#include "transport/address.h"
#include "transport/cluster_key.h"
#include "transport/zeromq/zmtp.h"

namespace plumb::fuzz {
namespace {

constexpr uint64_t room_for_a_job = 6 << 20;

struct RootJob {
  uint8_t model = 0;
  uint8_t split = 0;  // Rows, layers or auto.
  uint8_t further_workers = 0;
  uint8_t recover = 0;
  uint8_t further_devices = 0;  // Of every node.

  DeviceRequest devices() const {
    return {.names = std::vector<std::string>(1 + further_devices % 2, "cpu")};
  }
  size_t workers() const { return 1 + further_workers % 3; }
};

void fields(auto& io, RootJob& m) {
  io(m.model, m.split, m.further_workers, m.recover, m.further_devices);
}

const std::vector<Model>& tiny_models() {
  static const std::vector<Model> models = [] {
    std::vector<Model> all = {
        tiny_model("llama", TypeId::q4_0, 32), tiny_model("qwen2", TypeId::f16, 32),
        tiny_model("qwen3moe", TypeId::q8_0, 32), tiny_model("gemma3", TypeId::q4_0, 32),
        tiny_model("qwen35", TypeId::q8_0, 32)};
    std::ranges::move(newer_family_models(96), std::back_inserter(all));
    return all;
  }();
  return models;
}

Status run_as_root(const RootJob& job, const std::shared_ptr<Cluster>& cluster,
                   const Notify& notify) {
  constexpr std::optional<Split> splits[] = {Split::rows, Split::layers, std::nullopt};
  cluster->recover = job.recover % 2 == 1;
  PlacementRequest request{.threads = 1,
                           .context = 4,
                           .memory_limit = room_for_a_job,
                           .split = splits[job.split % 3],
                           .cluster = cluster,
                           .devices = job.devices()};
  // The planner's own choice would depend on the clock, and so differ from a recorded job's.
  request.replication = static_cast<Replication>(job.split / 3 % 3);
  if (job.further_devices % 2 == 1) {
    *request.memory_limit *= 2;
    request.tensor_split.assign(1 + job.workers(), 1);
  }
  const Model& model = tiny_models()[job.model % tiny_models().size()];
  const auto engine = TRY(start_engine(model, request, {2, 1}, notify));
  const TokenId ids[] = {1, 95};
  const uint64_t last[] = {1};
  const Feed feed[] = {{0, 0, ids, last}};
  TRY(engine->evaluate_together(feed, [](size_t, Logits& logits) -> Status {
    const LogitChange bias[] = {{1, 2}};
    const LogitsQuery query{.changes = bias, .scale = 1.F, .candidate_rank = 1};
    TRY(logits.summarize({&query, 1}));
    return logits.read().status();
  }));
  return engine->peak_memory_by_node().status();
}

RootJob job_in(const VirtualFile& first) {
  RootJob job;
  Decoder choices(first.bytes);
  choices(job);
  return job;
}

bool hear_as_root(const Files& files) {
  const RootJob job = job_in(files[0]);
  const auto script = std::make_shared<ScriptedTransport>(std::span(files).subspan(1), false);
  const auto cluster = std::make_shared<Cluster>(
      Cluster{script, ThreadCluster::addresses(job.workers()), ThreadCluster::patient_timeout});
  const Status end = run_as_root(job, cluster, [&](const Finding& told) { script->check(told); });
  if (!end.ok()) script->check(end.finding());
  return end.ok();
}

bool hear_as_worker(const Files& files) {
  ScriptedTransport script({files.begin() + 1, files.end()}, true);
  const RootJob job = job_in(files[0]);
  const uint64_t room = room_for_a_job * job.devices().names.size();
  const Status end =
      serve_roots(script, {.memory_limit = resident_memory() + room, .devices = job.devices()});
  promise(end.ok() && script.welcomed_the_sound_root(), "a worker serves the next root");
  return script.ran_a_pass();
}

bool parse_key_and_address(const std::string& text) {
  const std::optional<Address> address = Address::parse(text);
  if (address) {
    const std::optional<Address> again = Address::parse(address->text());
    promise(again && again->host == address->host && again->port == address->port &&
                again->is_loopback() == address->is_loopback(),
            "an address reads back as itself");
  }
  return accepted(parse_cluster_key(text, "key")) || address;
}

#if PLUMB_HAS_ZEROMQ
const CurveKeyPair& fuzzed_cluster_key() {
  static const CurveKeyPair key = CurveKeyPair::of({1}).take();
  return key;
}

bool hear_connection(std::string_view bytes) {
  for (const bool is_server : {true, false}) {
    ZmtpSession keyed(is_server, fuzzed_cluster_key());
    promise(keyed.receive(bytes).frames.empty() && keyed.stage() != ZmtpSession::Stage::open,
            "no recording gets past a key");
  }
  const ZmtpSession::Received whole = ZmtpSession(true, std::nullopt).receive(bytes);
  ZmtpSession session(true, std::nullopt);
  ZmtpSession::Received pieces = session.receive(bytes.substr(0, bytes.size() / 2));
  if (pieces.fault == ZmtpSession::Fault::none) {
    const ZmtpSession::Received rest = session.receive(bytes.substr(bytes.size() / 2));
    pieces.frames.insert(pieces.frames.end(), rest.frames.begin(), rest.frames.end());
  }
  promise(pieces.frames == whole.frames, "frames do not depend on how their bytes arrive");
  return !whole.frames.empty();
}

// What each end sends.
void add_connection_seeds(Seeds& seeds, const std::optional<CurveKeyPair>& key) {
  ZmtpSession ends[] = {{false, key}, {true, key}};
  std::string sent[] = {ends[0].greeting(), ""};
  size_t turn = 1;
  for (std::string bytes = sent[0]; !bytes.empty(); turn = 1 - turn) {
    bytes = ends[turn].receive(bytes).answer;
    sent[turn] += bytes;
  }
  for (const size_t end : {0, 1}) {
    const std::string frames = ends[end].encode("short") + ends[end].encode(std::string(300, 'x'));
    seeds.insert({"messages", Files{{key ? "unsound-zmtp" : "zmtp", sent[end] + frames}}});
  }
}
#endif

// A script suits only one plan and one length of the link probe, so neither may follow the clock:
// workers seem to be machines of their own and far faster than the root, and all have had enough
// of the probe at once.
std::string independent_of_speed(const Frame& frame, const std::string& from, bool assigned) {
  std::string payload(frame.payload);
  if (assigned) return payload;
  if (frame.kind == Kind::data && payload.size() <= 1024) return std::string(payload.size(), '\1');
  if (frame.kind != Kind::reply) return payload;
  if (const auto speeds = from_wire<std::vector<NodeSpeed>>(payload))
    return to_wire(std::vector(speeds->size(), NodeSpeed{1e17, 1e17}));
  const auto devices = from_wire<std::vector<NodeFacts>>(payload);
  if (!devices) return payload;
  return to_wire(std::vector(devices->size(), NodeFacts{.host = from, .memory_limit = 1 << 30}));
}

// Weights and activations become zeros, so that mutations hit the orders.
void add_line(Files& script, const Frame& frame, const std::string& from, bool assigned,
              bool has_lanes) {
  constexpr size_t longest_request = 42;  // For logits, with its lane.
  VirtualFile line{std::to_string(static_cast<int>(frame.kind)) + (frame.more ? "+@" : "@") + from,
                   std::string(frame.payload), frame.payload.size()};
  if (frame.kind == Kind::hello) {
    line = {"hello@" + from, line.bytes.substr(to_wire(std::string(build_name())).size())};
  }
  const bool is_zeroed =
      frame.kind == Kind::data && !(assigned && from == "root" && line.size <= longest_request);
  if (is_zeroed && assigned && has_lanes) {
    line.bytes.resize(sizeof(uint16_t));
  } else if (is_zeroed) {
    line.bytes = line.bytes.starts_with("\1\1") || line.size == 1 ? "\1" : "";
  }
  if (frame.kind == Kind::chunk) line = {"weights@" + from};
  if (frame.kind == Kind::chunk && script.back().name == line.name) return;
  script.push_back(std::move(line));
}

// The frames that each node of a real job received.
std::map<std::string, Files> record(const RootJob& job) {
  std::map<std::string, Files> scripts = {{"root", {{"root", to_wire(job)}}}};
  bool assigned = false;
  ThreadCluster nodes(job.workers(), {.devices = job.devices()});
  nodes.network.set_hook([&](Passage& passage) {
    Frame frame = Frame::parse(passage.frame).value();
    if (frame.kind == Kind::beat) return;
    assigned |= frame.kind == Kind::assign;
    const std::string payload = independent_of_speed(frame, passage.from, assigned);
    frame.payload = payload;
    passage.frame = frame.bytes();
    Files& script = scripts.try_emplace(passage.to, Files{{"worker", to_wire(job)}}).first->second;
    add_line(script, frame, passage.from, assigned, job.further_devices != 0);
  });
  promise(run_as_root(job, nodes.cluster, check_finding).ok(), "a sound job runs");
  nodes.network.set_hook(nullptr);
  return scripts;
}

// Drops the speed probes, which a worker does not require and which take most of a run's time.
Files without_probes(Files script) {
  const auto is_order = [](Kind kind) {
    return [name = std::to_string(static_cast<int>(kind)) + "@root"](const VirtualFile& line) {
      return line.name == name;
    };
  };
  script.erase(std::ranges::find_if(script, is_order(Kind::prepare_probe)),
               std::ranges::find_if(script, is_order(Kind::assign)));
  return script;
}

Files over_an_emulated_link(Files script) {
  const std::string build = to_wire(std::string(build_name()));
  for (VirtualFile& line : script) {
    if (line.name != "hello@root") continue;
    Hello hello = from_wire<Hello>(build + line.bytes).value();
    hello.link = LinkModel{1e-3, 1e9, 1e-4};
    line.bytes = to_wire(hello).substr(build.size());
  }
  return script;
}

}  // namespace

bool fuzz_messages(const Files& files) {
  if (files[0].name == "worker") return hear_as_worker(files);
  if (files[0].name == "root") return hear_as_root(files);
#if PLUMB_HAS_ZEROMQ
  if (files[0].name.ends_with("zmtp")) return hear_connection(files[0].bytes);
#endif
  return parse_key_and_address(files[0].bytes);
}

void add_message_seeds(Seeds& seeds) {
  std::vector<RootJob> jobs = {
      {0, 0}, {0, 1}, {1, 0},    {1, 1, 0, 1}, {2, 0, 0, 1},    {2, 1},          {3, 0}, {3, 1},
      {4, 0}, {4, 1}, {0, 0, 1}, {1, 1, 1},    {0, 0, 0, 0, 1}, {2, 1, 0, 0, 1}, {3, 3}, {4, 6}};
  // The newer families take turns in the two splits.
  for (size_t model = 5; model < tiny_models().size(); ++model)
    jobs.push_back({static_cast<uint8_t>(model), static_cast<uint8_t>(model % 2)});
  for (const RootJob& job : jobs) {
    for (const auto& [node, script] : record(job)) {
      if (node == "root" || job.model == 0) seeds.insert({"messages", script});
      if (node == "root" || job.workers() != 1) continue;
      seeds.insert({"messages", without_probes(script)});
      if (job.model == 0) seeds.insert({"messages", over_an_emulated_link(without_probes(script))});
    }
  }
  const std::string refusal =
      finding_to_wire(failure(Code::worker_lost, "gone", {{"worker", "b"}}));
  const Files others[] = {
      {{"key", "plumbline-cluster-key-1:" + std::string(64, 'a') + "\r\n"}},
      {{"address", "[fe80::1%eth0]:9998"}},
      {{"address", "127.0.0.1:80"}},
      {{"root", to_wire(RootJob{0, 2, 1, 1})}, {"5@a", "\1"}, {"1@b", refusal}, {"raw@a", "HTTP"}}};
  for (const Files& files : others) seeds.insert({"messages", files});
#if PLUMB_HAS_ZEROMQ
  add_connection_seeds(seeds, std::nullopt);
  add_connection_seeds(seeds, fuzzed_cluster_key());
#endif
}

}  // namespace plumb::fuzz
