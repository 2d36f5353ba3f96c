// An undisturbed run on a few nodes: its results, its accounts and its child processes.
#include <algorithm>
#include <csignal>

#include "conformance/scenarios/nodes/nodes_fixture.h"

namespace plumb {
namespace {

using FewNodes = NodesTest;

TEST_F(FewNodes, RowsGiveOneNodesResults) { expect_one_nodes_results(2, "rows", "--nodes 2"); }

TEST_F(FewNodes, LayersGiveOneNodesResults) { expect_one_nodes_results(3, "layers", "--nodes 3"); }

TEST_F(FewNodes, MayOutnumberTheLayers) {
  EXPECT_EQ(hash_of(short_logits, "--nodes 4 --split layers"), hash_of(short_logits));
}

TEST_F(FewNodes, AreTheFirstOfTheWorkersWhenCounted) {
  const WorkerProcess worker(launch);
  const DeadPort unused(DeadPort::Kind::refusing);
  const std::string flags = split_over("rows", {worker.address, address_of(unused)});
  const Json result = on_nodes(short_logits, flags + " --nodes 2").success();
  EXPECT_EQ(text_of(result["placement"]["node_names"]),
            text_of(Json::Array{"root", worker.address}));
  on_nodes(short_logits, flags + " --nodes 4").failure("bad-usage", 2);
  on_nodes(short_logits, flags + " " + worker.address).failure("bad-usage", 2);
}

void expect_times_add_up(const Json& token) {
  constexpr double rounding_ms = 1e-6;
  const auto ms = [](const Json& value) { return value.number().value(); };
  for (const Json& node : token["nodes"].items()) {
    EXPECT_GE(std::min({ms(node["eval_ms"]), ms(node["wait_ms"]), ms(node["wire_ms"])}), 0);
    EXPECT_NEAR(ms(node["wait_ms"]) + ms(node["wire_ms"]), ms(node["sync_ms"]), rounding_ms);
    EXPECT_NEAR(ms(node["eval_ms"]) + ms(node["sync_ms"]) + ms(token["other_ms"]),
                ms(token["total_ms"]), rounding_ms);
  }
  for (const auto& [name, value] : token["nodes"].items().at(0).members()) {
    EXPECT_EQ(text_of(token[name]), text_of(value)) << name;
  }
}

uint64_t bytes_in_all_tokens(const Json& run, size_t node, std::string_view field) {
  uint64_t bytes = 0;
  for (const Json& token : run["tokens"].items()) {
    bytes += token["nodes"].items().at(node)[field].count().value();
  }
  return bytes;
}

// Another worker's data may overtake the first order to run, but not the assignment.
uint64_t bytes_of_passes(const Relay& relay, bool to_worker) {
  bool assigned = false;
  bool running = false;
  uint64_t bytes = 0;
  for (const Passage& passage : relay.passages()) {
    assigned |= passage.kind == Kind::assign;
    running |= passage.kind == Kind::run;
    const bool counts = passage.kind == Kind::run || (assigned && passage.kind == Kind::data) ||
                        (running && passage.kind == Kind::reply);
    if (counts && passage.to_worker == to_worker) bytes += passage.bytes;
  }
  return bytes;
}

TEST_F(FewNodes, AccountForEveryTokensTimeAndBytes) {
  make_model("small.gguf", 3);
  const WorkerProcess first(launch);
  const WorkerProcess last(launch);
  for (const char* split : {"rows", "layers"}) {
    SCOPED_TRACE(split);
    const Relay relay(last.address);
    const Json run =
        on_nodes(sampled_run, split_over(split, {first.address, relay.address()})).success();
    ASSERT_EQ(run["tokens"].items().size(), 12U);
    for (const Json& token : run["tokens"].items()) expect_times_add_up(token);
    const auto sent = [&](size_t node) { return bytes_in_all_tokens(run, node, "sent_bytes"); };
    const auto got = [&](size_t node) { return bytes_in_all_tokens(run, node, "received_bytes"); };
    EXPECT_EQ(got(2), bytes_of_passes(relay, true));
    EXPECT_EQ(sent(2), bytes_of_passes(relay, false));
    EXPECT_EQ(sent(0) + sent(1) + sent(2), got(0) + got(1) + got(2));
  }
}

TEST_F(FewNodes, CountALinksDelayAsTimeOnTheWire) {
  const WorkerProcess worker(launch);
  const Relay relay(worker.address, {}, {.delay = 0.02});
  const Json run =
      on_nodes("run small.gguf --tokens 1 --steps 2", split_over("layers", {relay.address()}))
          .success();
  // There and back. A busy machine can only add to it, or count one way as work.
  for (const Json& token : run["tokens"].items()) EXPECT_GE(token["wire_ms"].number(), 20);
}

TEST_F(FewNodes, PrintTheTextAloneAndALineForEachToken) {
  const Ending ending = plumb(words(sampled_run) + words("--nodes 2 --split rows"));
  EXPECT_EQ(ending.status, 0);
  EXPECT_EQ(ending.out, plumb(sampled_run).out);
  EXPECT_EQ(std::ranges::count(words(ending.err), "(wait"), 12) << ending.err;
  EXPECT_TRUE(contains(ending.err, "\n127.0.0.1:")) << ending.err;  // Its row of the summary.
}

class ChildWorkers : public NodesTest {
 protected:
  // The children share the root's stderr, so this would wait for them until its deadline.
  Ending ending_after(const std::function<void(const Program&)>& blow) {
    launch.own_process_group = true;
    launch.deadline_seconds = 120;
    Program root(words(endless_run) + words("--nodes 3 --split rows"), launch);
    await_tokens(root, 1);
    const std::vector<pid_t> children = root.children();
    EXPECT_EQ(std::ranges::count_if(children, is_running), 2);
    blow(root);
    Ending ending = root.finish();
    for (const pid_t child : children) await_end(child);
    return ending;
  }
};

TEST_F(ChildWorkers, EndWithARootThatIsKilledOrTerminated) {
  for (const int signal : {SIGKILL, SIGTERM}) {
    EXPECT_EQ(ending_after([&](const Program& root) { root.send(signal); }).signal, signal);
  }
}

TEST_F(ChildWorkers, EndAtCtrlCAndAreNotReportedAsLost) {
  const Ending ending = ending_after([](const Program& root) { root.send_to_group(SIGINT); });
  EXPECT_EQ(ending.signal, SIGINT);
  EXPECT_FALSE(contains(ending.err, "worker-lost")) << ending.err;
}

TEST_F(ChildWorkers, EndWithARootThatHasLostOneOfThem) {
  const Ending ending =
      ending_after([](const Program& root) { ::kill(root.children().at(0), SIGKILL); });
  EXPECT_EQ(ending.status, 1);
  EXPECT_TRUE(contains(ending.err, "error[worker-lost]")) << ending.err;
}

}  // namespace
}  // namespace plumb
