// Roots that meet something other than a fit worker, and workers that meet something other than a
// fit root.
#include <list>

#include "base/random.h"
#include "platform/process.h"
#include "transport/transports.h"
#include "transport/wire.h"

#include "conformance/scenarios/nodes/nodes_fixture.h"

namespace plumb {
namespace {

using Strangers = NodesTest;

// The frame stays whole, with a checksum that fits.
RelayRule rewriting(const std::function<void(std::string&)>& change) {
  return [change](RelayedFrame& relayed) {
    Frame frame = Frame::parse(relayed.body).value();
    std::string payload(frame.payload);
    change(payload);
    frame.payload = payload;
    relayed.body = frame.bytes();
    return Fate::pass;
  };
}

std::string noise(size_t count) {
  std::string bytes(count, '\0');
  for (size_t i = 0; i < count; ++i) bytes[i] = static_cast<char>(random_bits(1, i));
  return bytes;
}

// Returns once the worker has read it all, which it shows by answering a last, empty hello.
void send_nonsense_frames(const std::string& worker) {
  const auto transport = must(zeromq_dialer(std::nullopt));
  const Connection connection = must(transport->dial(worker));
  for (const size_t size : {0, 1, 11, 12, 5000}) transport->send(connection, noise(size));
  for (uint8_t kind = 1; kind <= static_cast<uint8_t>(Kind::data) + 1; ++kind) {
    transport->send(connection, Frame{7, static_cast<Kind>(kind), false, noise(8)}.bytes());
  }
  transport->send(connection, Frame{7, Kind::hello}.bytes());
  const double deadline = monotonic_seconds() + 60;
  std::optional<Arrival> answer;
  while (!answer && monotonic_seconds() < deadline) answer = transport->receive(0.1);
  const Kind kind = Frame::parse(answer.value().frame).value().kind;
  EXPECT_TRUE(kind == Kind::failed || kind == Kind::busy);
}

std::list<StrayConnection> stray_connections(const std::string& worker) {
  std::string greeting = std::string("\xFF\0\0\0\0\0\0\0\0\x7F\3\1NULL", 16);
  greeting.resize(64);
  std::list<StrayConnection> strays;
  for (const std::string& bytes :
       {std::string(), std::string("GET / HTTP/1.1\r\n\r\n"), noise(50'000), greeting.substr(0, 11),
        greeting + noise(1000), greeting + "\6\x7F\xFF\xFF\xFF\xFF\xFF\xFF\xFF"}) {
    strays.emplace_back(worker, bytes);
  }
  return strays;
}

TEST_F(Strangers, DoNotHarmAnIdleWorker) {
  const WorkerProcess worker(launch);
  const auto strays = stray_connections(worker.address);
  send_nonsense_frames(worker.address);
  expect_serving({worker.address});
}

TEST_F(Strangers, DoNotDisturbARun) {
  const WorkerProcess worker(launch);
  std::list<StrayConnection> strays;
  const Relay relay(worker.address, at_nth(3, Kind::run, [&](const RelayedFrame& /*frame*/) {
                      strays = stray_connections(worker.address);
                      send_nonsense_frames(worker.address);
                      return Fate::pass;
                    }));
  const Json run = on_nodes(sampled_run, split_over("rows", {relay.address()})).success();
  EXPECT_EQ(text_of(run["text"]), text_of(on_nodes(sampled_run, "").success()["text"]));
}

TEST_F(Strangers, AMalformedOrderEndsTheJobAndNotTheWorker) {
  const WorkerProcess worker(launch);
  for (const Kind kind : {Kind::hello, Kind::link, Kind::prepare_probe, Kind::measure_links,
                          Kind::assign, Kind::chunk, Kind::run}) {
    SCOPED_TRACE(static_cast<int>(kind));
    const Relay relay(worker.address,
                      at_nth(1, kind, rewriting([](std::string& payload) { payload.pop_back(); })));
    const Json evidence = on_nodes(short_logits, split_over("rows", {relay.address()}))
                              .failure("bad-message")["evidence"];
    EXPECT_EQ(text_of(evidence["worker"]), relay.address());
  }
  expect_serving({worker.address});
}

TEST_F(Strangers, AnotherBuildIsNamedWithBothVersions) {
  const WorkerProcess worker(launch);
  const Relay relay(worker.address, at_nth(1, Kind::hello, rewriting([](std::string& payload) {
                                             payload = to_wire(std::string("9.9+future")) +
                                                       "fields of its own";
                                           })));
  const Json evidence = on_nodes(short_logits, split_over("rows", {relay.address()}))
                            .failure("version-mismatch")["evidence"];
  EXPECT_EQ(text_of(evidence["worker"]), relay.address());
  EXPECT_EQ(evidence["root_version"].text(), "9.9+future");
  EXPECT_EQ(evidence["worker_version"].text(), build_name());
  expect_serving({worker.address});
}

TEST_F(Strangers, ABusyWorkerSaysSoAndGoesOn) {
  const WorkerProcess worker(launch);
  const Words flags = words(split_over("rows", {worker.address}));
  const Relay relay(worker.address, {}, {.delay = 0.002});  // Spares the processor.
  Program first(words(endless_run) + words(split_over("rows", {relay.address()})), launch);
  await_tokens(first, 1);
  const Json refusal = plumb_json(words(short_logits) + flags).failure("worker-busy");
  EXPECT_EQ(text_of(refusal["evidence"]["worker"]), worker.address);
  await_tokens(first, relay.frames_of(Kind::run) + 2);
}

TEST_F(Strangers, WhatIsNoWorkerIsUnreachable) {
  const WorkerProcess sound(launch);
  const DeadPort refusing(DeadPort::Kind::refusing);
  const DeadPort silent(DeadPort::Kind::silent);
  for (const std::string& address : {address_of(refusing), address_of(silent)}) {
    const Json refusal =
        on_nodes(short_logits, "--timeout 0.3 --workers " + address).failure("worker-unreachable");
    EXPECT_EQ(text_of(refusal["evidence"]["worker"]), address);
  }
  // Another service that speaks ZeroMQ.
  const Relay garbling(sound.address, [](RelayedFrame& frame) {
    if (frame.kind && !frame.to_worker) frame.body = "unknown request";
    return Fate::pass;
  });
  const Json refusal =
      on_nodes(short_logits, "--workers " + garbling.address()).failure("worker-unreachable");
  EXPECT_EQ(text_of(refusal["evidence"]["worker"]), garbling.address());
  expect_serving({sound.address});
}

}  // namespace
}  // namespace plumb
