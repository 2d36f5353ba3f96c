// Peers that send without end, and crowds of connections that send nothing.
#include <list>

#include "platform/host.h"
#include "platform/process.h"
#include "transport/transports.h"

#include "conformance/scenarios/nodes/nodes_fixture.h"

namespace plumb {
namespace {

std::string zmtp_greeting(std::string mechanism) {
  mechanism.resize(52);
  return std::string("\xFF\0\0\0\0\0\0\0\0\x7F\3\0", 12) + mechanism;
}

const std::string dealer_ready("\4\x1C\5READY\13Socket-Type\0\0\0\6DEALER", 30);

class Flood : public NodesTest {
 protected:
  // Whether the worker hangs up before it has taken `piece` for 256 MiB.
  static bool is_cut_short(const WorkerProcess& worker, const std::string& piece) {
    const StrayConnection peer(worker.address, zmtp_greeting("NULL") + dealer_ready);
    std::string burst;
    while (burst.size() < (1 << 20)) burst += piece;
    for (int i = 0; i < 256; ++i) {
      if (!peer.send(burst)) return true;
    }
    return false;
  }

  Launch with_descriptors([[maybe_unused]] const std::string& limit) const {
    Launch limited = launch;
    // UBSan opens a pipe to check a vtable, and reports a bad one if no descriptor is left.
#ifndef PLUMB_SANITIZED
    limited.launcher = {"/bin/sh", "-c", "ulimit -n " + limit + R"( && exec "$0" "$@")"};
#endif
    return limited;
  }

  // Silent, and stalled at every later stage.
  static std::list<StrayConnection> crowd(const WorkerProcess& worker,
                                          const std::string& mechanism) {
    const std::string greeting = zmtp_greeting(mechanism);
    std::list<StrayConnection> strays;
    for (int i = 0; i < 1100; ++i) strays.emplace_back(worker.address, "");
    for (const std::string& bytes : {greeting.substr(0, 11), greeting, greeting + dealer_ready}) {
      for (int i = 0; i < 300; ++i) strays.emplace_back(worker.address, bytes);
    }
    return strays;
  }

  static bool may_open_a_crowd() { return raise_descriptor_limit(4096) >= 4096; }
};

TEST_F(Flood, AMessageWhosePartsNeverEndIsCutShort) {
  const WorkerProcess worker(launch);
  EXPECT_TRUE(is_cut_short(worker, "\1\xFF" + std::string(255, 'x')));
  expect_serving({worker.address});
}

TEST_F(Flood, AStrangerThatNeverReadsItsAnswersIsCutShort) {
  const WorkerProcess worker(launch);
  const std::string hello = Frame{7, Kind::hello, false, std::string(200, 'x')}.bytes();
  EXPECT_TRUE(is_cut_short(worker, std::string{'\0', static_cast<char>(hello.size())} + hello));
  expect_serving({worker.address});
}

TEST_F(Flood, PartsThatNeverEndWithinAJobAreAFinding) {
  const WorkerProcess worker(launch);
  for (const bool to_worker : {true, false}) {
    bool begun = false;
    const Relay relay(worker.address, [&](RelayedFrame& frame) {
      begun |= frame.kind == Kind::run;
      if (begun && frame.to_worker == to_worker) frame.flags |= 1;
      return Fate::pass;
    });
    on_nodes(short_logits, split_over("rows", {relay.address()})).failure("bad-message");
  }
  expect_serving({worker.address});
}

TEST_F(Flood, ACrowdDoesNotTurnARootAway) {
  if (!may_open_a_crowd()) GTEST_SKIP() << "this process may not open 4096 files";
  plumb_json("keygen --out ours.key").success();
  for (const std::string key : {"", "--cluster-key ours.key"}) {
    for (const char* limit : {"64", "1024"}) {
      SCOPED_TRACE(key + " " + limit);
      const WorkerProcess first(with_descriptors(limit), key);
      const WorkerProcess second(launch, key);
      const auto strays = crowd(first, key.empty() ? "NULL" : "CURVE");
      expect_serving({first.address, second.address}, key);
    }
  }
}

// They are made while the listener is not read, as while its node is busy.
TEST_F(Flood, ConnectionsThatHaveEndedDoNotPileUp) {
  Address address{"127.0.0.1", 0};
  const auto listener = must(zeromq_listener(address, std::nullopt));
  size_t made = 0;
  while (made < 12'000 && can_connect(address.text())) ++made;
  EXPECT_LT(made, 12'000U);

  const auto root = must(zeromq_dialer(std::nullopt));
  root->send(must(root->dial(address.text())), "hello");
  std::optional<Arrival> arrival;
  for (const double end = monotonic_seconds() + 60; !arrival && monotonic_seconds() < end;) {
    ASSERT_FALSE(root->receive(0));
    arrival = listener->receive(0.01);
  }
  EXPECT_EQ(arrival.value().frame, "hello");

  // The listener must also be able to end while it holds connections back.
  for (int i = 0; i < 2000; ++i) can_connect(address.text());
}

TEST_F(Flood, ACrowdDoesNotPushARootOut) {
  if (!may_open_a_crowd()) GTEST_SKIP() << "this process may not open 4096 files";
  const WorkerProcess worker(with_descriptors("64"));
  std::list<StrayConnection> strays;
  const Relay relay(worker.address, at_nth(3, Kind::run, [&](const RelayedFrame& /*frame*/) {
                      strays = crowd(worker, "NULL");
                      return Fate::pass;
                    }));
  const Json run = on_nodes(sampled_run, split_over("rows", {relay.address()})).success();
  EXPECT_EQ(text_of(run["text"]), text_of(on_nodes(sampled_run, "").success()["text"]));
}

}  // namespace
}  // namespace plumb
