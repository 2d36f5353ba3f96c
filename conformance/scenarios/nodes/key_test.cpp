// Who may use a worker, and what the wire shows. Nothing here listens beyond loopback, except in a
// network namespace of its own.
#include <algorithm>
#include <csignal>
#include <filesystem>

#include "conformance/scenarios/files/pieces.h"
#include "platform/file.h"

#include "conformance/scenarios/nodes/nodes_fixture.h"

namespace plumb {
namespace {

class Key : public NodesTest {
 protected:
  Key() { plumb_json("keygen --out ours.key").success(); }

  void expect_turned_away(const WorkerProcess& worker, const std::string& flags) const {
    const Relay relay(worker.address);
    const Json evidence = on_nodes(short_logits, split_over("rows", {relay.address()}) + flags)
                              .failure("worker-unreachable")["evidence"];
    EXPECT_EQ(text_of(evidence["worker"]), relay.address());
    EXPECT_TRUE(contains(text_of(evidence["reason"]), "--cluster-key")) << text_of(evidence);
    EXPECT_EQ(relay.frames_of(Kind::reply), 0U);
  }

  bool weights_show_on_the_wire(const std::string& flags) const {
    const GgufFile file = must(read_gguf(must(open_file(folder.path("small.gguf")))));
    const std::string sample =
        content_of(*std::ranges::find(file.tensors, "blk.1.ffn_up.weight", &StoredTensor::name))
            .substr(0, 32);
    std::atomic<bool> seen = false;
    const WorkerProcess worker(launch, flags);
    const Relay relay(worker.address, [&](const RelayedFrame& frame) {
      if (contains(frame.body, sample)) seen = true;
      return Fate::pass;
    });
    EXPECT_EQ(hash_of(short_logits, split_over("layers", {relay.address()}) + " " + flags),
              hash_of(short_logits));
    return seen;
  }
};

TEST_F(Key, IsPrivateNewAndNeverOverwritten) {
  using std::filesystem::perms;
  const std::string key = file_bytes(folder.path("ours.key"));
  EXPECT_EQ(std::filesystem::status(folder.path("ours.key")).permissions(),
            perms::owner_read | perms::owner_write);
  plumb_json("keygen --out ours.key").failure("write-failed");
  EXPECT_EQ(file_bytes(folder.path("ours.key")), key);

  const std::string usual = home.path(".plumbline/cluster.key");
  EXPECT_EQ(plumb_json("keygen --default").success()["path"].text(), usual);
  const std::string first = file_bytes(usual);
  EXPECT_NE(first, key);
  EXPECT_EQ(std::filesystem::status(usual).permissions(), perms::owner_read | perms::owner_write);
  plumb_json("keygen --default").success();
  EXPECT_EQ(file_bytes(usual), first);
  plumb_json("keygen --default --out other.key").failure("bad-usage", 2);
}

TEST_F(Key, IsTheDefaultOneOnlyIfAskedTo) {
  EXPECT_EQ(plumb_json("keygen").success()["path"].text(), "cluster.key");
  EXPECT_FALSE(path_exists(home.path(".plumbline")));
  const WorkerProcess worker(launch, "--cluster-key cluster.key");
  expect_serving({worker.address}, "--cluster-key cluster.key");
}

TEST_F(Key, InTheDefaultPlaceNeedsNoFlag) {
  const WorkerProcess keyless(launch);
  EXPECT_TRUE(contains(plumb("keygen --default").out, "scp -pr ~/.plumbline HOST:"));
  const WorkerProcess worker(launch);
  expect_serving({worker.address});
  expect_turned_away(worker, " --insecure");
  expect_turned_away(worker, " --cluster-key ours.key");
  expect_turned_away(keyless, "");
  expect_serving({keyless.address}, "--insecure");
  EXPECT_FALSE(weights_show_on_the_wire(""));
  EXPECT_EQ(hash_of(short_logits, "--nodes 2 --split rows"), hash_of(short_logits));

  home.write(".plumbline/cluster.key", "damaged");
  plumb_json("keygen --default").failure("bad-cluster-key");
  plumb_json("worker --host 127.0.0.1 --port 0").failure("bad-cluster-key");
  on_nodes(short_logits, "--workers " + keyless.address).failure("bad-cluster-key");
}

TEST_F(Key, FindingsGiveTheCommandsThatShareIt) {
  const auto fix_for = [&](const WorkerProcess& worker) {
    return text_of(
        on_nodes(short_logits, "--workers " + worker.address).failure("worker-unreachable")["fix"]);
  };
  const WorkerProcess keyless(launch);
  const WorkerProcess keyed(launch, "--cluster-key ours.key");
  EXPECT_TRUE(contains(fix_for(keyed), "`scp -pr 127.0.0.1:.plumbline ~`"));
  plumb_json("keygen --default").success();
  EXPECT_TRUE(fix_for(keyed).starts_with("run `scp -pr ~/.plumbline 127.0.0.1:`"));
  EXPECT_TRUE(fix_for(keyless).starts_with("run `scp -pr ~/.plumbline 127.0.0.1:`"));
}

TEST_F(Key, ThatIsDamagedIsRefusedAndNotQuoted) {
  const std::string key = file_bytes(folder.path("ours.key"));
  folder.write("cut.key", key.substr(0, key.size() - 5));
  for (const Ending& ending : {plumb_json("worker --host 127.0.0.1 --port 0 --cluster-key cut.key"),
                               on_nodes(short_logits, "--nodes 2 --cluster-key cut.key")}) {
    ending.failure("bad-cluster-key");
    EXPECT_FALSE(contains(ending.out + ending.err, key.substr(key.size() - 40, 20)));
  }
}

TEST_F(Key, LetsInOnlyThoseWhoHaveIt) {
  plumb_json("keygen --out other.key").success();
  const WorkerProcess first(launch, "--cluster-key ours.key");
  const WorkerProcess second(launch, "--cluster-key ours.key");
  expect_turned_away(first, " --cluster-key other.key");
  expect_turned_away(first, "");
  expect_turned_away(first, " --insecure");
  expect_serving({first.address, second.address}, "--cluster-key ours.key");
}

TEST_F(Key, OnTheRootAloneDoesNotFallBackToPlainText) {
  const WorkerProcess worker(launch);
  expect_turned_away(worker, " --cluster-key ours.key");
  expect_serving({worker.address});
}

TEST_F(Key, IsPassedToChildWorkers) {
  EXPECT_EQ(hash_of(short_logits, "--nodes 2 --split rows --cluster-key ours.key"),
            hash_of(short_logits));
}

TEST_F(Key, HidesTheWeights) {
  EXPECT_TRUE(weights_show_on_the_wire(""));
  EXPECT_FALSE(weights_show_on_the_wire("--cluster-key ours.key"));
}

// The port is taken, so even a worker that tried could not listen.
TEST_F(Key, IsNeededBeyondLoopback) {
  const DeadPort taken(DeadPort::Kind::silent);
  const std::string worker = "worker --port " + taken.url().substr(taken.url().rfind(':') + 1);
  const Json refusal = on_nodes(worker, "--host 0.0.0.0").failure("bad-usage", 2);
  EXPECT_EQ(refusal["evidence"]["host"].text(), "0.0.0.0");
  EXPECT_TRUE(contains(text_of(refusal["fix"]), "plumb keygen"));
  EXPECT_EQ(text_of(on_nodes(worker, "").failure("cannot-listen")["evidence"]["address"]),
            address_of(taken));
}

class OwnNetwork : public Key {
 protected:
  void SetUp() override {
    launch.launcher = own_network().value_or(Words());
    launch.deadline_seconds = 60;
    if (launch.launcher.empty()) GTEST_SKIP() << "unshare and ip cannot make a network namespace";
  }

  // Of a worker that is stopped once it has said `awaited`.
  Ending start_worker(const std::string& flags, const std::string& awaited) const {
    Program worker(words("worker --port 0 " + flags), launch);
    worker.wait_until([&](const Ending& so_far) { return contains(so_far.err, awaited); });
    worker.send(SIGTERM);
    return worker.finish();
  }
};

TEST_F(OwnNetwork, AnInsecureWorkerWarnsAtOnce) {
  EXPECT_TRUE(start_worker("--insecure", "warning[insecure-worker]")
                  .out.starts_with("listening on 0.0.0.0:"));
  const Json warning =
      finding_with(start_worker("--insecure --json", "listening on").json(), "insecure-worker");
  EXPECT_EQ(warning["severity"].text(), "warning");
}

TEST_F(OwnNetwork, AWorkerWithAKeyListensEverywhereAndSaysHowToJoin) {
  const Ending ending = start_worker("--cluster-key ours.key", "--cluster-key ours.key");
  EXPECT_TRUE(ending.out.starts_with("listening on 0.0.0.0:")) << ending.out;
  EXPECT_FALSE(contains(ending.err, "insecure-worker")) << ending.err;

  EXPECT_TRUE(start_worker("", "plumb keygen").out.starts_with("listening on 127.0.0.1:"));
  plumb_json("keygen --default").success();
  EXPECT_TRUE(start_worker("", "encrypted").out.starts_with("listening on 0.0.0.0:"));
}

TEST_F(OwnNetwork, AWorkerResolvesTheNameOfItsHost) {
  folder.write("hosts", "127.0.0.7 node.test\n192.0.2.1 far.test\n");
  launch.launcher.insert(launch.launcher.begin() + 1, "--mount");
  launch.launcher.back().insert(0, "mount --bind hosts /etc/hosts && ");
  EXPECT_TRUE(
      start_worker("--host node.test", "loopback only").out.starts_with("listening on 127.0.0.7:"));
  plumb_json("worker --host far.test").failure("bad-usage", 2);
  EXPECT_TRUE(
      contains(text_of(plumb_json("worker --host absent.test").failure("cannot-listen")["message"]),
               "the name is unknown"));
}

}  // namespace
}  // namespace plumb
