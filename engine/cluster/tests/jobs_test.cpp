#include <algorithm>

#include "base/hash.h"
#include "base/limits.h"
#include "cluster/speed_probe.h"
#include "cluster/start.h"
#include "conformance/test_support/expect.h"
#include "fuzz/thread_cluster.h"
#include "load/open_model.h"
#include "platform/host.h"

namespace plumb {
namespace {

using fuzz::Passage;
using fuzz::ThreadCluster;

constexpr uint64_t prompt_tokens = 30;  // Several batches, and more logits than go at once.

struct Outcome {
  uint64_t hash = 0;
  uint64_t logits_given = 0;
  Placement placement;
  Timing last_token;
};

struct Jobs : testing::TestWithParam<Split> {
  // A prompt and then `tokens` more, with two threads on every node.
  Result<Outcome> run(const std::shared_ptr<Cluster>& cluster, uint64_t tokens = 3) {
    const PlacementRequest request{.threads = 2,
                                   .batch = 26,
                                   .context = 64,
                                   .split = GetParam(),
                                   .cluster = cluster,
                                   .devices = cluster ? root_devices : DeviceRequest(),
                                   .tensor_split = cluster ? shares : std::vector<double>(),
                                   .replication = replication};
    told.clear();
    const auto engine =
        TRY(start_engine(model, request, {prompt_tokens, tokens},
                         [&](Finding finding) { told.push_back(std::move(finding)); }));
    Outcome outcome;
    const RowSink sink = [&](uint64_t position, std::span<const float> logits) {
      EXPECT_EQ(position, outcome.logits_given++);
      outcome.hash = hash_bytes(std::as_bytes(logits), outcome.hash);
      return Status();
    };
    std::vector<TokenId> ids(prompt_tokens + tokens);
    for (size_t i = 0; i < ids.size(); ++i) ids[i] = static_cast<TokenId>(i * 37 % 61);
    TRY(engine->evaluate_all(std::span(ids).first(prompt_tokens), 0, sink));
    for (uint64_t at = prompt_tokens; at < ids.size(); ++at) {
      TRY(engine->evaluate_last(std::span(ids).subspan(at, 1), at, sink));
    }
    outcome.placement = engine->placement();
    outcome.last_token = engine->last_timing();
    return outcome;
  }

  size_t times_told(Code code) const { return std::ranges::count(told, code, &Finding::code); }

  Model model = fuzz::tiny_model("llama", TypeId::q4_0, 128);
  Findings told;
  DeviceRequest root_devices;
  std::vector<double> shares;
  Replication replication = Replication::none;
};

DeviceRequest cpus(size_t count) { return {.names = std::vector<std::string>(count, "cpu")}; }

// A hook for all frames but heartbeats.
fuzz::MemoryNetwork::Hook on_frames(const std::function<void(const Frame&, Passage&)>& see) {
  return [see](Passage& passage) {
    const std::string bytes = passage.frame;
    const Frame frame = Frame::parse(bytes).value();
    if (frame.kind != Kind::beat) see(frame, passage);
  };
}

// Cuts the link between the root and b at its `nth` frame of `kind`, before or in the passes.
fuzz::MemoryNetwork::Hook cut_b_at(Kind kind, int nth, bool in_a_pass) {
  return on_frames([=, running = false](const Frame& frame, Passage& passage) mutable {
    running |= frame.kind == Kind::run;
    const bool with_root = passage.from == "root" || passage.to == "root";
    const bool of_b = passage.from == "b" || passage.to == "b";
    if (with_root && of_b && frame.kind == kind && running == in_a_pass && --nth == 0) {
      passage.fate = Passage::Fate::cuts_the_link;
    }
  });
}

TEST_P(Jobs, EveryArchitectureGivesOneNodesBitsAndTheWorkersServeTheNextRoot) {
  for (const size_t workers : {1, 2, 4}) {
    const ThreadCluster nodes(workers);
    for (const auto& [architecture, type] : {std::pair("llama", TypeId::q4_0),
                                             {"qwen2", TypeId::f16},
                                             {"qwen3moe", TypeId::q8_0},
                                             {"gemma3", TypeId::q4_0}}) {
      SCOPED_TRACE(architecture + (" with " + std::to_string(workers)));
      model = fuzz::tiny_model(architecture, type, 128);
      const Outcome outcome = must(run(nodes.cluster));
      EXPECT_EQ(outcome.placement.nodes.size(), workers + 1);
      EXPECT_EQ(outcome.hash, must(run(nullptr)).hash);
    }
  }
}

TEST_P(Jobs, EveryKindOfBlockGoesToWorkers) {
  const ThreadCluster nodes(2);
  for (const std::string name :
       {"gemma4-e-bf16", "gemma4-moe-q8_0.gguf", "gpt-oss-bf16", "deepseek2-v2-bf16",
        "lfm2moe-bf16", "granitehybrid-bf16", "nemotron_h_moe-bf16", "mistral3-bf16",
        "muse-glimmer-bf16", "qwen4exp-bf16", "deepseek4-bf16"}) {
    Findings warnings;
    model = must(must(open_model(PLUMB_FIXTURES "/models/" + name))->model(warnings));
    EXPECT_EQ(must(run(nodes.cluster)).hash, must(run(nullptr)).hash) << name;
  }
}

TEST_P(Jobs, NodesWithSeveralDevicesGiveOneNodesBits) {
  model = fuzz::tiny_model("qwen3moe", TypeId::q8_0, 128);
  const uint64_t expected = must(run(nullptr)).hash;
  // In the layers split the two layers go within a worker, between two, and from root to worker.
  const std::tuple<size_t, size_t, std::vector<double>> ways[] = {{1, 2, {0, 1, 1, 0, 0}},
                                                                  {2, 2, {0, 0, 0, 1, 0, 1}},
                                                                  {3, 1, {0, 0, 1, 1, 0}},
                                                                  {2, 3, {1, 2, 1}}};
  for (const auto& [on_root, on_worker, given] : ways) {
    SCOPED_TRACE(testing::PrintToString(given));
    const ThreadCluster nodes(2, {.devices = cpus(on_worker)});
    root_devices = cpus(on_root);
    shares = given;
    const Outcome outcome = must(run(nodes.cluster));
    EXPECT_EQ(outcome.hash, expected);
    EXPECT_EQ(outcome.placement.node_names(), (std::vector<std::string>{"root", "a", "b"}));
    EXPECT_EQ(outcome.placement.shares.size(), on_root + 2 * on_worker);
  }
}

TEST_P(Jobs, ALostWorkerWithSeveralDevicesIsNamedOrRecoveredFrom) {
  const uint64_t expected = must(run(nullptr)).hash;
  ThreadCluster nodes(2, {.devices = cpus(2)});
  root_devices = cpus(2);
  nodes.network.set_hook(cut_b_at(Kind::run, 2, true));
  EXPECT_EQ(must_fail(run(nodes.cluster), Code::worker_lost).evidence["worker"].text(), "b");
  nodes.cluster->recover = true;
  nodes.network.set_hook(cut_b_at(Kind::run, 2, true));
  EXPECT_EQ(must(run(nodes.cluster)).hash, expected);
  EXPECT_EQ(times_told(Code::worker_lost), 1U);
}

TEST_P(Jobs, AWorkerRefusesShardsOnDevicesThatItLacksOrHasGivenAway) {
  ThreadCluster nodes(1, {.devices = cpus(2)});
  for (const uint64_t device : {0, 2}) {
    nodes.network.set_hook(on_frames([=](Frame frame, Passage& passage) {
      if (frame.kind != Kind::assign) return;
      Assignment assignment = from_wire<Assignment>(frame.payload).value();
      assignment.sites.back().device = device;
      const std::string payload = to_wire(assignment);
      frame.payload = payload;
      passage.frame = frame.bytes();
    }));
    must_fail(run(nodes.cluster), Code::bad_message);
  }
}

TEST_P(Jobs, TheDevicesOfAWorkerShareItsMemoryLimit) {
  const uint64_t room = 64 << 20;
  const ThreadCluster nodes(1, {.memory_limit = resident_memory() + room, .devices = cpus(2)});
  Findings ignored;
  const Planning planning = must(
      plan_job(model, {.threads = 1, .split = GetParam(), .cluster = nodes.cluster}, {}, ignored));
  const std::vector<PlannedNode>& planned = planning.decision.chosen.nodes;
  ASSERT_EQ(planned.size(), 3U);
  EXPECT_EQ(planning.problem.cluster_profile.nodes[2].name, "a cpu #2");
  const NodeFacts& facts = planning.problem.cluster_profile.nodes[1];
  EXPECT_EQ(planned[1].budget, facts.available_bytes.value() / 2 + facts.resident_bytes);
  EXPECT_LT(facts.available_bytes, 2 * room);
}

void expect_traffic_of_the_wire(Jobs& jobs, ThreadCluster& nodes) {
  std::map<std::string, Traffic> seen;
  nodes.network.set_hook(on_frames([&](const Frame& frame, Passage& passage) {
    if (frame.kind == Kind::run && passage.to == "a") seen.clear();
    if (frame.kind == Kind::bye) return;
    seen[passage.from].sent_bytes += passage.frame.size();
    seen[passage.to].received_bytes += passage.frame.size();
  }));
  const Outcome outcome = must(jobs.run(nodes.cluster));
  nodes.network.set_hook(nullptr);
  ASSERT_EQ(outcome.last_token.nodes.size(), 3U);
  for (size_t i = 0; i < 3; ++i) {
    const Traffic& traffic = seen[outcome.placement.nodes[i].name];
    EXPECT_EQ(outcome.last_token.nodes[i].sent_bytes, traffic.sent_bytes) << i;
    EXPECT_EQ(outcome.last_token.nodes[i].received_bytes, traffic.received_bytes) << i;
  }
}

TEST_P(Jobs, TheBytesOfATokenAreThoseOnTheWire) {
  for (const size_t devices : {1, 2}) {
    ThreadCluster nodes(2, {.devices = cpus(devices)});
    expect_traffic_of_the_wire(*this, nodes);
  }
}

TEST_P(Jobs, UnevenDelaysChangeNoBit) {
  ThreadCluster nodes(2);
  nodes.network.set_hook(
      [frames = 0](Passage& passage) mutable { passage.delay = ++frames % 7 == 0 ? 3e-3 : 0; });
  EXPECT_EQ(must(run(nodes.cluster)).hash, must(run(nullptr)).hash);
}

TEST_P(Jobs, ACutInAnyPhaseNamesTheWorkerOrIsRecoveredFromWithTheSameBits) {
  const uint64_t expected = must(run(nullptr)).hash;
  const std::tuple<Kind, int, bool> places[] = {
      {Kind::link, 1, false}, {Kind::measure_speed, 1, false},
      {Kind::data, 3, false}, {Kind::assign, 1, false},
      {Kind::run, 1, true},   {Kind::reply, 1, true},
      {Kind::run, 3, true},   {Kind::reply, 4, true}};
  ThreadCluster nodes(2);
  for (const auto& [kind, nth, in_a_pass] : places) {
    SCOPED_TRACE(testing::Message() << "frame " << nth << " of kind " << static_cast<int>(kind));
    nodes.cluster->recover = false;
    nodes.network.set_hook(cut_b_at(kind, nth, in_a_pass));
    EXPECT_EQ(must_fail(run(nodes.cluster), Code::worker_lost).evidence["worker"].text(), "b");

    nodes.cluster->recover = true;
    nodes.network.set_hook(cut_b_at(kind, nth, in_a_pass));
    const Outcome outcome = must(run(nodes.cluster));
    EXPECT_EQ(outcome.hash, expected);
    EXPECT_EQ(outcome.placement.node_names(), (std::vector<std::string>{"root", "a"}));
    EXPECT_EQ(times_told(Code::worker_lost), 1U);
  }
}

TEST_P(Jobs, AWorkerLostWhileMixersAreReplicatedIsNamedOrRecoveredFrom) {
  const uint64_t expected = must(run(nullptr)).hash;
  replication = Replication::mixer;
  ThreadCluster nodes(2);
  nodes.network.set_hook(cut_b_at(Kind::run, 2, true));
  EXPECT_EQ(must_fail(run(nodes.cluster), Code::worker_lost).evidence["worker"].text(), "b");
  nodes.cluster->recover = true;
  nodes.network.set_hook(cut_b_at(Kind::run, 2, true));
  const Outcome outcome = must(run(nodes.cluster));
  EXPECT_EQ(outcome.hash, expected);
  EXPECT_EQ(outcome.placement.replication,
            GetParam() == Split::rows ? replication : Replication::none);
}

TEST_P(Jobs, AWorkerRefusesAnUnknownReplication) {
  ThreadCluster nodes(1);
  nodes.network.set_hook(on_frames([](Frame frame, Passage& passage) {
    if (frame.kind != Kind::assign) return;
    Assignment assignment = from_wire<Assignment>(frame.payload).value();
    assignment.replication = Replication{3};
    const std::string payload = to_wire(assignment);
    frame.payload = payload;
    passage.frame = frame.bytes();
  }));
  must_fail(run(nodes.cluster), Code::bad_message);
}

TEST_P(Jobs, TheRootGoesOnAloneOnceEveryWorkerIsLost) {
  ThreadCluster nodes(2);
  nodes.cluster->recover = true;
  nodes.network.set_hook(on_frames([orders = 0](const Frame& frame, Passage& passage) mutable {
    if (frame.kind == Kind::run && ++orders % 3 == 0) passage.fate = Passage::Fate::cuts_the_link;
  }));
  const Outcome outcome = must(run(nodes.cluster));
  EXPECT_EQ(outcome.placement.nodes.size(), 1U);
  EXPECT_EQ(times_told(Code::worker_lost), 2U);
  EXPECT_EQ(outcome.hash, must(run(nullptr)).hash);
}

TEST_P(Jobs, AWorkerWhoseTimesGrowIsNamed) {
  ThreadCluster nodes(2);
  nodes.network.set_hook(on_frames([orders = 0](Frame frame, Passage& passage) mutable {
    orders += frame.kind == Kind::run && passage.to == "a";
    if (frame.kind != Kind::reply || orders == 0) return;
    // The root's own times are real, so it is b that shows what is usual.
    const bool slow = passage.from == "a" && orders > 12;
    const std::string record = to_wire(PassRecord{{slow ? 0.05F : 0.005F}});
    frame.payload = record;
    passage.frame = frame.bytes();
    passage.delay = slow ? 0.05 : 0.005;
  }));
  must(run(nodes.cluster, 20));
  EXPECT_TRUE(std::ranges::any_of(told, [](const Finding& finding) {
    return finding.code == Code::slow_node && finding.evidence["worker"].text() == "a";
  }));
}

TEST(SpeedProbe, TheWidestModelTakesLittleMemoryToProbe) {
  const uint64_t before = resident_memory();
  const ProbeOrder widest{1, "auto", Precision::fast, 0, limits::width, limits::width, UINT64_MAX};
  ASSERT_TRUE(is_sound(widest));
  SpeedProbe probe = must(SpeedProbe::create(widest, {.memory_limit = 8 << 20}));
  EXPECT_TRUE(is_sound(probe.measure()));
  EXPECT_LT(resident_memory(), before + (64 << 20));
}

INSTANTIATE_TEST_SUITE_P(, Jobs, testing::Values(Split::rows, Split::layers),
                         [](const auto& each) { return std::string(split_name(each.param)); });

}  // namespace
}  // namespace plumb
